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

const PERIODS = new Map([
  ["15", "Last 15 minutes"],
  ["60", "Last hour"],
  ["360", "Last 6 hours"],
  ["1440", "Last 24 hours"],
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
      h("div.columns", charts(traffic, { times: traffic.times, picked, onPick })),
      openIncidents(open),
    ];
  }

  const view = live(() => load(minutes), render, signal);
  const period = h("select", { "aria-label": "Period", onchange }, options(PERIODS, minutes));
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
  const remark = worst ? `${count}${more && count === OF_EACH_SEVERITY ? "+" : ""} ${worst}` : "Nothing to look at";
  const isUrgent = worst === "critical" || worst === "high";
  return tile("Open incidents", `${open.length}${more ? "+" : ""}`, isUrgent ? state("bad", remark) : remark);
}

function trafficTiles({ flows, alerts, step }) {
  const [total, flagged] = [sum(flows), sum(Object.values(alerts).map(sum))];
  const rate = (flows.at(-2) ?? 0) / step; // the last step is not over
  return [
    tile("Flows", number(total), `Lately ${compact(rate)} a second`),
    tile("Alerts", number(flagged), total ? `${percent(flagged / total)} of flows` : "Flows judged an attack"),
  ];
}

function sensorTile(sensors) {
  const count = (tone) => sensors.filter((sensor) => sensorState(sensor)[0] === tone).length;
  const remark = count("bad") ? state("bad", `${count("bad")} silent`) : `Of ${sensors.length} known`;
  return tile("Sensors reporting", count("good"), h("a", { href: "#/sensors" }, remark));
}

function charts({ flows, alerts, step }, shared) {
  const byClass = Object.entries(alerts).map(([name, values]) => ({ name, values, colour: colourOf(name) }));
  const draw = (title, series, whenEmpty) =>
    panel(title, h("p", `Each bar is ${duration(0, step * 1000)}`), chart({ title, series, whenEmpty, ...shared }));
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
