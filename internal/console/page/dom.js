// All of the page is built here. A string only ever becomes a text node.

const invisible = /((?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u;

const nameOf = (/** @type {string} */ c) => (c === "\r" ? "CR" : "U+" + c.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0"));

/** @param {string} text */
export const countInvisible = (text) => text.split(invisible).length >> 1;

/** Is visible in plain text, for where marks would be too many. @param {string} text */
export const spelled = (text) => text.replace(new RegExp(invisible, "gu"), (c) => `‹${nameOf(c)}›`);

/** Shows each character that would hide, or reorder its neighbours, by its number. @param {string} text @returns {(Node | string)[]} */
function visible(text) {
  const mostMarks = 200, parts = text.split(invisible);
  if (parts.length > mostMarks) return [spelled(text)];
  return parts.map((part, i) => (i % 2 ? h("span", part === "\r" ? "unseen usual" : "unseen", nameOf(part)) : part)).filter(Boolean);
}

/** @param {Element} parent @param {Child[]} children */
function add(parent, children) {
  for (const child of children) {
    if (Array.isArray(child)) add(parent, child);
    else if (typeof child === "string") parent.append(...visible(child));
    else if (child) parent.append(child);
  }
}

/** @template {Element} E @param {E} parent @param {...Child} children */
export function fill(parent, ...children) {
  parent.replaceChildren();
  add(parent, children);
  return parent;
}

/** @typedef {string | Record<string, string | number | boolean | undefined | ((event: any) => void)>} Properties A class, or attributes and listeners. */

/** @template {Element} E @param {E} element @param {Properties} properties @param {Child[]} children */
function furnish(element, properties, children) {
  for (const [name, value] of Object.entries(typeof properties === "string" ? { class: properties || undefined } : properties)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (name.startsWith("aria-") || name === "alt" ? value !== undefined : value || value === 0) element.setAttribute(name, String(value));
  }
  add(element, children);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} Tag @param {Tag} tag @param {Properties} [properties] @param {...Child} children */
export const h = (tag, properties = "", ...children) => furnish(document.createElement(tag), properties, children);

/** @template {keyof SVGElementTagNameMap} Tag @param {Tag} tag @param {Properties} properties @param {...Child} children */
export const svg = (tag, properties, ...children) => furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

/** The policy allows no style attribute. @template {HTMLElement} E @param {E} element @param {Record<string, string | number>} values */
export function styled(element, values) {
  for (const [name, value] of Object.entries(values)) element.style.setProperty(name, String(value));
  return element;
}

/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/** Fills an element anew only if its data has changed, so that focus, selection and a click under way survive a poll.
 * @param {Element} element @param {unknown} data @param {() => Child} build */
export function patch(element, data, build) {
  const key = JSON.stringify(data) ?? "";
  if (shown.get(element) === key) return;
  shown.set(element, key);
  fill(element, build());
}

/** Gives a parent these children, and moves only those that are out of place. @param {Element} parent @param {Element[]} children */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  children.forEach((child, i) => parent.children[i] === child || parent.insertBefore(child, parent.children[i] ?? null));
}

/** Calls act for a key that is pressed anew, by itself, and not in a field or a dialog.
 * @param {AbortSignal} signal @param {Record<string, () => unknown>} actions */
export function onKeys(signal, actions) {
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("input:not([type=checkbox]), textarea, select");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]") || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    if (!event.repeat || ["j", "k"].includes(event.key)) actions[event.key]();
  }, { signal });
}
