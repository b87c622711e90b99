// What a sensor's last heartbeat says of it now.

import { now } from "../api.js";

const SILENT_MS = 60_000; // six heartbeats

/** A tone and a word, as `state` takes them. */
export function sensorState({ stopped, live, last_seen }) {
  if (stopped) return ["idle", live ? "Stopped" : "Finished"];
  if (now() - new Date(last_seen) > SILENT_MS) return ["bad", "Silent"];
  return ["good", live ? "Listening" : "Reporting"];
}
