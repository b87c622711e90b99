// Shows in the header whether the service is ready, and why not.

import { get } from "./api.js";
import { h, patch } from "./dom.js";
import { state } from "./parts/badges.js";
import { poll } from "./poll.js";

export function watchHealth() {
  poll(async () => {
    const error = await get("readyz").then(
      () => null,
      (error) => error,
    );
    const answered = error?.status > 0;
    const shown = !error ? state("good", "Ready") : state("bad", answered ? "Not ready" : "No answer");
    patch(document.getElementById("health"), h("span.unseen", "Service: "), shown);
    patch(
      document.getElementById("trouble"),
      answered && h("p", h("strong", "The service is not ready. "), error.message),
    );
  });
}
