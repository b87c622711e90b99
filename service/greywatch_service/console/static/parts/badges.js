// Small marks for values. Each says in words what its colour says.

import { h } from "../dom.js";
import { capitalised, localTime } from "../format.js";

export const SEVERITIES = ["critical", "high", "medium", "low"];
export const STATUSES = new Map([
  ["open", "Open"],
  ["acknowledged", "Acknowledged"],
  ["closed", "Closed"],
  ["false", "False alarm"],
]);

const COLOURS = 10;
const colours = new Map(["DoS", "Probe", "R2L", "U2R"].map((name, index) => [name, index]));

/** A bundle's own classes take the colours that are left, in the order that they are met. */
export function colourOf(label) {
  if (!colours.has(label)) colours.set(label, colours.size % COLOURS);
  return colours.get(label);
}

/** Text from outside, which may not turn the direction of the text around it. */
export const named = (text) => h("bdi.name", { title: text }, text);

export const swatched = (label, colour = colourOf(label)) =>
  h("span.swatched", { "data-colour": colour }, named(label));

export const severity = (level) => h("span.severity", { "data-level": level }, capitalised(level));

export const status = (value) => h("span.status", { "data-status": value }, STATUSES.get(value));

/** `tone` is good, bad or idle. */
export const state = (tone, text) => h("span.state", { "data-tone": tone }, text);

export const timestamp = (time, text = localTime(time)) => h("time", { datetime: time, title: time }, text);

export const absent = (text = "none") => h("span.faint", text);
