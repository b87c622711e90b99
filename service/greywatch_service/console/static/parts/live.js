// A part of a page that keeps itself up to date, with its loading and error states.

import { now } from "../api.js";
import { h, patch } from "../dom.js";
import { clock } from "../format.js";
import { poll } from "../poll.js";
import { button } from "./controls.js";
import { problem } from "./frame.js";

/**
 * Shows `render(await load())` until `signal` aborts. After an error the last data stays, marked as old.
 * `refresh` loads at once, `restart` first drops the data, and `redraw` only renders again.
 * `loaded` resolves after the first attempt.
 */
export function live(load, render, signal) {
  const element = h("div.stack", { tabindex: -1 });
  const { promise: loaded, resolve: onLoaded } = Promise.withResolvers();
  let latest = null;
  let failure = null;
  let asked = 0;

  function redraw() {
    if (signal.aborted) return;
    const age = latest && ` What is shown is from ${clock(latest.time)}.`;
    patch(
      element,
      failure &&
        h("div", { "data-key": "failure" }, problem(failure.message, age, button("Try again", refresh))),
      latest ? render(latest.data) : !failure && h("p.loading", { role: "status" }, "Loading…"),
    );
  }

  async function refresh() {
    const turn = ++asked;
    const outcome = await load().then(
      (data) => ({ data, time: now() }),
      (error) => error,
    );
    if (turn !== asked) return; // a later request has the say
    failure = outcome instanceof Error ? outcome : null;
    if (!failure) latest = outcome;
    redraw();
    onLoaded();
  }

  function restart() {
    latest = failure = null;
    redraw();
    return refresh();
  }

  redraw();
  poll(refresh, signal);
  return { element, loaded, refresh, restart, redraw };
}
