// The form that narrows the list of incidents. Its fields are named as the parameters of GET /incidents.

import { attackClasses, loadedModels, sensorNames } from "../catalogue.js";
import { h } from "../dom.js";
import { capitalised, localTime } from "../format.js";
import { SEVERITIES, STATUSES } from "./badges.js";
import { button, field, input, nameChooser, options } from "./controls.js";

const DIRECTIONS = ["inbound", "outbound", "internal", "external"];

/** `onChange` is given the filters that have a value. The form is built once, so no refresh disturbs it. */
export function filterForm(query, onChange) {
  const models = loadedModels();
  const modelNames = models.then((loaded) => loaded.map((model) => model.name));
  const worded = (values) => values.map((value) => [value, capitalised(value)]);
  const fixed = (name, choices) => h("select", { name }, options([["", "Any"], ...choices], query.get(name)));
  const chooser = (name, names) => nameChooser(name, query.get(name), names);
  const address = (name) => input(name, query.get(name), { placeholder: "Any address" });
  const time = (name) => {
    const given = Date.parse(query.get(name));
    return input(name, isNaN(given) ? null : localTime(given), { type: "datetime-local", step: "any" });
  };

  function apply() {
    const filled = [...form.elements].filter((control) => control.name && control.value.trim());
    onChange(new URLSearchParams(filled.map((control) => [control.name, valueOf(control)])));
  }

  function clear() {
    for (const control of form.elements) control.value = "";
    apply();
  }

  const form = h(
    "form.filters",
    { role: "search", "aria-label": "Filters", onchange: apply, onsubmit: (event) => event.preventDefault() },
    field("Status", fixed("status", STATUSES)),
    field("Severity", fixed("severity", worded(SEVERITIES))),
    field("Class", chooser("label", models.then(attackClasses))),
    field("Direction", fixed("direction", worded(DIRECTIONS))),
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

function valueOf({ type, value }) {
  if (type === "datetime-local") return new Date(value).toISOString();
  return type === "text" ? value.trim() : value;
}
