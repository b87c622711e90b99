// Traffic and alerts over time, and the open incidents that matter most.

import { get } from "../api.js";
import { h } from "../dom.js";
import { compact, duration, number, percent, sum } from "../format.js";
import { SEVERITIES, colourOf, state } from "../parts/badges.js";
import { chart } from "../parts/chart.js";
import { options } from "../parts/controls.js";
import { firstSteps } from "../parts/first-steps.js";
import { empty, heading, panel } from "../parts/frame.js";
import { incidentTable } from "../parts/incident-table.js";
import { live } from "../parts/live.js";
import { sensorState } from "../parts/sensor-state.js";
import { href, remember } from "../route.js";

// By their minutes. `bar` is in seconds.
const PERIODS = new Map([
  ["15", { name: "Last 15 minutes", bar: 10 }],
  ["60", { name: "Last hour", bar: 60 }],
  ["360", { name: "Last 6 hours", bar: 300 }],
  ["1440", { name: "Last 24 hours", bar: 1200 }],
  ["10080", { name: "Last 7 days", bar: 7200 }],
]);
const OF_EACH_SEVERITY = 20;
const SHOWN = 10;
const ALL_OPEN = href("incidents", { status: "open" });

export function overviewPage({ query, signal }) {
  let minutes = PERIODS.has(query.get("minutes")) ? query.get("minutes") : "60";
  let picked = null;

  function onchange({ target }) {
    minutes = target.value;
    remember("", { minutes });
    view.restart();
  }

  function onPick(time) {
    if (time === picked) return;
    picked = time;
    view.redraw();
  }

  function render({ traffic, sensors, open, more }) {
    const isNew = !sum(traffic.flows) && !sensors.length && !open.length;
    document.title = `${open.length ? `(${open.length}${more ? "+" : ""}) ` : ""}Overview · Greywatch`;
    if (isNew) return firstSteps("No traffic in this period");
    return [
      h("ul.tiles", incidentTile(open, more), trafficTiles(traffic), sensorTile(sensors)),
      h("div.columns", charts(coarser(traffic, PERIODS.get(minutes).bar), { picked, onPick })),
      openIncidents(open),
    ];
  }

  const view = live(() => load(minutes), render, signal);
  const periods = [...PERIODS].map(([value, { name }]) => [value, name]);
  const period = h("select", { "aria-label": "Period", onchange }, options(periods, minutes));
  return [heading("Overview", period), view.element];
}

/** Each severity is asked for apart, so that many new scans cannot bury an older break-in. */
async function load(minutes) {
  const [traffic, { sensors }, ...pages] = await Promise.all([
    get("traffic", { minutes }),
    get("sensors"),
    ...SEVERITIES.map((severity) => get("incidents", { status: "open", severity, limit: OF_EACH_SEVERITY })),
  ]);
  const open = pages.flatMap((page) => page.incidents);
  return { traffic, sensors, open, more: pages.some((page) => page.next) };
}

const tile = (name, value, remark) => h("li", h("h2", name), h("b", value), h("p", remark));

function incidentTile(open, more) {
  const worst = open[0]?.severity;
  const count = open.filter((incident) => incident.severity === worst).length;
  const remark = worst
    ? `${count}${more && count === OF_EACH_SEVERITY ? "+" : ""} ${worst}`
    : "Nothing to look at";
  const isUrgent = worst === "critical" || worst === "high";
  return tile("Open incidents", `${open.length}${more ? "+" : ""}`, isUrgent ? state("bad", remark) : remark);
}

function trafficTiles({ flows, alerts, step }) {
  const [total, flagged] = [sum(flows), sum(Object.values(alerts).map(sum))];
  const rate = (flows.at(-2) ?? 0) / step; // the last step is not over
  return [
    tile("Flows", number(total), `Lately ${compact(rate)} a second`),
    tile(
      "Alerts",
      number(flagged),
      total ? `${percent(flagged / total)} of flows` : "Flows judged an attack",
    ),
  ];
}

function sensorTile(sensors) {
  const count = (tone) => sensors.filter((sensor) => sensorState(sensor)[0] === tone).length;
  const remark = count("bad") ? state("bad", `${count("bad")} silent`) : "None is silent";
  return tile("Sensors reporting", `${count("good")} of ${sensors.length}`, remark);
}

/** The same counts in steps of `seconds`. Those start at round times, so a finished bar never changes. */
function coarser({ times, flows, alerts }, seconds) {
  const slots = times.map((time) => Math.floor(new Date(time) / 1000 / seconds));
  const distinct = [...new Set(slots)];
  function addUp(values) {
    const sums = distinct.map(() => 0);
    values.forEach((value, index) => (sums[slots[index] - slots[0]] += value));
    return sums;
  }
  return {
    step: seconds,
    times: distinct.map((slot) => slot * seconds * 1000),
    flows: addUp(flows),
    byClass: Object.entries(alerts).map(([name, values]) => ({
      name,
      values: addUp(values),
      colour: colourOf(name),
    })),
  };
}

function charts({ times, flows, byClass, step }, cursor) {
  const draw = (title, series, whenEmpty) =>
    panel(
      title,
      h("p", `Each bar is ${duration(0, step * 1000)}`),
      chart({ title, times, series, whenEmpty, ...cursor }),
    );
  return [
    draw("Traffic", [{ name: "Flows", colour: "plain", values: flows }], "No flows in this period"),
    draw("Alerts by class", byClass, "No alerts in this period"),
  ];
}

function openIncidents(open) {
  return panel(
    "Open incidents, most severe first",
    h("a", { href: ALL_OPEN }, "All open incidents"),
    open.length ? incidentTable("Open incidents", open.slice(0, SHOWN)) : empty("No incident is open."),
  );
}
