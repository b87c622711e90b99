// The allow-list.

import { get, remove } from "../api.js";
import { h } from "../dom.js";
import { openAllowDialog } from "../parts/allow-dialog.js";
import { absent, timestamp } from "../parts/badges.js";
import { button, toast } from "../parts/controls.js";
import { empty, heading, table } from "../parts/frame.js";
import { live } from "../parts/live.js";
import { may } from "../session.js";

export function allowPage({ signal }) {
  function removal({ id, rule, fixed }) {
    async function withdraw() {
      if (!confirm(`Remove ${rule}? Flows that match it will raise incidents again.`)) return;
      await remove(`allow/${encodeURIComponent(id)}`);
      await view.refresh();
      toast("Rule removed.");
    }
    return !fixed && may("admin") && button("Remove", withdraw, { "aria-label": `Remove ${rule}` });
  }

  const columns = [
    ["Rule", "text", ({ rule }) => h("code", h("bdi", rule))],
    ["Note", "text", ({ note }) => (note ? h("bdi", note) : absent())],
    ["Added", "when", ({ created, fixed }) => (fixed ? ["By ", h("code", "--allow")] : timestamp(created))],
    [h("span.unseen", "Actions"), "action", removal],
  ];
  const render = ({ rules }) =>
    h(
      "div.panel",
      rules.length
        ? table("Rules", columns, rules, ({ id, rule }) => `${id} ${rule}`)
        : empty("No rules.", h("p", "Add one for your own scanner or monitor, here or from its incident.")),
    );

  const view = live(() => get("allow"), render, signal);
  const add = may("admin") && button("Add rule…", () => openAllowDialog(view.refresh), { class: "primary" });
  return [
    heading("Allow-list", add),
    h("p.note", "Flows that match a rule are still counted as alerts, but raise no incident and no notice."),
    view.element,
  ];
}
