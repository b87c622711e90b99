// The boxes that pages are made of.

import { h } from "../dom.js";

/** Also names the browser's tab. */
export function heading(title, ...actions) {
  document.title = `${title} · Greywatch`;
  return h("div.heading", h("h1", title), h("div.actions", actions));
}

export function panel(title, aside, ...content) {
  return h("section.panel", { "aria-label": title }, h("header", h("h2", title), aside), content);
}

export function empty(title, ...explanation) {
  return h("div.empty", h("p.title", title), explanation);
}

export function problem(message, ...more) {
  return h("p.problem", { role: "alert" }, message, more);
}

/** `entries` are [name, value] pairs. */
export function facts(entries) {
  return h(
    "dl.facts",
    entries.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

/** A column is [title, class, function from a row to its cell]. `keyOf` tells rows apart over refreshes. */
export function table(name, columns, rows, keyOf) {
  const head = columns.map(([title, kind]) => h("th", { scope: "col", class: kind }, title));
  const body = rows.map((row) =>
    h(
      "tr",
      { "data-key": keyOf?.(row) },
      columns.map(([title, kind, cell]) =>
        h("td", { class: kind, "data-title": typeof title === "string" && title }, cell(row)),
      ),
    ),
  );
  return h("div.scroll", h("table", { "aria-label": name }, h("thead", h("tr", head)), h("tbody", body)));
}
