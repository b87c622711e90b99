// The form that narrows the list of incidents. Its fields are named as the parameters of GET /incidents.

import { attackClasses, loadedModels, sensorNames } from "../catalogue.js";
import { h } from "../dom.js";
import { capitalised, localTime } from "../format.js";
import { SEVERITIES, STATUSES } from "./badges.js";
import { button, field, input, nameChooser, options } from "./controls.js";

const DIRECTIONS = ["inbound", "outbound", "internal", "external"];
const worded = (values) => values.map((value) => [value, capitalised(value)]);

// A choice of several values has commas between them here, and is a repeated parameter in the URL.
const FIXED = new Map([
  ["status", [["open,acknowledged", "Open or acknowledged"], ...STATUSES]],
  ["severity", [["critical,high", "Critical or high"], ...worded(SEVERITIES)]],
  ["direction", worded(DIRECTIONS)],
]);

/** `onChange` is given the filters that have a value. The form is built once, so no refresh disturbs it. */
export function filterForm(query, onChange) {
  const models = loadedModels();
  const modelNames = models.then((loaded) => loaded.map((model) => model.name));
  const fixed = (name) =>
    h("select", { name }, options([["", "Any"], ...FIXED.get(name)], query.getAll(name).join()));
  const chooser = (name, names) => nameChooser(name, query.get(name), names);
  const address = (name) => input(name, query.get(name), { placeholder: "Address or network" });
  const time = (name) => {
    const given = Date.parse(query.get(name));
    return input(name, isNaN(given) ? null : localTime(given), { type: "datetime-local", step: "any" });
  };

  function apply() {
    const filled = [...form.elements].filter((control) => control.name && control.value.trim());
    onChange(new URLSearchParams(filled.flatMap(parameters)));
  }

  function clear() {
    for (const control of form.elements) control.value = "";
    apply();
  }

  const form = h(
    "form.filters",
    { role: "search", "aria-label": "Filters", onchange: apply, onsubmit: (event) => event.preventDefault() },
    field("Status", fixed("status")),
    field("Severity", fixed("severity")),
    field("Class", chooser("label", models.then(attackClasses))),
    field("Direction", fixed("direction")),
    field("Sensor", chooser("sensor", sensorNames())),
    field("Model", chooser("model", modelNames)),
    field("Source", address("source")),
    field("Target", address("target")),
    field("Since", time("since")),
    field("Until", time("until")),
    button("Clear filters", clear),
  );
  const isRoomy = matchMedia("(min-width: 50rem)").matches;
  return h("details.panel", { open: isRoomy || query.size > 0 }, h("summary", "Filters"), form);
}

function parameters({ name, type, value }) {
  if (FIXED.has(name)) return value.split(",").map((one) => [name, one]);
  if (type === "datetime-local") return [[name, new Date(value).toISOString()]];
  return [[name, type === "text" ? value.trim() : value]];
}
