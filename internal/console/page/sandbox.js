// One sandbox: its heading, and the tabs below.

import { api, of, poll, successive } from "./api.js";
import { showChanges } from "./changes.js";
import { fill, h, patch } from "./dom.js";
import { count } from "./format.js";
import { icon } from "./icons.js";
import { showOverview } from "./overview.js";
import { explainIn, linkTo, loading, notice, placeOf, stateBadge, stopButton } from "./parts.js";
import { showReceipt } from "./receipt.js";
import { showTimeline } from "./timeline.js";
import { watch } from "./watch.js";

/** @typedef {(signal: AbortSignal, detail: Detail, rest: string[], refresh: () => void) => Child} Tab */

/** @type {Record<string, [string, Tab]>} */
const tabs = { overview: ["Overview", showOverview], timeline: ["Timeline", showTimeline], changes: ["Changes", showChanges], receipt: ["Receipt", showReceipt] };

/** @param {AbortSignal} signal @param {string} id @param {string} named @param {(title: string) => void} setTitle */
export function showSandbox(signal, id, named, setTitle) {
  const tab = Object.hasOwn(tabs, named) ? named : "overview";
  const heading = h("div", "heading"), asking = h("div"), links = h("nav", { class: "tabs", "aria-label": "Parts of the sandbox" }), body = h("div", "tab " + tab, loading());
  const next = successive(signal);
  const refresh = poll(signal, async () => {
    /** @type {Detail} */
    const detail = await api(of(id), { signal }), box = detail.sandbox, requests = watch.requests.filter((request) => request.box === box.id);
    setTitle(box.name);
    patch(heading, [box.state, box.cause, box.flags, requests.length > 0], () => [
      h("div", "identity", h("div", "name", h("a", { href: "#/", class: "crumb" }, "Sandboxes"), icon("chevron"), h("h1", "", box.name), stateBadge(box, requests.length > 0)),
        h("code", { class: "muted", title: box.command.slice(0, 1000) }, box.command.slice(0, 1000))),
      box.state !== "ended" && stopButton(box, refresh),
    ]);
    patch(asking, requests.map((request) => request.id), () => requests.length > 0 && h("a", { class: "asking", href: "#/inbox/" + requests[0].id },
      notice("warn", "bell", h("strong", "", `${count(requests.length, "request waits", "requests wait")} for your answer: `), h("code", "", requests[0].subject))));
    patch(links, Boolean(box.pending), () => Object.entries(tabs).map(([name, [label]]) => h("a", { href: linkTo(box.id, name), "aria-current": name === tab },
      label, name === "changes" && box.pending && h("span", { class: "dot", role: "img", "aria-label": "to review" }))));
    // The timeline follows one boot by itself, and would lose its place.
    patch(body, [box.earlier, tab === "timeline" || box.state, tab !== "timeline" && box.revision], () => {
      return tabs[tab][1](next(), detail, placeOf().slice(3), refresh);
    });
  }, { failed: (error) => heading.firstChild || explainIn(body)(error) });
  return fill(h("div", "within page " + (["timeline", "changes"].includes(tab) ? "fills" : "")), heading, asking, links, body);
}
