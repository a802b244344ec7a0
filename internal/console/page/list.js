// All sandboxes, live and past.

import { api, poll } from "./api.js";
import { curves, extended, rates } from "./chart.js";
import { arrange, fill, h, onKeys, patch } from "./dom.js";
import { ago, count, duration, moment, number, size } from "./format.js";
import { empty, explainIn, linkTo, loading, searchField, segments, stateBadge, stopButton } from "./parts.js";
import { now, watch } from "./watch.js";

// They outlast the view, so that the way back finds the list as it was.
const filter = { match: "", show: "all", limit: 50 };

/** @param {Box} box */
export const lifetime = (box) => (box.ended ? Date.parse(box.ended) : now()) - Date.parse(box.started);

/** @param {Box} box */
function usageOf(box) {
  const samples = extended(box.usage?.samples ?? [], lifetime(box)), last = samples.at(-1);
  if (!last) return null;
  // The first has nothing before it, unless it is the run's first.
  const points = rates(samples, "cpu").filter(([t]) => samples[0].t < 2000 || t > samples[0].t || t === last.t), minute = 60_000;
  return [
    h("span", "spark", curves([{ points, tone: "first" }], Math.max(points[0][0], last.t - minute), last.t, Math.max(1000, ...points.map(([, value]) => value)) * 1.05)),
    h("span", "figures", h("span", "", `${Math.round(points[points.length - 1][1] / 10)}% CPU`), h("span", "muted", size(last.memory))),
  ];
}

/** @param {Box} box */
const isAsking = (box) => watch.requests.some((request) => request.box === box.id);

/** @param {() => void} refresh */
function newRow(refresh) {
  const cells = Object.fromEntries(["what", "status", "where", "use", "when", "act"].map((name) => [name, h("div", name)]));
  /** @param {Box} box */
  function update(box) {
    const waits = isAsking(box), started = ago(now() - Date.parse(box.started));
    const place = box.project || Object.values(box.metadata ?? {}).join(", ").slice(0, 200);
    const lasted = box.state !== "paused" && (lifetime(box) < 1000 ? "under 1s" : duration(lifetime(box)));
    patch(cells.what, [box.name, box.command], () => [h("a", { href: linkTo(box.id) }, box.name), h("code", "", box.command.slice(0, 300))]);
    patch(cells.status, [box.state, box.cause, box.flags, waits], () => stateBadge(box, waits));
    patch(cells.where, [place, box.isolation], () => [h("span", "", place), h("span", "muted", box.isolation)]);
    patch(cells.use, [box.pending, box.applied, box.usage && now()], () => usageOf(box) ??
      (box.pending ? h("a", { href: linkTo(box.id, "changes") }, box.pending) : box.applied && h("span", "muted", "Applied")));
    patch(cells.when, [started, lasted], () => [h("span", { title: moment(box.started) }, started), lasted && h("span", "muted", lasted)]);
    patch(cells.act, box.state, () => box.state !== "ended" && stopButton(box, refresh));
  }
  return { element: h("li", "box-row", Object.values(cells)), update };
}

/** @param {number} all */
function nothing(all) {
  if (filter.match.trim()) return empty("search", "No sandbox matches", "The search looks at names, ids, commands, projects, metadata and isolations.");
  if (all && filter.show === "running") return empty("box", "Nothing is running");
  if (all) return empty("check", "No changes wait for review");
  return watch.person?.tenant ? empty("box", "No sandboxes yet", "Those that your key creates appear here at once.", h("pre", "sample", "from e2b import Sandbox\nSandbox.create()"))
    : empty("box", "No sandboxes yet", "Start one in any project, and it appears here at once.", h("pre", "sample", "paddock run -- claude"));
}

/** @param {AbortSignal} signal */
export function showList(signal) {
  const list = h("ul", "boxes"), rest = h("div", "", loading()), body = h("div", "card flush", list, rest);
  const counts = { all: h("span", "count"), running: h("span", "count"), pending: h("span", "count") };
  /** @type {Map<string, ReturnType<typeof newRow>>} */
  let rows = new Map();
  const change = (/** @type {Partial<typeof filter>} */ part) => { Object.assign(filter, { limit: 50 }, part); refresh(); };
  const search = searchField("Search sandboxes", (match) => change({ match }), filter.match);
  const groups = segments("Show", { all: ["All", counts.all], running: ["Running", counts.running], pending: ["To review", counts.pending] }, filter.show, (show) => change({ show }));
  const refresh = poll(signal, async () => {
    /** @type {{sandboxes: Box[], found: number, most: number, counts: Record<string, number>}} */
    const reply = await api("sandboxes", { signal, query: filter }), more = reply.found - reply.sandboxes.length;
    reply.sandboxes.sort((a, b) => Number(isAsking(b)) - Number(isAsking(a)));
    rows = new Map(reply.sandboxes.map((box) => [box.id, rows.get(box.id) ?? newRow(refresh)]));
    reply.sandboxes.forEach((box) => rows.get(box.id)?.update(box));
    arrange(list, [...rows.values()].map((row) => row.element));
    for (const [name, element] of Object.entries(counts)) patch(element, reply.counts[name], () => number(reply.counts[name]));
    groups.classList.toggle("no-review", Boolean(watch.person?.tenant));
    patch(rest, [more, reply.found, filter, reply.counts.all > 0, watch.person], () => (!reply.found ? nothing(reply.counts.all) : more > 0 && h("div", "more",
      rows.size < reply.most ? h("button", { onclick: () => change({ limit: filter.limit * 4 }) }, `Show more (${number(more)})`) : `Search to find the other ${count(more, "sandbox", "sandboxes")}.`)));
  }, { failed: explainIn(rest) });
  onKeys(signal, { "/": () => search.input.focus() });
  return fill(h("div", "within page"), h("div", "heading", h("h1", "", "Sandboxes"), h("div", "tools", groups, search.element)), body);
}
