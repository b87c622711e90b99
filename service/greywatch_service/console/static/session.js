// What the service lets this browser do.

import { access, get } from "./api.js";

let roles = null; // until the service has said
let asking = null;

/** Fires "change" when the roles do. */
export const session = new EventTarget();

export const isKnown = () => roles !== null;
export const may = (role) => isKnown() && (roles.includes(role) || roles.includes("admin"));

/** Throws where the service cannot say. */
export function checkRoles() {
  asking ??= askRoles().finally(() => (asking = null));
  return asking;
}

async function askRoles() {
  const answer = await get("whoami").catch((error) => {
    if (!error.isDenial) throw error;
    return { roles: [] };
  });
  const held = answer.roles.filter((role) => role !== "send"); // which is of no use here
  if (String(held) !== String(roles)) {
    roles = held;
    session.dispatchEvent(new Event("change"));
  }
}

// The request that was denied shows its own error.
access.addEventListener("denied", () => may("read") && checkRoles().catch(() => {}));
