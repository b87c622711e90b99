// Incidents as rows, each with a link to its page.

import { h } from "../dom.js";
import { capitalised, number } from "../format.js";
import { href } from "../route.js";
import { severity, status, swatched, timestamp } from "./badges.js";
import { table } from "./frame.js";

export const STATUS_COLUMN = ["Status", "progress", (incident) => status(incident.status)];

/** The links lead to `page`/ID. `before` and `after` are further columns. */
export function incidentTable(name, incidents, { page = "incidents", before = [], after = [] } = {}) {
  const link = (incident) => h("a", { href: href(`${page}/${incident.id}`) }, incident.summary);
  const columns = [
    ...before,
    ["Severity", "level", (incident) => severity(incident.severity)],
    ["Class", "label", (incident) => swatched(incident.label)],
    ["What happened", "summary", link],
    ["Direction", "direction", (incident) => capitalised(incident.direction)],
    ["Flows", "number", (incident) => number(incident.flows)],
    ["First seen", "when", (incident) => timestamp(incident.first_seen)],
    ...after,
  ];
  return h(
    "div.incidents",
    table(name, columns, incidents, (incident) => incident.id),
  );
}
