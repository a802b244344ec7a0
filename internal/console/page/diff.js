// One file's diff, with the scanner's findings on their lines.

import { countInvisible, h, spelled } from "./dom.js";
import { count, sentence } from "./format.js";
import { notice } from "./parts.js";

const context = 3;

/** @param {Finding} finding @param {string} [place] */
export const findingNotice = (finding, place) => notice(finding.serious ? "bad" : "warn", "warning",
  h("strong", "", finding.serious ? "Serious" : "Notice", place && [" at ", h("code", "", place)], ": "), sentence(finding.detail));

/** @param {Line} line */
const textOf = (line) => (line.pieces ?? []).map(([, text]) => text).join("");

/** Finds what differs within each removed line and the one added in its place. @param {Line[]} lines */
function edits(lines) {
  /** @type {Map<Line, [from: number, to: number]>} */
  const found = new Map();
  for (let start = 0, end; start < lines.length; start = Math.max(end, start + 1)) {
    let middle = start;
    while (lines[middle]?.sign === "-") middle++;
    for (end = middle; lines[end]?.sign === "+";) end++;
    for (let i = 0; end - middle === middle - start && i < middle - start; i++) {
      const old = textOf(lines[start + i]), now = textOf(lines[middle + i]), shorter = Math.min(old.length, now.length);
      let head = 0, tail = 0;
      while (head < shorter && old[head] === now[head]) head++;
      while (tail < shorter - head && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
      // Whole words, and whole characters.
      while (head > 0 && /[\w\ud800-\udbff]/.test(old[head - 1])) head--;
      while (tail > 0 && /[\w\udc00-\udfff]/.test(old[old.length - tail])) tail--;
      if (head + tail > shorter / 3) found.set(lines[start + i], [head, old.length - tail]).set(lines[middle + i], [head, now.length - tail]);
    }
  }
  return found;
}

/** @param {Line} line @param {[number, number]} [edit] */
function code(line, [from, to] = [0, 0]) {
  let at = 0;
  return (line.pieces ?? []).map(([kind, text]) => {
    const start = Math.max(0, from - at), end = Math.max(0, to - at), inner = text.slice(start, end);
    const parts = inner ? [text.slice(0, start), h("mark", "", inner), text.slice(end)] : text;
    at += text.length;
    return kind ? h("span", "syntax-" + kind, parts) : parts;
  });
}

/** Drops line ends that all lines share, and spares the page a flood of marks. @param {Line[]} lines */
function tidy(lines) {
  const mostMarks = 20_000, isCRLF = lines.every((line) => line.sign === "~" || line.unended || textOf(line).endsWith("\r"));
  for (const last of isCRLF ? lines.map((line) => !line.unended && line.pieces?.at(-1)) : []) if (last) last[1] = last[1].replace(/\r$/, "");
  if (lines.reduce((sum, line) => sum + countInvisible(textOf(line)), 0) > mostMarks) lines.forEach((line) => line.pieces?.forEach((piece) => (piece[1] = spelled(piece[1]))));
}

/** @param {Diff} diff @param {Finding[]} findings Those with a line that is not shown come first. */
export function showDiff({ lines, cut, added, removed }, findings) {
  tidy(lines);
  const edited = edits(lines), onLine = Map.groupBy(findings, (finding) => finding.line), numbers = new Set(lines.map((line) => line.new));
  /** @param {Line} line */
  function row(line) {
    if (line.sign === "~") return h("div", "gap", count(line.skipped ?? 0, "unchanged line"));
    const found = (line.new && onLine.get(line.new)) || [];
    return h("div", { class: `line ${{ "+": "added", "-": "removed", " ": "" }[line.sign]} ${found.length ? "found" : ""}`, "data-line": line.new },
      h("span", { class: "number", "data-number": line.old }), h("span", { class: "number", "data-number": line.new }), h("span", { class: "sign", "data-number": line.sign }),
      h("code", "", code(line, edited.get(line)), line.unended && line.sign !== " " && h("span", "unseen usual", "no newline")), found.map((finding) => findingNotice(finding)));
  }
  const isNear = lines.map(() => added + removed === 0);
  lines.forEach((line, i) => {
    if (line.sign !== " " || onLine.has(line.new)) isNear.fill(true, Math.max(0, i - context), i + context + 1);
  });
  // In blocks, which the browser lays out only as they come into view.
  const blocks = [], mostInBlock = 200;
  for (let start = 0, end; start < lines.length; start = end) {
    for (end = start + 1; end < lines.length && isNear[end] === isNear[start] && (!isNear[end] || end - start < mostInBlock);) end++;
    const run = lines.slice(start, end), block = () => h("div", run.length === mostInBlock ? "block" : "", run.map(row));
    blocks.push(isNear[start] || run.length <= context ? block()
      : h("button", { class: "gap", onclick: (event) => event.currentTarget.replaceWith(block()) }, "Show " + count(run.length, "unchanged line")));
  }
  return [
    cut && notice("bad", "warning", h("strong", "", "This diff is too long to show whole. "), "Its end is left out; ", h("code", "", "paddock diff"), " has all of it."),
    findings.filter((finding) => !finding.line || !numbers.has(finding.line)).map((finding) => findingNotice(finding, finding.line ? "line " + finding.line : undefined)),
    h("div", "diff" + (removed || lines.some((line) => line.old) ? "" : " one-sided"), blocks),
  ];
}
