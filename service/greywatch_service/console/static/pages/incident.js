// One stored incident. Notices link here.

import { get } from "../api.js";
import { loadedModels } from "../catalogue.js";
import { h } from "../dom.js";
import { openAllowDialog } from "../parts/allow-dialog.js";
import { button } from "../parts/controls.js";
import { evidence, headline } from "../parts/evidence.js";
import { empty, heading } from "../parts/frame.js";
import { live } from "../parts/live.js";
import { triageButtons } from "../parts/triage.js";
import { href } from "../route.js";
import { may } from "../session.js";
import { lastList } from "./incidents.js";

export function incidentPage({ id, signal }) {
  const models = loadedModels();

  async function load() {
    if (!/^\w+$/.test(id)) return {}; // such as "..", which would ask for something else
    const incident = await get(`incidents/${id}`).catch((error) => {
      if (error.status !== 404) throw error;
    });
    return { incident, models: await models };
  }

  function render({ incident, models }) {
    if (!incident) {
      const reasons = "It may have expired, or turned out to be part of another. Or the link is mistyped.";
      return [
        heading("No such incident"),
        h("div.panel", empty("The service does not have it.", h("p", reasons))),
      ];
    }
    const actions = may("admin") && [
      triageButtons([incident], view.refresh),
      button("Allow this traffic…", () => openAllowDialog(view.refresh, incident)),
    ];
    return [headline(incident), actions && h("div.actions", actions), evidence(incident, models, linkTo)];
  }

  const view = live(load, render, signal);
  return [h("a.back", { href: lastList }, "Back to incidents"), view.element];
}

function linkTo(end, address) {
  return h(
    "a",
    { href: href("incidents", { [end]: address }), title: `Incidents with this ${end}` },
    address,
  );
}
