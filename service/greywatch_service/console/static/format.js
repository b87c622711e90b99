// Numbers and times as text. Times are in the browser's zone.

const NUMBER = new Intl.NumberFormat("en");
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const PERCENT = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 3 });
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

export const number = NUMBER.format;
export const compact = COMPACT.format;
export const percent = PERCENT.format;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capitalised(text) + (text.endsWith(".") ? "" : ".");
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** As in 2025-03-01 14:05:09. */
export function localTime(time) {
  const date = new Date(time);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace("T", " ");
}

export const clock = (time) => localTime(time).slice(11);

/** In its largest unit and the next, as in 3 min 20 s. */
export function duration(from, to) {
  const seconds = Math.round((new Date(to) - new Date(from)) / 1000);
  const first = UNITS.findIndex(([, size]) => seconds >= size);
  if (first < 0) return "under 1 s";
  const [[unit, size], [lesser, lesserSize] = []] = UNITS.slice(first);
  const rest = Math.floor((seconds % size) / lesserSize);
  return `${number(Math.floor(seconds / size))} ${unit}${rest ? ` ${rest} ${lesser}` : ""}`;
}
