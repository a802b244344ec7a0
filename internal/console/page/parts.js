// Pieces that several views use.

import { api, isPassing, of } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";

/** @typedef {import("./icons.js").Icon} Icon */

/** Sets what Paddock's own words have between backticks as code. @param {string} text @returns {Child} */
export const prose = (text) => text.split("`").map((part, i) => (i % 2 ? h("code", "", part) : part));

/** @param {Icon} name @param {string} title @param {...Child} more */
export const empty = (name, title, ...more) => h("div", "empty", h("div", "emblem", icon(name)), h("h2", "", title), more.map((part) => (typeof part === "string" ? h("p", "", prose(part)) : part)));

/** @param {"bad" | "warn" | "good" | ""} tone @param {Icon} name @param {...Child} children */
export const notice = (tone, name, ...children) => h("div", "notice " + tone, icon(name), h("div", "", children));

/** @param {string} tone @param {...Child} children */
export const badge = (tone, ...children) => h("span", "badge " + tone, children);

/** @param {[string, Child][]} entries Those without a value are left out. */
export const facts = (entries) => h("dl", "facts", entries.map(([label, value]) => value && h("div", "", h("dt", "", label), h("dd", "", value))));

/** @param {string} title @param {...Child} children */
export const card = (title, ...children) => h("section", "card", h("h2", "card-title", title), children);

export const loading = (what = "Loading") => h("div", { class: "loading", role: "status" }, h("span", "spinner"), what + "…");

/** Shows in an element why it cannot be filled, unless another try may do it. @param {Element} element */
export const explainIn = (element) => (/** @type {Error} */ error) => {
  if (!isPassing(error)) fill(element, empty("warning", "That cannot be shown", sentence(error.message)));
};

/** Fills an element from one request, and offers another try if that fails.
 * @param {Element} element @param {AbortSignal} signal @param {() => Promise<Child>} build @param {string} [what] */
export async function load(element, signal, build, what) {
  fill(element, loading(what));
  const built = await build().catch((error) => empty("warning", "That cannot be shown", sentence(error.message),
    h("button", { onclick: () => load(element, signal, build, what) }, "Try again")));
  if (!signal.aborted) fill(element, built);
}

/** @param {string} label @param {(text: string) => void} changed @param {string} [value] */
export function searchField(label, changed, value = "") {
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, value, spellcheck: "false", oninput: (event) => changed(event.target.value) });
  return { input, element: h("label", "search", icon("search"), input, h("kbd", "", "/")) };
}

/** @param {string} label @param {Record<string, Child>} choices @param {string} chosen @param {(key: string) => void} changed */
export function segments(label, choices, chosen, changed) {
  const buttons = Object.entries(choices).map(([key, name]) => h("button", {
    "aria-pressed": key === chosen, value: key,
    onclick: () => { buttons.forEach((b) => b.setAttribute("aria-pressed", String(b.value === key))); changed(key); },
  }, name));
  return h("div", { class: "segments", role: "group", "aria-label": label }, buttons);
}

export const toasts = h("div", { class: "toasts", role: "status" });

/** @param {"good" | "bad"} tone @param {string} text */
export function toast(tone, text) {
  const shown = h("div", { class: "toast " + tone, onclick: (event) => event.currentTarget.remove() }, icon(tone === "good" ? "check" : "warning"), h("span", "", prose(sentence(text))));
  toasts.append(shown);
  while (toasts.children.length > 3) toasts.firstChild?.remove();
  setTimeout(() => shown.remove(), tone === "good" ? 4000 : 12_000);
}

/** Asks which way to go on, and gives its key, or "" for none. Without ways it only tells.
 * @param {string} title @param {Child} body @param {Record<string, [label: string, tone: string]>} [ways] @returns {Promise<string>} */
export function ask(title, body, ways = {}) {
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title }, h("h2", "", title), h("div", "dialog-body", body), h("div", "actions",
    h("button", { autofocus: true, onclick: () => dialog.close() }, Object.keys(ways).length ? "Cancel" : "Close"),
    Object.entries(ways).map(([key, [label, tone]]) => h("button", { class: tone, onclick: () => dialog.close(key) }, label))));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => { dialog.remove(); resolve(dialog.returnValue); }));
}

/** @param {string} title @param {Child} body @param {string} label */
export const confirm = async (title, body, label, tone = "primary") => (await ask(title, body, { yes: [label, tone] })) === "yes";

export const closeDialogs = () => document.querySelectorAll("dialog").forEach((dialog) => dialog.close());

/** @param {string} part */
function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/** Gives the parts of the address. */
export const placeOf = () => location.hash.slice("#/".length).split("/").map(decode);

/** @param {string} id @param {...string} parts */
export const linkTo = (id, ...parts) => "#/" + ["sandboxes", id, ...parts].map(encodeURIComponent).join("/");

/** @param {Box} box @param {boolean} [waits] */
export function stateBadge(box, waits) {
  /** @type {Record<string, [string, string]>} */
  const causes = {
    exit: box.status ? ["bad", `Exited ${box.status}`] : ["", "Finished"], stop: ["", "Stopped"], signal: ["", "Interrupted"], pause: ["", "Paused"],
    crash: ["bad", "Crashed"], error: ["bad", { 126: "Cannot run", 127: "No such program" }[box.status] ?? "Failed"], flag: ["bad", "Flagged"], timeout: ["warn", "Timed out"], memory: ["bad", "Out of memory"],
    disk: ["bad", "Disk limit"], pids: ["bad", "Process limit"], cpu_time: ["warn", "CPU time limit"],
  };
  const [tone, label] = box.state === "running" ? (waits ? ["warn live", "Needs you"] : ["good live", "Running"])
    : box.state === "paused" ? ["info", "Paused"] : causes[box.cause ?? ""] ?? ["", "Ended"];
  return [h("span", "state " + tone, label), box.flags?.map((flag) => h("a", { href: linkTo(box.id, "timeline", "flags") }, badge("bad", icon("flag"), flag.replace("_", " "))))];
}

/** @param {Box} box @param {() => void} stopped */
export function stopButton(box, stopped) {
  const verb = box.project ? "Stop" : "Kill";
  const button = h("button", { class: "stop", "aria-label": `${verb} ${box.name}`, onclick: async () => {
    const effect = box.project ? "Its commands get three seconds to end. What it has changed is kept for your review." : "Its commands are ended, and its files are lost. Its record stays.";
    if (!(await confirm(`${verb} ${box.name}?`, h("p", "", effect), verb, "danger"))) return;
    button.disabled = true;
    await api(of(box.id, "stop"), { body: {} }).then(() => toast("good", `${box.name} has ended`), (error) => toast("bad", error.message));
    button.disabled = false;
    stopped();
  } }, icon("stop"), h("span", "", verb));
  return button;
}

/** @param {string} grade */
export const gradeBadge = (grade) => badge({ enforced: "good", watched: "info", advisory: "warn" }[grade] ?? "", grade);
