// The loaded bundles.

import { get, send } from "../api.js";
import { attacksOf } from "../catalogue.js";
import { h } from "../dom.js";
import { named, swatched } from "../parts/badges.js";
import { button, toast } from "../parts/controls.js";
import { facts, heading } from "../parts/frame.js";
import { live } from "../parts/live.js";
import { may } from "../session.js";

export function modelsPage({ signal }) {
  async function reload() {
    await send("POST", "models/reload");
    await view.refresh();
    toast("Models reloaded.");
  }

  const render = ({ models }) => h("div.columns", models.map(card));
  const view = live(() => get("models"), render, signal);
  return [
    heading("Models", may("admin") && button("Reload models", reload)),
    h(
      "p.note",
      "A reload reads each bundle from its folder again. If one is damaged, the old ones keep serving.",
    ),
    view.element,
  ];
}

function card(model) {
  const attacks = attacksOf(model).map((name) => swatched(name));
  const fields = model.fields.map((name) => h("li", h("code", named(name))));
  return h(
    "section.panel",
    { "aria-label": model.name, "data-key": model.name },
    h("header", h("h2", named(model.name)), model.default && h("span.tag", "Default for posted records")),
    facts([
      ["Kind", [model.kind.toUpperCase(), model.size && `, ${model.size}`]],
      ["Runs on", `${model.device.toUpperCase()}, ${model.runtime}`],
      ["Schema", named(model.schema_name)],
      ["Fingerprint", h("code", model.fingerprint)],
      ["Harmless class", named(model.normal_class)],
      ["Attack classes", h("div.marks", attacks)],
    ]),
    h("div.fields", h("h3", `The ${fields.length} fields that it reads`), h("ul", fields)),
  );
}
