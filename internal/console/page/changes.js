// The review of what a sandbox changed.

import { api, of, successive } from "./api.js";
import { findingNotice, showDiff } from "./diff.js";
import { fill, h, onKeys } from "./dom.js";
import { count, moment, number, pathName, sentence, size } from "./format.js";
import { icon } from "./icons.js";
import { badge, empty, linkTo, load, notice, segments } from "./parts.js";
import { showPreview, typeOf } from "./preview.js";
import { reviewOf } from "./review.js";
import { newTree } from "./tree.js";

/** The chosen paths of each sandbox, which outlast a look at another tab. @type {Map<string, Set<string>>} */
const remembered = new Map();

/** @param {Diff} diff @param {Changed} file @param {Finding[]} findings @param {boolean} isKept */
function contents(diff, file, findings, isKept) {
  if (file.link && !file.remark && diff.lines?.length) diff.lines.forEach((line) => Object.assign(line, { unended: false, pieces: [["comment", "a link to "], ...(line.pieces ?? [])] }));
  if (!diff.unshown && (diff.lines.length || diff.cut)) return showDiff(diff, findings);
  const title = diff.unshown === "binary" ? "A binary file" : diff.unshown ? "Too large to show, or not kept" : file.path.endsWith("/") ? "A folder"
    : file.letter === "D" && !isKept ? "It was deleted" : "An empty file";
  return [findings.map((finding) => findingNotice(finding)), empty("file", title, file.size > 0 && size(file.size))];
}

/** @param {AbortSignal} signal @param {Box} box @param {Changed} file @param {Finding[]} findings @param {boolean} isKept */
function showFile(signal, box, file, findings, isKept) {
  const body = h("div", { class: "file-body", tabindex: 0, role: "group", "aria-label": "Contents" }), counts = h("span", "counts"), type = file.letter !== "D" && !file.link && typeOf(file.path);
  const next = successive(signal);
  /** @param {string} view */
  function show(view) {
    const until = next();
    if (view === "preview") return fill(body, showPreview(until, box.id, file.path));
    load(body, until, async () => {
      /** @type {Diff} */
      const diff = await api(of(box.id, "diff"), { signal: until, query: { path: file.path, letter: file.letter } });
      fill(counts, diff.added > 0 && h("span", "A", `+${number(diff.added)}`), diff.removed > 0 && h("span", "D", `−${number(diff.removed)}`));
      return contents(diff, file, findings, isKept);
    });
  }
  const first = type && /^image\/(?!svg)/.test(type) && !findings.length ? "preview" : "diff";
  show(first);
  return [
    h("header", "", h("h2", "", h("code", "", pathName(file.path))), file.letter !== "M" && badge(file.letter === "A" ? "good" : "bad", file.letter === "A" ? "new" : "deleted"),
      file.link && badge("", "link"), file.ignored && badge("", "ignored by git"), counts,
      type && segments("View", { diff: isKept ? "Diff" : "Source", preview: "Preview" }, first, show)),
    file.held && notice("warn", "lock", h("strong", "", "Held: "), sentence(file.held)), file.remark && !(file.remark === "it becomes executable" && findings.some((finding) => finding.kind === "executable")) && notice("", "file", sentence(file.remark)), body,
  ];
}

/** What belongs to no listed file. @param {Changes} changes @param {Set<string>} paths */
function remarks({ work, notes, findings, more, work_held: isHeld }, paths) {
  const others = (findings ?? []).filter((finding) => finding.in || !paths.has(finding.path ?? "")), most = 50;
  return h("div", "remarks",
    work && notice(isHeld ? "warn" : "", "commit", h("pre", "", work.join("\n"))), notes?.map((note) => notice("warn", "warning", sentence(note))),
    others.slice(0, most).map((finding) => findingNotice(finding, [pathName(finding.path ?? "") + (finding.line ? ":" + finding.line : ""), finding.in].filter(Boolean).join(" in "))),
    others.length > most && notice("warn", "warning", `And ${count(others.length - most, "more finding")}; `, h("code", "", "paddock diff --findings"), " lists them."),
    more > 0 && notice("warn", "warning", `${count(more, "more file is", "more files are")} not listed; `, h("code", "", "paddock diff --ignored"), " has them all."));
}

/** @param {Changed[]} files @param {Finding[]} findings */
function summary(files, findings) {
  const usual = files.filter((file) => !file.ignored), held = usual.filter((file) => file.held).length;
  return h("div", "summary", h("strong", "", count(usual.length, "file")), files.length > usual.length && h("span", "muted", `and ${number(files.length - usual.length)} ignored`),
    held > 0 && badge("warn", icon("lock"), `${number(held)} held`),
    findings.length > 0 && badge(findings.some((finding) => finding.serious) ? "bad" : "warn", icon("warning"), count(findings.length, "finding")));
}

/** @param {AbortSignal} signal @param {Box} box @param {Changes} changes @param {string | undefined} path @param {() => void} reload */
function showReview(signal, box, changes, path, reload) {
  const files = changes.files ?? [], findings = Map.groupBy((changes.findings ?? []).filter((finding) => !finding.in), (finding) => finding.path ?? "");
  /** @type {Set<Changed>} */
  const chosen = new Set(files.filter((file) => remembered.get(box.id)?.has(file.path))), actions = h("fieldset", "actions"), review = reviewOf(box, changes);
  const pane = h("section", "file", files.length ? empty("file", "Choose a file") : empty("commit", "No file has changed", "What is above is all that waits."));
  /** @type {(tone: string, label: Child, step: () => Promise<boolean>) => HTMLButtonElement} */
  const action = (tone, label, step) => h("button", { class: tone, onclick: async () => {
    actions.disabled = true;
    if (await step()) {
      remembered.delete(box.id);
      reload();
    }
    actions.disabled = false;
  } }, label);
  const undoing = changes.applied && action("", [icon("undo"), "Undo last apply"], review.undo), refreshing = h("button", { onclick: reload }, "Refresh");
  if (changes.unknown) return h("div", "card", empty("file", box.state === "running" && box.project ? "Still at work" : "No changes to show", changes.unknown));
  if (!files.length && !changes.work && !changes.notes?.length) {
    return h("div", "card", changes.applied ? empty("check", "Nothing is left to review", `The last apply was on ${moment(changes.applied)}.`, fill(actions, undoing))
      : empty("file", "No changes", changes.reviewable ? "Nothing waits for review." : ["It has written no file so far.", refreshing].map((part) => h("p", "", part))));
  }
  const some = action("primary", "", () => review.apply([...chosen])), all = action("primary", "Apply all", review.applyAll);
  const every = h("input", { type: "checkbox", "aria-label": "Choose all", onclick: () => void tree.tickAll() });
  function ticked() {
    fill(some, `Apply ${count(chosen.size, "file")}`).hidden = !chosen.size;
    all.classList.toggle("primary", !chosen.size);
    remembered.set(box.id, new Set([...chosen].map((file) => file.path)));
    every.checked = chosen.size > 0 && files.every((file) => file.held || file.ignored || chosen.has(file));
    every.indeterminate = chosen.size > 0 && !every.checked;
  }
  const next = successive(signal);
  /** @param {Changed} file */
  function open(file) {
    history.replaceState(null, "", linkTo(box.id, "changes", file.path));
    fill(pane, showFile(next(), box, file, findings.get(file.path) ?? [], changes.reviewable));
  }
  const tree = newTree(signal, files, { chosen: changes.reviewable ? chosen : undefined, findings, open, ticked });
  ticked();
  tree.start(path);
  onKeys(signal, { j: () => tree.move(1), k: () => tree.move(-1), x: tree.tick });
  fill(actions, changes.reviewable ? [undoing, action("danger-quiet", "Discard", review.discard), all, some] : [h("span", "muted", "As the sandbox reports them"), refreshing]);
  return [remarks(changes, new Set(files.map((file) => file.path))),
    h("div", "card flush panel", h("div", "toolbar", changes.reviewable && files.length > 0 && every, summary(files, changes.findings ?? []), actions), h("div", "split", files.length > 0 && h("div", "tree", tree.element), pane))];
}

/** @type {import("./sandbox.js").Tab} */
export function showChanges(signal, { sandbox: box }, [path], refresh) {
  const body = h("div", "review");
  const next = successive(signal);
  function reload() {
    const until = next();
    load(body, until, async () => showReview(until, box, await api(of(box.id, "changes"), { signal: until }), path, box.project ? refresh : reload), "Scanning the changes");
  }
  reload();
  return body;
}
