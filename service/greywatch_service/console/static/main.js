// Starts the console, and shows the page that the URL names.

import { h } from "./dom.js";
import { watchHealth } from "./health.js";
import { allowPage } from "./pages/allow.js";
import { acceptDrops, analyzePage } from "./pages/analyze.js";
import { incidentPage } from "./pages/incident.js";
import { incidentsPage } from "./pages/incidents.js";
import { modelsPage } from "./pages/models.js";
import { overviewPage } from "./pages/overview.js";
import { sensorsPage } from "./pages/sensors.js";
import { signInPage } from "./pages/sign-in.js";
import { empty, heading } from "./parts/frame.js";
import { live } from "./parts/live.js";
import { currentRoute } from "./route.js";
import { checkRoles, isKnown, may, session } from "./session.js";
import { forgetToken, token } from "./token.js";

// A page takes the route, whose `signal` aborts when the page is left, and returns its elements.
const PAGES = new Map([
  ["", overviewPage],
  ["incidents", (route) => (route.id ? incidentPage(route) : incidentsPage(route))],
  ["sensors", sensorsPage],
  ["allow", allowPage],
  ["models", modelsPage],
  ["analyze", analyzePage],
]);

const main = document.querySelector("main");
const byId = (id) => document.getElementById(id);
let shown = new AbortController();
let route = null;

function startingPage({ signal }) {
  return live(checkRoles, () => null, signal).element;
}

function missingPage() {
  return [heading("No such page"), empty("The link may be mistyped.", h("a", { href: "#/" }, "Overview"))];
}

function show() {
  shown.abort();
  shown = new AbortController();
  route = { ...currentRoute(), cameFrom: route?.id, signal: shown.signal };
  const page = !isKnown() ? startingPage : may("read") ? (PAGES.get(route.page) ?? missingPage) : signInPage;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  main.replaceChildren(h("div.page", page(route)));
  main.querySelector("[autofocus]")?.focus();

  byId("pages").hidden = !may("read");
  byId("role").hidden = !may("read") || may("admin");
  byId("sign-out").hidden = !may("read") || !token();
  for (const link of byId("pages").children) {
    link.ariaCurrent = link.hash === `#/${route.page}` ? "page" : null;
  }
}

function moveOn() {
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  show();
}

byId("skip").onclick = () => main.focus();
byId("sign-out").onclick = () => {
  forgetToken();
  location.reload(); // which also forgets what the pages hold in memory
};
byId("zone").textContent = `Times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
addEventListener("hashchange", moveOn);
session.addEventListener("change", show);
acceptDrops();
watchHealth();
show();
