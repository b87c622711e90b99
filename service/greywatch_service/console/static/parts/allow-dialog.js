// The dialog that adds a rule to the allow-list.

import { send } from "../api.js";
import { attackClasses, loadedModels } from "../catalogue.js";
import { h } from "../dom.js";
import { button, checkbox, field, form, input, nameChooser, toast } from "./controls.js";
import { setStatus } from "./triage.js";

const TERMS = ["source", "target", "port", "class"];
const NO_SOURCE =
  "This incident has no single source. Unless you give a network, the rule lets anyone do the same.";

/** With an incident, the rule starts as the narrowest that covers it. */
export function openAllowDialog(onAdded, incident = null) {
  async function add(values) {
    await send("POST", "allow", { rule: ruleOf(values), note: values.note.trim() });
    dialog.close();
    toast("Rule added. Flows that match it raise no incident from now on.");
    if (values.close) await setStatus(incident.id, "closed").catch((error) => toast(error.message, true));
    await onAdded();
  }

  const any = { placeholder: "Any" };
  const dialog = h(
    "dialog",
    { "aria-labelledby": "allow-title", onclose: () => dialog.remove() },
    form(
      add,
      h("h2", { id: "allow-title" }, "Allow traffic"),
      h("p.note", "A flow that matches every field given is still counted, but raises no incident."),
      incident && !incident.source && h("p.warning", NO_SOURCE),
      h(
        "div.pairs",
        field("Source address or network", input("source", incident?.source, any)),
        field("Target address or network", input("target", incident?.target, any)),
        field("Port or range", input("port", incident && sharedPort(incident.samples), any)),
        field("Class", nameChooser("class", incident?.label, loadedModels().then(attackClasses))),
      ),
      field("Note", input("note", null, { placeholder: "Why this traffic is harmless", spellcheck: "true" })),
      incident &&
        checkbox("Also close this incident", { name: "close", checked: incident.status !== "false" }),
      h(
        "div.actions",
        button("Cancel", () => dialog.close()),
        h("button.primary", "Add rule"),
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

function sharedPort(samples) {
  const ports = new Set(samples.map((flow) => flow.dst_port));
  return (ports.size === 1 && samples[0].dst_port) || null;
}

function ruleOf(values) {
  const terms = TERMS.map((name) => [name, values[name].trim()]).filter(([, value]) => value);
  if (!terms.length) throw new Error("Fill in at least one field. An empty rule would allow everything.");
  const [split] = terms.find(([, value]) => value.includes(",")) ?? [];
  if (split) throw new Error(`The ${split} has a comma, which a rule cannot hold. Give one value, or none.`);
  return terms.map((term) => term.join("=")).join(",");
}
