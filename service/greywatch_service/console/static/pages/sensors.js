// The sensors that have reported, and what each has missed.

import { get, now, remove } from "../api.js";
import { h } from "../dom.js";
import { duration, number, percent } from "../format.js";
import { absent, named, state, timestamp } from "../parts/badges.js";
import { button, toast } from "../parts/controls.js";
import { firstSteps } from "../parts/first-steps.js";
import { heading, panel, table } from "../parts/frame.js";
import { live } from "../parts/live.js";
import { sensorState } from "../parts/sensor-state.js";
import { href } from "../route.js";
import { may } from "../session.js";

const GAPS_SHOWN = 50;

const loss = (count, remark) => (count ? h("span.loss", number(count), remark) : absent("0"));

const SENSOR_COLUMNS = [
  ["Sensor", null, ({ name }) => h("a", { href: href("incidents", { sensor: name }) }, named(name))],
  ["State", null, (sensor) => state(...sensorState(sensor))],
  ["Last seen", "when", ({ last_seen }) => timestamp(last_seen, `${duration(last_seen, now())} ago`)],
  ["Packets", "number", ({ packets }) => number(packets)],
  [
    "Dropped packets",
    "number",
    ({ drops, packets }) => loss(drops, ` (${percent(drops / (drops + packets))})`),
  ],
  ["Spooled records", "number", ({ spooled_records }) => number(spooled_records)],
  ["Lost records", "number", ({ lost_records }) => loss(lost_records)],
  ["Gaps", "number", ({ gaps }) => loss(gaps.length)],
];
const GAP_COLUMNS = [
  ["Sensor", null, ({ name }) => named(name)],
  ["From", "when", ({ from }) => timestamp(from)],
  ["To", "when", ({ to }) => timestamp(to)],
  ["Lasted", "number", ({ from, to }) => duration(from, to)],
];

export function sensorsPage({ signal }) {
  function forgetting(sensor) {
    const { name } = sensor;
    async function forget() {
      if (!confirm(`Forget ${name} and its gaps? Its incidents stay, and it returns if it reports again.`))
        return;
      await remove("sensors", { name });
      await view.refresh();
      toast("Sensor forgotten.");
    }
    const [tone] = sensorState(sensor);
    return may("admin") && tone !== "good" && button("Forget", forget, { "aria-label": `Forget ${name}` });
  }

  const columns = [...SENSOR_COLUMNS, [h("span.unseen", "Actions"), "action", forgetting]];
  const load = () => get("sensors");
  const view = live(load, ({ sensors }) => render(sensors, columns), signal);
  return [heading("Sensors"), view.element];
}

function render(sensors, columns) {
  if (!sensors.length) return firstSteps("No sensor has reported");
  const gaps = sensors
    .flatMap(({ name, gaps }) => gaps.map((gap) => ({ name, ...gap })))
    .sort((a, b) => new Date(b.from) - new Date(a.from));
  return [
    h(
      "div.panel",
      table("Sensors", columns, sensors, ({ name }) => name),
    ),
    gaps.length > 0 &&
      panel(
        "Latest gaps",
        h("p", "A sensor was not listening, so an attack then went unseen"),
        table("Gaps", GAP_COLUMNS, gaps.slice(0, GAPS_SHOWN)),
      ),
  ];
}
