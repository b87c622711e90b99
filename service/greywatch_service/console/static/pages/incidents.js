// The list of incidents: filters, paging, export, and triage of several at once.

import { download, get } from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { button, toast } from "../parts/controls.js";
import { filterForm } from "../parts/filters.js";
import { empty, heading } from "../parts/frame.js";
import { STATUS_COLUMN, incidentTable } from "../parts/incident-table.js";
import { live } from "../parts/live.js";
import { triageButtons } from "../parts/triage.js";
import { href, remember } from "../route.js";
import { may } from "../session.js";

const PAGE = 50;
const cursorBefore = new Map(); // the service pages one way only

/** The list as it was last shown, for the way back from an incident. */
export let lastList = href("incidents");

export function incidentsPage({ query, cameFrom, signal }) {
  const selected = new Set();
  let filters = new URLSearchParams(query);
  let cursor = filters.get("cursor");
  filters.delete("cursor");

  const place = (at) => [...filters, ...(at ? [["cursor", at]] : [])];

  function narrow(chosen) {
    filters = chosen;
    cursor = null;
    selected.clear();
    remember("incidents", filters);
    view.restart();
  }

  function load() {
    lastList = href("incidents", place(cursor));
    return get("incidents", [...place(cursor), ["limit", PAGE]]);
  }

  function selector(label, incidents) {
    function onchange({ target }) {
      for (const { id } of incidents) target.checked ? selected.add(id) : selected.delete(id);
      view.redraw();
    }
    const checked = incidents.every(({ id }) => selected.has(id));
    return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
  }

  function toolbar(incidents, isPaged) {
    const chosen = incidents.filter(({ id }) => selected.has(id));
    const listed = counted(incidents.length, "incident") + (isPaged ? " on this page" : "");
    const count = chosen.length ? `${chosen.length} selected` : listed;
    const refresh = () => {
      selected.clear();
      return view.refresh();
    };
    return h("header", h("h2", count), may("admin") && h("div.actions", triageButtons(chosen, refresh)));
  }

  function pager(next) {
    if (next) cursorBefore.set(next, cursor);
    const link = (text, at) => h("a.button", { href: href("incidents", place(at)), "data-key": text }, text);
    const newer = cursorBefore.get(cursor);
    const links = [
      cursor && link("Newest", null),
      newer && link("Newer", newer),
      next && link("Older", next),
    ];
    return (cursor || next) && h("nav.actions", { "aria-label": "Paging" }, links);
  }

  function render({ incidents, next }) {
    if (!incidents.length) return [h("div.panel", nothing(filters.size > 0 || cursor)), pager(null)];
    const selection = [
      selector("Select all", incidents),
      "pick",
      (one) => selector(`Select: ${one.summary}`, [one]),
    ];
    const columns = { before: may("admin") ? [selection] : [], after: [STATUS_COLUMN] };
    return [
      h("div.panel", toolbar(incidents, cursor || next), incidentTable("Incidents", incidents, columns)),
      pager(next),
    ];
  }

  const view = live(load, render, signal);
  if (cameFrom) view.loaded.then(() => resumeAt(cameFrom));
  const exports = [
    button("Export CSV", () => download("incidents.csv", filters, "incidents.csv")),
    button("Export false alarms' flows", () => exportFlows(filters.getAll("model")), {
      title: "The flows of every incident marked as false, as a file for greywatch learn",
    }),
  ];
  return [heading("Incidents", exports), filterForm(filters, narrow), view.element];
}

/** Back from an incident, the keyboard goes on from its row, unless it has been used meanwhile. */
function resumeAt(id) {
  document.querySelector(`main:focus [data-key="${CSS.escape(id)}"] a`)?.focus();
}

/** Unless a model is named, the service gives only what `greywatch learn` takes. */
async function exportFlows(models) {
  const query = [["status", "false"], ...models.map((model) => ["model", model])];
  if (await download("flows", query, "false-alarms.jsonl")) return;
  toast(`There are none. No incident of ${models.join(" or ") || "a live model"} is marked as false.`);
}

function nothing(isFiltered) {
  if (isFiltered) return empty("No incident matches these filters.");
  const sensors = h("a", { href: "#/sensors" }, "sensors");
  return empty(
    "No incidents so far.",
    h("p", "If you expected some, check that the ", sensors, " are reporting."),
  );
}
