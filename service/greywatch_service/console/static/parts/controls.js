// Buttons and form fields, and the message that tells how an action ended.

import { h, patch } from "../dom.js";

const TOAST_MS = 6000;
const underWay = new WeakSet();
let toastTimer;

/** An error stays until it is dismissed or replaced. */
export function toast(message, isError = false) {
  const box = document.getElementById("toast");
  const clear = () => patch(box);
  clearTimeout(toastTimer);
  patch(box, h(isError ? "p.failed" : "p", h("span", message), isError && button("Dismiss", clear)));
  if (!isError) toastTimer = setTimeout(clear, TOAST_MS);
}

/** Ignores presses while `action` runs, and shows its error. Disabling the button would drop the focus. */
export function button(label, action, attributes = {}) {
  async function onclick({ currentTarget }) {
    if (underWay.has(currentTarget) || currentTarget.ariaDisabled === "true") return;
    underWay.add(currentTarget);
    currentTarget.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toast(error.message, true);
    } finally {
      underWay.delete(currentTarget);
      currentTarget.ariaBusy = null;
    }
  }
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/** A form whose `action` takes its values. An error shows above the last child, and the input stays. */
export function form(action, ...children) {
  const errors = h("div.errors", { role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    if (underWay.has(errors)) return;
    underWay.add(errors);
    patch(errors);
    try {
      await action(Object.fromEntries(new FormData(event.target)));
    } catch (error) {
      patch(errors, h("p.problem", error.message));
    } finally {
      underWay.delete(errors);
    }
  }
  return h("form.stack", { onsubmit }, children.slice(0, -1), errors, children.at(-1));
}

export const field = (label, control) => h("label.field", h("span", label), control);

export const input = (name, value, attributes) =>
  h("input", { name, value, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

export const checkbox = (label, attributes) =>
  h("label.check", h("input", { type: "checkbox", ...attributes }), label);

/** `choices` are [value, text] pairs. A value that is not among them is added, so the list never hides it. */
export function options(choices, chosen) {
  const all = new Map(choices);
  if (chosen && !all.has(chosen)) all.set(chosen, chosen);
  return [...all].map(([value, text]) =>
    h("option", { value, selected: value === chosen, "data-key": value }, text),
  );
}

/** A choice of any, or of one of some names that are still on their way. */
export function nameChooser(name, chosen, names) {
  const select = h("select", { name }, options([["", "Any"]], chosen));
  names.then((known) =>
    patch(select, options([["", "Any"], ...known.map((one) => [one, one])], select.value)),
  );
  return select;
}
