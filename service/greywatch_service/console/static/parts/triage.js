// The buttons that set incidents' status.

import { send } from "../api.js";
import { counted } from "../format.js";
import { button, toast } from "./controls.js";

// Each status, the button that sets it, and the word for having done so.
const ACTIONS = [
  ["acknowledged", "Acknowledge", "acknowledged"],
  ["closed", "Close", "closed"],
  ["false", "Mark as false", "marked as false"],
  ["open", "Reopen", "reopened"],
];

export const setStatus = (id, status) => send("PATCH", `incidents/${id}`, { status });

/** A button that would change none of `incidents` is dimmed. */
export function triageButtons(incidents, onDone) {
  return ACTIONS.map(([status, label, done]) => {
    const changing = incidents.filter((incident) => incident.status !== status);
    async function apply() {
      for (const { id } of changing) await setStatus(id, status);
      await onDone();
      toast(`${counted(changing.length, "incident")} ${done}.`);
    }
    return button(label, apply, { "aria-disabled": String(!changing.length) });
  });
}
