// A sandbox's record as the page holds it: its events, and the processes and hosts that they tell of.

import { api, of } from "./api.js";

/** @typedef {{row: Row, parent?: Process, depth: number, children: Process[], below: number, isFolded?: boolean}} Process */
/** @typedef {{name: string, ports: Set<number>, reached: number, refused: number, failed: number, requests: number, sent: number, received: number, last: Row, refusal?: Row}} Host */

// Past the first two, only refusals, answers, flags and the like are taken in. Browsers scroll about 17 million pixels.
const mostRoutine = 400_000, mostCharacters = 64 << 20, mostRows = 550_000;

/** @param {Row} row */
export const textOf = (row) => (row.text ??= `${row.kind} ${row.verdict === "deny" ? "refused " : ""}${row.pid ?? ""} ${row.what} ${row.why ?? ""}`.toLowerCase());

export class Events {
  /** @type {Row[]} */ rows = [];
  /** @type {Row[]} */ alerts = [];
  /** @type {Process[]} */ roots = [];
  /** In the order of their start. @type {Process[]} */ processes = [];
  /** @type {Map<string, Host>} */ hosts = new Map();
  leftOut = 0;
  /** @type {Map<number, Process>} */ #byPID = new Map();
  #next = 0;
  #characters = 0;

  /** @param {string} id */
  constructor(id) {
    this.id = id;
  }

  /** Takes in the next stretch, and reports whether there is more already. @param {AbortSignal} signal */
  async advance(signal) {
    const isFull = this.rows.length >= mostRoutine || this.#characters > mostCharacters;
    /** @type {Stretch} */
    const stretch = await api(of(this.id, "events"), { signal, query: { from: this.#next, ...(isFull && { notable: 1 }) } });
    this.#next = stretch.next;
    this.leftOut += stretch.skipped;
    for (const row of stretch.rows) this.#add(row);
    return stretch.more;
  }

  /** @param {Row} row */
  #add(row) {
    if (["flag", "limit", "loss", "recovery", "damaged"].includes(row.kind)) this.alerts.push(row);
    if (this.rows.length >= mostRows) return void this.leftOut++;
    this.rows.push(row);
    this.#characters += row.what.length;
    if (row.kind === "exec") this.#addProcess(row);
    if (row.host && ["lookup", "connect", "request", "close"].includes(row.kind)) this.#addHost(row, row.host);
  }

  /** @param {Row} row */
  #addProcess(row) {
    const parent = this.#byPID.get(row.parent ?? 0), process = { row, parent, depth: parent ? parent.depth + 1 : 0, children: [], below: 0 };
    (parent?.children ?? this.roots).push(process);
    this.processes.push(process);
    this.#byPID.set(row.pid ?? -1, process);
  }

  /** @param {Row} row @param {string} name */
  #addHost(row, name) {
    const host = this.hosts.get(name) ?? { name, ports: new Set(), reached: 0, refused: 0, failed: 0, requests: 0, sent: 0, received: 0, last: row };
    this.hosts.set(name, host);
    if (row.port) host.ports.add(row.port);
    if (row.verdict === "deny" || row.verdict === "fail") {
      host[row.verdict === "deny" ? "refused" : "failed"]++;
      host.refusal = row;
    } else if (row.kind === "connect") host.reached++;
    else if (row.kind === "request") host.requests++;
    Object.assign(host, { sent: host.sent + (row.sent ?? 0), received: host.received + (row.received ?? 0), last: row });
  }

  /** Lists the tree from the top: the processes that a filter admits, and their ancestors. @param {((row: Row) => boolean) | undefined} admits */
  tree(admits) {
    const kept = new Set();
    for (const process of this.processes) process.below = 0;
    // Children start after their parents, so one pass from the end reaches every ancestor.
    for (const process of this.processes.toReversed()) {
      if (process.parent) process.parent.below += process.below + 1;
      if (admits && (kept.has(process) || admits(process.row))) kept.add(process).add(process.parent);
    }
    const listed = [], stack = this.roots.toReversed();
    for (let process; (process = stack.pop());) {
      if (admits && !kept.has(process)) continue;
      listed.push(process);
      if (!process.isFolded) for (let i = process.children.length; i--;) stack.push(process.children[i]);
    }
    return listed;
  }
}
