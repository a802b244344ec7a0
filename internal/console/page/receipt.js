// The receipt, in plain words.

import { api, of, request } from "./api.js";
import { h } from "./dom.js";
import { clock, count, moment, sentence } from "./format.js";
import { icon } from "./icons.js";
import { card, empty, facts, gradeBadge, linkTo, load, prose, toast } from "./parts.js";

/** For each control: its name, and what it bounds. @type {Record<string, [string, string]>} */
const controls = {
  files: ["Files", "Reading and writing"], network: ["Network", "Reaching hosts"], syscalls: ["System calls", "Asking things of the kernel"],
  privileges: ["Privileges", "Gaining rights, or reaching other processes"], commands: ["Commands", "Starting programs that a rule names"],
  memory: ["Memory", "Memory in use"], cpus: ["Processors", "Processors in use at once"], cpu_time: ["CPU time", "Computing time in all"],
  pids: ["Processes", "Processes and threads at once"], disk: ["Disk", "Space on disk"], disk_io: ["Disk traffic", "Bytes read and written in a second"],
  timeout: ["Time", "The longest run"],
};

/** @param {string} name */
export const controlName = (name) => controls[name]?.[0] ?? name;

/** @type {Record<string, string>} */
const grades = {
  enforced: "Nothing inside can get past these.", watched: "Paddock looks many times a second, and then pauses or ends it. It can overshoot for a moment.",
  advisory: "These stop mistakes, and not a program that sets out to evade them.", absent: "Nothing bounds these.",
};

/** @type {Record<string, [tone: string, icon: import("./icons.js").Icon, title: string]>} */
const verdicts = {
  "intact and complete": ["good", "shield", "Verified: intact and complete"], "intact, but incomplete": ["warn", "warning", "Verified, but not the whole story"],
  TAMPERED: ["bad", "warning", "Does not verify: it was tampered with"], unproven: ["warn", "warning", "Unproven: nothing vouches for this record"],
};

/** @param {Control[]} found @param {string} policy */
function boundaries(found, policy) {
  const settings = new Map(policy.split("\n").map((line) => [line.split(" = ")[0], line.split(" = ")[1]]));
  return Object.entries(grades).map(([grade, meaning]) => {
    const held = found.filter((control) => control.grade === grade);
    return held.length > 0 && h("div", "grade", h("p", "", gradeBadge(grade), h("span", "muted", meaning)), grade === "absent"
      ? h("p", "absent", held.map((control) => controlName(control.name)).join(", "))
      : held.map(({ name, evidence }) => h("details", "", h("summary", "", icon("chevron"), h("strong", "", controlName(name)),
        h("span", "", controls[name]?.[1], settings.has("limits." + name) && [": ", h("code", "", settings.get("limits." + name))])),
      h("p", "muted", "Evidence: ", evidence ?? "none"))));
  });
}

/** @param {Account} account @param {string} id */
function happened(account, id) {
  /** @type {(tone: string, time: string, ...text: Child[]) => Child} */
  const item = (tone, time, ...text) => h("li", tone, h("time", "muted", clock(time)), h("span", "", text));
  const answers = { once: "Yes, once", sandbox: "Yes, for this sandbox", always: "Yes, always", no: "No" }, reviews = { apply: "Applied", undo: "Took back", discard: "Discarded" };
  const items = [
    ...(account.flags ?? []).map((e) => item("bad", e.time, h("strong", "", `Flagged ${e.name}: `), e.reason)),
    ...(account.limits ?? []).map((e) => item("bad", e.time, sentence(e.reason ?? ""))),
    ...(account.approvals ?? []).map((e) => item("", e.time, h("strong", "", e.by ? answers[/** @type {Choice} */ (e.answer)] : "No answer"), " to ", h("code", "", e.scope), e.by && `, by ${e.by}`, e.note && `: ${e.note}`)),
    ...(account.reviews ?? []).map((e) => item("", e.time, h("strong", "", reviews[/** @type {"apply"} */ (e.kind)]), ` ${count(e.count ?? 0, "path")}`, e.by && `, by ${e.by}`)),
  ];
  /** @type {(value: number, label: string, href: string) => Child} */
  const total = (value, label, href) => h("a", { href }, h("strong", "", value.toLocaleString("en")), h("span", "muted", label));
  return [
    h("div", "totals", total(account.record.lines, account.lost ? `events, ${account.lost} lost` : "events", linkTo(id, "timeline")),
      total(account.refusals, "steps refused", linkTo(id, "timeline", "refused")), total(account.approved, "requests allowed", linkTo(id, "timeline", "approvals")),
      total(account.declined, "requests not allowed", linkTo(id, "timeline", "approvals")), account.workspace !== "direct" && total(account.changes, "changed paths", linkTo(id, "changes"))),
    items.length > 0 && h("ul", "happened", items),
  ];
}

/** @param {string} id @param {string} name */
function download(id, name) {
  async function save() {
    const href = URL.createObjectURL(await (await request(of(id, "evidence/" + name))).blob());
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
  return h("button", { onclick: () => save().catch((error) => toast("bad", error.message)) }, icon("download"), name);
}

/** @param {Receipt} receipt @param {Detail} detail */
function describe({ conclusion, account }, { sandbox: box, start, controls: readBack }) {
  if (!conclusion) {
    return h("div", "main", h("div", "card", empty("shield", "No receipt yet", "It is signed when the sandbox ends.")),
      readBack?.controls && card("What holds now", boundaries(readBack.controls, start?.policy ?? "")));
  }
  const [tone, name, title] = verdicts[conclusion.verdict];
  const verdict = h("section", "verdict " + tone, h("div", "emblem", icon(name)), h("div", "", h("h2", "", title), conclusion.facts.map((fact) => h("p", "", prose(sentence(fact)))),
    account && tone === "bad" && h("p", "", "What follows is what was signed. The timeline and the changes cannot be trusted.")));
  return [verdict, account && [
    h("div", "main", card("What happened", happened(account, box.id)), card("What held", boundaries(account.controls ?? [], account.policy ?? ""))),
    h("div", "aside", card("Signed for", facts([
      ["Run by", account.user], ["Isolation", account.isolation], ["Started", moment(box.started)], ["Ended", box.ended && moment(box.ended)],
      ["Base commit", account.base_commit && h("code", "", account.base_commit.slice(0, 12))], ["Policy", h("code", "", "sha256:" + account.policy_sha256.slice(0, 12))],
    ]), h("details", "", h("summary", "", icon("chevron"), "The whole policy"), h("pre", "", account.policy))),
    card("For an auditor", h("p", "muted", prose("With these in a folder, `paddock verify FOLDER --key KEY` checks it anywhere. Hand the key over by another way.")),
      h("div", "downloads", ["receipt.json", "record.jsonl", "key.pem"].map((file) => download(box.id, file))))),
  ]];
}

/** @type {import("./sandbox.js").Tab} */
export function showReceipt(signal, detail) {
  const body = h("div", "columns");
  load(body, signal, async () => describe(await api(of(detail.sandbox.id, "receipt"), { signal }), detail), "Checking the signature and each line");
  return body;
}
