// Builds elements and updates them in place. A string only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "g", "line", "rect", "text"]);
const handlers = new WeakMap();

const isAbsent = (value) => value === null || value === undefined || value === false;
const flatten = (children) => children.flat(Infinity).filter((child) => !isAbsent(child));
const asNode = (child) => (child instanceof Node ? child : document.createTextNode(child));
const keyOf = (node) => node.dataset?.key;

/** h("p.note", {id: "a"}, "text"). The attributes may be left out, and `on...` ones are handlers. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = Object.entries(children[0]?.constructor === Object ? children.shift() : {});
  const isHandler = ([name]) => name.startsWith("on");
  setHandlers(element, attributes.filter(isHandler));
  for (const [name, value] of attributes.filter((entry) => !isHandler(entry))) {
    if (!isAbsent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of flatten(children)) element.append(child);
  return element;
}

/**
 * Gives `parent` these children, but keeps the nodes that it can, so that focus, selected text and scrolling
 * outlast a refresh. A node with a `data-key` is matched by that, and the others in order.
 */
export function patch(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  patchChildren(parent, flatten(children).map(asNode));
  if (focused && focused !== document.activeElement) {
    (focused.isConnected ? focused : parent.closest("[tabindex]"))?.focus({ preventScroll: true });
  }
}

function patchChildren(parent, wanted) {
  const old = [...parent.childNodes];
  const keyed = new Map(old.map((node) => [keyOf(node), node]));
  const unkeyed = old.filter((node) => keyOf(node) === undefined);
  const nodes = wanted.map((node) => {
    const match = keyOf(node) === undefined ? unkeyed.shift() : keyed.get(keyOf(node));
    return match?.nodeName === node.nodeName ? update(match, node) : node;
  });
  const kept = new Set(nodes);
  for (const node of old) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(node, model) {
  if (node instanceof Text) {
    if (node.data !== model.data) node.data = model.data;
    return node;
  }
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  if (node.type === "checkbox") node.checked = model.checked;
  setHandlers(node, handlers.get(model));
  patchChildren(node, [...model.childNodes]);
  return node;
}

function setHandlers(element, entries) {
  for (const [name] of handlers.get(element) ?? []) element[name] = null;
  for (const [name, handler] of entries) element[name] = handler;
  handlers.set(element, entries);
}
