// What a sandbox did: its events, its process tree and its hosts, under one search.

import { newActivity } from "./activity.js";
import { poll, successive } from "./api.js";
import { fill, h, onKeys, patch } from "./dom.js";
import { clock, count, number, sentence } from "./format.js";
import { icon } from "./icons.js";
import { empty, explainIn, linkTo, load, loading, notice, searchField, segments } from "./parts.js";
import { Events, textOf } from "./record.js";
import { Rows } from "./rows.js";
import { describeEvent, eventRow, hostRow, processRow } from "./timeline-rows.js";

/** @type {Record<string, [string, string[]]>} */
const groups = {
  commands: ["Commands", ["exec", "nested"]], network: ["Network", ["lookup", "connect", "request", "close"]], approvals: ["Approvals", ["ask", "answer"]],
  files: ["Files", ["file", "change", "apply", "undo", "discard", "withheld"]], flags: ["Flags and limits", ["flag", "limit", "loss", "recovery", "damaged"]],
};

/** @typedef {{words: string[], group: string, onlyRefused: boolean}} Filter */

/** Gives nothing if all passes. @param {Filter} filter */
function judge({ words, group, onlyRefused }) {
  const kinds = groups[group]?.[1];
  if (!kinds && !onlyRefused && !words.length) return undefined;
  return (/** @type {Row} */ row) => (!kinds || kinds.includes(row.kind)) && (!onlyRefused || row.verdict === "deny") && words.every((word) => textOf(row).includes(word));
}

/** @param {Events} events */
function alerts({ alerts: all, leftOut }) {
  const most = 3, titles = { flag: "Flagged ", limit: "Limit: ", loss: "Lost ", recovery: "Crashed" };
  return [
    all.slice(0, most).map((row) => notice(["loss", "recovery"].includes(row.kind) ? "warn" : "bad", row.kind === "flag" ? "flag" : "warning",
      h("strong", "", titles[/** @type {"flag"} */ (row.kind)], row.what, row.why && ": "), row.why && sentence(row.why), h("time", "muted", " " + clock(row.t)))),
    all.length > most && notice("warn", "flag", `And ${number(all.length - most)} more, under “Flags and limits”.`),
    leftOut > 0 && notice("warn", "warning", `This record is too long for a page: ${count(leftOut, "later event")} are left out here, the routine ones first. `, h("code", "", "paddock log"), " has them all."),
  ];
}

/** @type {import("./sandbox.js").Tab} */
export function showTimeline(signal, { sandbox: box }, [preset]) {
  const events = new Events(box.id), banners = h("div", "alerts"), status = h("span", "muted status"), place = h("div", "place", loading()), side = h("aside", "event-detail");
  /** @type {Filter} */
  const filter = { words: [], group: Object.hasOwn(groups, preset) ? preset : "", onlyRefused: preset === "refused" };
  let view = ["processes", "hosts"].includes(preset) ? preset : "events", isLoading = true, follows = box.state === "running";

  const next = successive(signal);
  /** @param {Row} [row] */
  function describe(row) {
    const body = h("div"), until = next();
    fill(side, row && [h("header", "", h("h2", "card-title", "Event"), h("button", { class: "quiet", "aria-label": "Close", onclick: () => describe() }, icon("cross"))), body]);
    if (row) load(body, until, () => describeEvent(box.id, row, until));
  }
  /** @param {import("./record.js").Process} process @param {boolean} isFolded */
  function fold(process, isFolded) {
    process.isFolded = isFolded;
    update();
    return true;
  }
  const lists = {
    events: new Rows(signal, { label: "Events", height: 30, draw: eventRow, choose: describe }),
    processes: new Rows(signal, {
      label: "Processes", height: 30, draw: (/** @type {import("./record.js").Process} */ process) => processRow(process, () => fold(process, !process.isFolded)),
      choose: (process) => describe(process.row), key: (key, process) => ["ArrowLeft", "ArrowRight"].includes(key) && fold(process, key === "ArrowLeft"),
    }),
    hosts: new Rows(signal, { label: "Hosts", height: 52, draw: hostRow, choose: (host) => describe(host.refusal ?? host.last) }),
  };
  const current = () => lists[/** @type {keyof typeof lists} */ (view)];
  const activity = newActivity((row) => lists.events.reveal(lists.events.items.indexOf(row), true));

  function update() {
    const admits = judge({ ...filter, group: view === "events" ? filter.group : "" });
    const totals = { events: [events.rows.length, "event"], processes: [events.processes.length, "command"], hosts: [events.hosts.size, "host"] };
    if (view === "events") {
      lists.events.show(admits ? events.rows.filter(admits) : events.rows.slice());
      activity.draw(events.rows, lists.events.items);
    } else if (view === "processes") {
      lists.processes.show(events.tree(admits), true);
    } else {
      lists.hosts.show([...events.hosts.values()].filter((host) => (!filter.onlyRefused || host.refused) && filter.words.every((word) => `${host.name}:${[...host.ports].join(" :")}`.includes(word)))
        .sort((a, b) => Math.sign(b.refused) - Math.sign(a.refused) || b.reached + b.refused - a.reached - a.refused), true);
    }
    const shown = current().items.length, [total, noun] = /** @type {[number, string]} */ (totals[/** @type {keyof typeof lists} */ (view)]);
    activity.element.hidden = kinds.hidden = view !== "events";
    fill(status, admits && `${number(shown)} of `, count(total, noun), isLoading && ", loading…");
    patch(banners, [events.alerts.length, events.leftOut], () => alerts(events));
    patch(place, [view, shown > 0, total > 0], () => (shown ? current().element : total ? empty("search", "Nothing matches", "Try fewer words, or another filter.")
      : view === "hosts" ? empty("globe", "No host was asked for", "Each that it looks up, reaches or is refused appears here.") : empty("terminal", "No command has run")));
  }
  /** @param {Partial<Filter>} part */
  function narrow(part) {
    Object.assign(filter, part);
    current().element.scrollTop = 0;
    update();
  }

  const search = searchField("Search", (text) => narrow({ words: text.toLowerCase().split(/\s+/).filter(Boolean) }));
  const kinds = h("select", { "aria-label": "Kind of event", onchange: (event) => narrow({ group: event.target.value }) },
    h("option", { value: "all" }, "All kinds"), Object.entries(groups).map(([value, [label]]) => h("option", { value, selected: value === filter.group }, label)));
  const refused = h("label", "check", h("input", { type: "checkbox", checked: filter.onlyRefused, onchange: (event) => narrow({ onlyRefused: event.target.checked }) }), "Refused");
  const views = segments("View", { events: "Events", processes: "Processes", hosts: "Hosts" }, view, (chosen) => {
    history.replaceState(null, "", linkTo(box.id, "timeline", (view = chosen)));
    describe();
    update();
  });
  poll(signal, async () => {
    for (let more = true; more;) {
      const before = events.rows.length + events.leftOut, wasLoading = isLoading;
      more = await events.advance(signal);
      isLoading &&= more;
      if (before === events.rows.length + events.leftOut && !wasLoading) continue;
      // A live timeline keeps to its end, until the person scrolls away.
      if (before > 0 && !wasLoading) follows = lists.events.isAtEnd;
      update();
      if (follows && view === "events" && !side.firstChild) lists.events.reveal(lists.events.items.length - 1);
    }
  }, { failed: (error) => explainIn(events.rows.length ? banners : place)(error) });
  onKeys(signal, { "/": () => search.input.focus(), j: () => current().move(1), k: () => current().move(-1), Escape: () => describe() });
  return [banners, h("div", "card flush panel", h("div", "toolbar", views, search.element, kinds, refused, status), activity.element, h("div", "split", place, side))];
}
