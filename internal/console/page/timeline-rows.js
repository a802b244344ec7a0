// How an event, a process and a host look in the timeline.

import { api, of } from "./api.js";
import { h, styled } from "./dom.js";
import { clock, count, moment, number, pathName, size, words } from "./format.js";
import { icon } from "./icons.js";
import { badge, facts } from "./parts.js";

const longestShown = 300;

/** @param {Row} row */
export const toneOf = (row) => (row.verdict === "deny" || ["flag", "limit", "damaged", "withheld"].includes(row.kind) ? "bad"
  : row.verdict === "fail" || ["ask", "loss", "recovery"].includes(row.kind) ? "warn" : row.kind === "answer" ? "good" : "");

/** @param {Row} row */
const what = (row) => h("span", "what", row.verdict === "deny" && row.kind !== "answer" ? badge("bad", "refused") : row.verdict === "fail" && badge("warn", "failed"),
  h("code", "", row.what.slice(0, longestShown)), row.why && h("span", "muted", row.why.slice(0, longestShown)));

/** @param {Row} row */
export const eventRow = (row) => h("div", "row event " + toneOf(row),
  h("time", "muted", clock(row.t), h("span", "fine", "." + String(row.t % 1000).padStart(3, "0"))), h("span", row.host ? "kind network" : "kind", row.kind), what(row));

/** @param {import("./record.js").Process} process @param {() => void} fold */
export function processRow(process, fold) {
  const { row, children, isFolded, depth, below } = process;
  const twist = children.length ? h("button", { class: "twist", tabindex: -1, "aria-expanded": !isFolded, "aria-label": isFolded ? "Unfold" : "Fold",
    onclick: (event) => { event.stopPropagation(); fold(); } }, icon("chevron")) : h("span", "twist");
  return h("div", "row process " + toneOf(row), styled(h("span", "indent"), { "--depth": Math.min(depth, 16) }), twist, what(row),
    below > 0 && h("span", "count", number(below)), h("span", "muted fine pid", "pid " + row.pid), h("time", "muted", clock(row.t)));
}

/** @param {import("./record.js").Host} host */
export function hostRow(host) {
  const ports = [...host.ports], { refusal } = host, contacts = host.reached + host.requests;
  return h("div", "row host", icon("globe"),
    h("div", "", h("code", "", host.name, ports.length > 0 && h("span", "muted", ":" + ports.slice(0, 4).join(", ") + (ports.length > 4 ? `, and ${ports.length - 4} more` : ""))),
      h("span", "muted", refusal ? refusal.why?.slice(0, longestShown)
        : contacts ? [count(host.reached, "connection"), host.requests > 0 && ", " + count(host.requests, "request")] : "Only looked up")),
    h("span", "muted bytes", host.sent + host.received > 0 && `↑ ${size(host.sent)}   ↓ ${size(host.received)}`),
    h("span", "verdicts", host.reached > 0 && badge("good", `${number(host.reached)} reached`),
      host.failed > 0 && badge("warn", `${number(host.failed)} failed`), host.refused > 0 && badge("bad", `${number(host.refused)} refused`)));
}

/** All that the record has on one event. @param {string} id @param {Row} row @param {AbortSignal} signal */
export async function describeEvent(id, row, signal) {
  const { seq, time, kind, source, prev, version, ...fields } = await api(of(id, "event"), { signal, query: { at: row.at } });
  /** @type {(name: string, value: any) => string} */
  const text = (name, value) => (name === "args" ? words(value.map(pathName)) : name === "paths" ? value.map(pathName).join("\n")
    : name === "controls" ? value.map((/** @type {Control} */ control) => `${control.name}: ${control.grade}`).join("\n")
    : ["program", "dir", "path"].includes(name) ? pathName(value) : String(value));
  /** @type {Record<string, string>} */
  const labels = { args: "Arguments", dir: "Folder", pid: "Process", fix: "To allow it" };
  return facts([
    ["Event", `${number(seq)}: ${kind}${version ? `, in format ${version}` : ""}`], ["Time", moment(time)], ["Seen by", source === "host" ? "the host" : "the sandbox's first process"],
    ...Object.entries(fields).map(([name, value]) => /** @type {[string, Child]} */ ([labels[name] ?? name[0].toUpperCase() + name.slice(1), h("code", "", text(name, value))])),
    ["Line before", prev && h("code", "muted", "sha256:" + prev.slice(0, 16))],
  ]);
}
