// All that is known of one incident, whether it is stored or comes from an analysed file.

import { h } from "../dom.js";
import { capitalised, duration, number, percent } from "../format.js";
import { absent, named, severity, status, swatched, timestamp } from "./badges.js";
import { empty, facts, panel } from "./frame.js";

const TECHNIQUES = "https://attack.mitre.org/techniques/";

export function headline(incident) {
  document.title = `${incident.label} incident · Greywatch`;
  const marks = [
    severity(incident.severity),
    swatched(incident.label),
    incident.status && status(incident.status),
  ];
  return h("div.headline", h("div.marks", marks), h("h1", incident.summary));
}

/** `models` give the fields' meanings. `linkTo(end, address)` may make an address a link. */
export function evidence(incident, models, linkTo = (_, address) => address) {
  const meanings = models.find((model) => model.name === incident.model)?.meanings ?? {};
  return [
    h("div.columns", particulars(incident, linkTo), features(incident, new Map(Object.entries(meanings)))),
    samples(incident),
  ];
}

function particulars(incident, linkTo) {
  const end = (name) => {
    const count = incident[`${name}s`];
    if (!incident[name]) return count ? `${number(count)} addresses` : absent("not known");
    return [h("code", linkTo(name, incident[name])), count > 1 && absent(` and ${number(count - 1)} more`)];
  };
  return panel(
    "Evidence",
    null,
    facts([
      ["Source", end("source")],
      ["Target", end("target")],
      ["First seen", timestamp(incident.first_seen)],
      ["Last seen", timestamp(incident.last_seen)],
      ["Lasted", duration(incident.first_seen, incident.last_seen)],
      ["Direction", capitalised(incident.direction)],
      ["Flagged flows", number(incident.flows)],
      ["Confidence", percent(incident.confidence)],
      ["Sensor", incident.sensor ? named(incident.sensor) : absent()],
      ["Model", named(incident.model)],
      ["ATT&CK technique", incident.technique ? technique(incident.technique) : absent()],
      ["Id", h("code", incident.id)],
    ]),
  );
}

function technique({ id, name }) {
  const link = { href: `${TECHNIQUES}${id.replace(".", "/")}/`, target: "_blank", rel: "noreferrer" };
  return h("a", link, `${id} ${name}`);
}

function features({ features }, meanings) {
  const rows = features.map(({ name, weight }) =>
    h(
      "li",
      h("code", named(name)),
      h("svg", { "aria-hidden": "true" }, h("rect", { width: `${(100 * weight) / features[0].weight}%` })),
      h("b", weight.toFixed(2)),
      meanings.get(name) && h("p", withCode(meanings.get(name))),
    ),
  );
  return panel(
    "Weightiest features",
    h("p", "Fall in log-odds if the field were ordinary"),
    rows.length ? h("ol.features", rows) : empty("No single field stands out."),
  );
}

/** A schema's meanings put names between backticks. */
const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

function samples({ samples, images, flows }) {
  const cards = samples.map((flow, index) => {
    const nature = [flow.protocol?.toUpperCase(), flow.outcome?.replace("_", "-"), percent(flow.confidence)];
    return h(
      "li",
      images[index] ? picture(images[index], index) : h("div.picture", absent("No image")),
      h(
        "div",
        h("p", endpoint(flow.src_ip, flow.src_port)),
        h("p", absent("to "), endpoint(flow.dst_ip, flow.dst_port)),
        h("p.faint", nature.filter(Boolean).join(" · ")),
        h("p.faint", timestamp(flow.ts)),
      ),
    );
  });
  return panel(
    "Sample flows",
    h(
      "p",
      `${samples.length} of ${number(flows)}, each with the RGB image that was judged and the confidence`,
    ),
    h("ol.samples", cards),
  );
}

function endpoint(address, port) {
  if (!address) return absent("not known");
  if (port === null) return h("code", address);
  return h("code", address.includes(":") ? `[${address}]` : address, absent(`:${port}`));
}

function picture(rows, index) {
  const pixels = rows.map((row, y) =>
    row.map((colour, x) => h("rect", { x, y, width: 1, height: 1, fill: `rgb(${colour})` })),
  );
  const viewBox = `0 0 ${rows.length} ${rows.length}`;
  return h("svg.picture", { role: "img", "aria-label": `RGB image of flow ${index + 1}`, viewBox }, pixels);
}
