// Counts over time as stacked bars. The pointer or the arrow keys pick a bar, and the legend shows it.

import { h } from "../dom.js";
import { compact, localTime, number, sum } from "../format.js";
import { swatched } from "./badges.js";

const MOST_TICKS = 7;
const TICK_MINUTES = [5, 10, 60, 240, 1440];
const DAY_MINUTES = 1440;
const share = (part) => `${(100 * part).toFixed(3)}%`;

/**
 * `series` are {name, colour, values}, with a value for each of `times`, which are in milliseconds.
 * `picked` is one of those or null, and `onPick` is told the next.
 */
export function chart({ title, times, series, picked, onPick, whenEmpty }) {
  const totals = times.map((_, index) => sum(series.map(({ values }) => values[index])));
  const top = roundUp(Math.max(...totals));
  const index = times.indexOf(picked);
  const spoken = index < 0 ? times.length - 1 : index;
  const spokenValues = series.map(({ name, values }) => `${name} ${number(values[spoken])}`);
  const pick = (place) => onPick(times[Math.min(Math.max(place, 0), times.length - 1)]);

  const slider = {
    role: "slider",
    tabindex: 0,
    "aria-label": title,
    "aria-valuemin": 0,
    "aria-valuemax": times.length - 1,
    "aria-valuenow": spoken,
    "aria-valuetext": `${localTime(times[spoken])}: ${spokenValues.join(", ") || "none"}`,
    onpointermove({ clientX, currentTarget }) {
      const { left, width } = currentTarget.getBoundingClientRect();
      pick(Math.floor(((clientX - left) / width) * times.length));
    },
    onkeydown(event) {
      const from = index < 0 ? times.length : index;
      const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: times.length }[event.key];
      if (to === undefined || event.altKey) return;
      event.preventDefault();
      pick(to);
    },
    onpointerleave: ({ pointerType }) => pointerType === "mouse" && onPick(null),
    onblur: () => onPick(null),
  };
  const plot = h(
    "svg",
    { "aria-hidden": "true" },
    h("g", levels(top), ticks(times)),
    h("rect.cursor", {
      x: share(index / times.length),
      width: share(index < 0 ? 0 : 1 / times.length),
      height: "100%",
    }),
    h("g", bars(series, times.length, top)),
    !sum(totals) && h("text.void", { x: "50%", y: "30%" }, whenEmpty),
  );
  return h("div.chart", legend(series, index, picked), h("div.plot", slider, plot));
}

/** To a round number whose half is whole. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return (
    unit * [1, 2, 3, 4, 5, 6, 8, 10].find((factor) => factor * unit >= value && (factor * unit) % 2 === 0)
  );
}

function levels(top) {
  return [0, 0.5, 1].map((part) => {
    const y = share(1 - part);
    return [h("line", { x2: "100%", y1: y, y2: y }), h("text.level", { x: -8, y }, compact(top * part))];
  });
}

/** At round minutes of the local clock. */
function ticks(times) {
  const start = new Date(times[0]);
  const span = ((times[1] - start) * times.length) / 60_000;
  const every = TICK_MINUTES.find((minutes) => span / minutes < MOST_TICKS + 1);
  const first = every - ((start / 60_000 - start.getTimezoneOffset()) % every);
  return Array.from({ length: Math.ceil((0.97 * span - first) / every) }, (_, count) => {
    const minutes = first + count * every;
    const text = localTime(+start + minutes * 60_000).slice(...(every < DAY_MINUTES ? [11, 16] : [5, 10]));
    return h("text.tick", { x: share(minutes / span), y: "100%", dy: 17 }, text);
  });
}

function bars(series, count, top) {
  const reached = Array(count).fill(0);
  return series.map(({ colour, values }) => {
    const rects = values.map((value, index) => {
      if (!value) return null;
      const height = Math.max(value / top, 0.01); // a lone alert still shows beside a flood
      reached[index] += height;
      const [x, width] = [(index + 0.1) / count, 0.8 / count].map(share);
      return h("rect", { x, width, y: share(1 - reached[index]), height: share(height) });
    });
    return h("g.bars", { "data-colour": colour }, rects);
  });
}

function legend(series, index, picked) {
  return h(
    "ul.legend",
    series.map(({ name, colour, values }) =>
      h("li", swatched(name, colour), " ", h("b", number(index < 0 ? sum(values) : values[index]))),
    ),
    h("li.when", index < 0 ? "Whole period" : localTime(picked).slice(5)),
  );
}
