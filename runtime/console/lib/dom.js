// Builds elements, and brings the page in line with them. A string only ever becomes a text node or an attribute.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | ChildList} Child */
/** @typedef {{ length: number, [index: number]: Child, flat: unknown }} ChildList */
/** @typedef {(event: Event) => unknown} Handler */
/** @typedef {Record<string, string | number | boolean | null | undefined | Handler>} Props */

/** What is set as a property and not as an attribute: handlers, `value` and `checked`. @type {WeakMap<Node, Props>} */
const properties = new WeakMap();

/** What is left out keeps its place as empty text, so its siblings stay matched when it comes and goes.
 * @param {Child} child @returns {Node[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child instanceof Node) return [child];
  return [document.createTextNode(child === false || child == null ? "" : String(child))];
}

/** @param {Element} element @param {Props} props @param {Child[]} children */
function fill(element, props, children) {
  /** @type {Props} */
  const own = {};
  for (const [name, value] of Object.entries(props)) {
    if (name.startsWith("on") || name === "checked" || (name === "value" && "form" in element)) own[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodesOf(children));
  properties.set(element, own);
  return Object.assign(element, own);
}

/** `tag` may carry classes, as in `p.muted`. A `data-key` keeps an element the same when its list changes.
 * @param {string} tag @param {Props} [props] @param {...Child} children @returns {Element} */
export function h(tag, props = {}, ...children) {
  const [name = "div", ...classes] = tag.split(".");
  return fill(document.createElement(name), { class: classes.join(" ") || null, ...props }, children);
}

/** @param {string} tag @param {Props} props @param {...Child} children @returns {Element} */
export function svg(tag, props, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/** @param {Element} old @param {Element} wanted */
function update(old, wanted) {
  // Whether a <details> is open is the user's choice.
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patch(old, [...wanted.childNodes]);
  const own = properties.get(wanted) ?? {};
  for (const name of Object.keys(properties.get(old) ?? {})) {
    if (!(name in own)) Reflect.set(old, name, null);
  }
  for (const [name, value] of Object.entries(own)) {
    if (Reflect.get(old, name) !== value) Reflect.set(old, name, value);
  }
  properties.set(old, own);
}

/** Changes only what differs, so focus, selection and scrolling outlast each refresh.
 * @param {Element} parent @param {Child} children */
export function patch(parent, children) {
  const wanted = nodesOf(children);
  const keys = new Set(wanted.map(keyOf));
  /** @type {Map<string | null, ChildNode>} */
  const keyed = new Map();
  for (const old of [...parent.childNodes].filter((node) => keyOf(node) !== null)) {
    if (keys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  wanted.forEach((node, index) => {
    const here = parent.childNodes[index] ?? null;
    const old = keyOf(node) === null ? here : keyed.get(keyOf(node));
    keyed.delete(keyOf(node));
    if (!old || keyOf(old) !== keyOf(node)) parent.insertBefore(node, here);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else {
      if (old !== here) parent.insertBefore(old, here);
      if (old instanceof Element && node instanceof Element) update(old, node);
      else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** The field that an event came from. @param {Event} event */
export const fieldOf = (event) => /** @type {HTMLInputElement} */ (event.target);
