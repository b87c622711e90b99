// Analyses one file. The result lives in this tab's memory only.

import { get, upload } from "../api.js";
import { loadedModels } from "../catalogue.js";
import { h, patch } from "../dom.js";
import { counted, number, percent, sentence, sum } from "../format.js";
import { named } from "../parts/badges.js";
import { button, options, toast } from "../parts/controls.js";
import { evidence, headline } from "../parts/evidence.js";
import { empty, heading, problem } from "../parts/frame.js";
import { incidentTable } from "../parts/incident-table.js";
import { may } from "../session.js";

const MB = 2 ** 20;
const HERE = "#/analyze";

let model = null; // the service's own choice
let job = null; // {name, stop, sent, error, report, models}
const progress = h("div.stack", { tabindex: -1 });

/** A file dropped anywhere on the console is analysed. The browser would otherwise leave to open it. */
export function acceptDrops() {
  const mark = (isOver) => document.body.classList.toggle("dropping", isOver && may("read"));
  const forFiles = (handle) => (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    handle(event);
  };
  document.ondragover = forFiles(() => mark(true));
  document.ondragleave = forFiles(({ relatedTarget }) => mark(relatedTarget !== null));
  document.ondrop = forFiles(({ dataTransfer: { files } }) => {
    mark(false);
    if (!may("read")) return;
    if (files.length !== 1) return toast("Drop one file at a time.", true);
    location.hash = HERE;
    analyze(files[0]);
  });
}

export function analyzePage({ id }) {
  const found = job?.report?.incidents.find((incident) => incident.id === id);
  if (found) {
    const remark = h("p.note", "Found in ", named(job.name), ". It is not stored, counted or notified.");
    const back = h("a.back", { href: HERE }, "Back to the analysis");
    return [back, headline(found), remark, evidence(found, job.models)];
  }
  return [heading("Analyse a file", modelChooser()), dropZone(), progress];
}

/** Empty unless there is a choice. */
function modelChooser() {
  const holder = h("label.inline");
  Promise.all([loadedModels(), get("analyze")]).then(
    ([models, { model: usual }]) => {
      const choices = options(
        models.map(({ name }) => [name, name]),
        model ?? usual,
      );
      const onchange = ({ target }) => (model = target.value);
      if (models.length > 1) holder.append("Model", h("select", { onchange }, choices));
    },
    () => {},
  );
  return holder;
}

function dropZone() {
  function onchange() {
    if (picker.files.length) analyze(picker.files[0]);
    picker.value = ""; // or choosing the same file again would be no change
  }
  const picker = h("input", { type: "file", hidden: true, onchange });
  return h(
    "div.drop-zone",
    empty(
      "Drop a capture or a flow log here",
      h("p", "pcap, pcapng, Zeek's conn.log, Suricata's eve.json or captured NetFlow, plain or compressed."),
      h("p", "What is found stays in this tab. It raises no incident, counter or notice."),
      button("Choose a file…", () => picker.click(), { class: "primary" }),
    ),
    picker,
  );
}

async function analyze(file) {
  if (job && !job.error && !job.report) return toast("Wait for this analysis to end, or cancel it.", true);
  const stop = new AbortController();
  const update = (changes) => {
    if (stop.signal.aborted) return;
    job = { ...job, ...changes };
    patch(progress, describe(job));
  };
  job = { name: file.name, stop, sent: 0 };
  update();
  try {
    const { max_mb } = await get("analyze"); // a browser reads no refusal until it has sent the whole file
    if (file.size > max_mb * MB) {
      throw new Error(
        `The file is over the limit of ${number(max_mb)} MB. Run greywatch detect on it instead.`,
      );
    }
    const report = await upload("analyze", model ? { model } : {}, file, stop.signal, (sent) =>
      update({ sent }),
    );
    update({ report, models: await loadedModels() });
    toast(`Analysis done: ${counted(report.total, "incident")}.`);
  } catch (error) {
    update({ error });
  }
}

function cancel() {
  job.stop.abort();
  job = null;
  patch(progress);
}

function describe({ name, sent, error, report }) {
  if (error) return problem([named(name), ` was not analysed. ${error.message}`]);
  const title = h("h2", named(name));
  if (!report) {
    const stage = sent < 1 ? `Sending, ${percent(Math.floor(100 * sent) / 100)}` : "Analysing…";
    const bar = h("progress", { value: sent < 1 && sent, "aria-label": "Progress" });
    return h("div.panel", h("header", title, bar, h("p", stage), button("Cancel", cancel)));
  }
  const { incidents, total, summary, warnings } = report;
  const [flagged, allowed] = [report.flagged, report.suppressed].map((byClass) =>
    sum(Object.values(byClass)),
  );
  const verdicts = [
    `; ${number(flagged)} flagged by `,
    named(report.model),
    allowed > 0 && `, ${number(allowed)} of them allowed`,
  ];
  const cut =
    total > incidents.length && `These are the ${incidents.length} most severe of ${number(total)}.`;
  return [
    [...warnings, cut].filter(Boolean).map((warning) => h("p.warning", sentence(warning))),
    h(
      "section.panel",
      { "aria-label": "Result" },
      h("header", title, h("p", summary, verdicts)),
      incidents.length
        ? incidentTable("Incidents in the file", incidents, { page: "analyze" })
        : empty("No incidents in this file."),
    ),
  ];
}
