// The changed files as a tree, with a box to tick on each.

import { h, styled } from "./dom.js";
import { pathName } from "./format.js";
import { icon } from "./icons.js";
import { Rows } from "./rows.js";

/** @typedef {{name: string, path: string, depth: number, files: Changed[], children?: Map<string, Entry>, isFolded?: boolean}} Entry A folder has children. */

const byName = new Intl.Collator("en", { numeric: true }).compare;

/** @param {Changed[]} files */
function plant(files) {
  /** @type {Entry} */
  const root = { name: "", path: "", depth: -1, files: [], children: new Map() };
  for (const file of files) {
    const parts = file.path.replace(/^\//, "").split(/\/(?=.)/s);
    parts.reduce((folder, name, i) => {
      // A file and the folder that takes its place have one name.
      const isLeaf = i === parts.length - 1, key = isLeaf ? name + "/" + file.letter : name;
      /** @type {Entry} */
      const entry = folder.children?.get(key) ?? { name, path: `${folder.path}${name}/`, depth: 0, files: [], children: isLeaf ? undefined : new Map() };
      folder.children?.set(key, entry);
      entry.files.push(file);
      return entry;
    }, root);
  }
  return root;
}

/** Lists what is unfolded. Folders with only a folder in them share a row. @param {Entry} folder @param {Entry[]} listed */
function list(folder, listed = []) {
  const entries = [...(folder.children?.values() ?? [])].sort((a, b) => Number(!a.children) - Number(!b.children) || byName(a.name, b.name));
  for (const entry of entries) {
    for (let only; entry.children?.size === 1 && (only = [...entry.children.values()][0]).children;) Object.assign(entry, { name: `${entry.name}/${only.name}`, path: only.path, children: only.children });
    entry.depth = folder.depth + 1;
    entry.isFolded ??= entry.files.every((file) => file.ignored);
    listed.push(entry);
    if (entry.children && !entry.isFolded) list(entry, listed);
  }
  return listed;
}

/**
 * @param {AbortSignal} signal @param {Changed[]} files
 * @param {{chosen?: Set<Changed>, findings: Map<string, Finding[]>, open: (file: Changed) => void, ticked: () => void}} view Without chosen there are no boxes.
 */
export function newTree(signal, files, { chosen, findings, open, ticked }) {
  const root = plant(files);
  /** A folder's box passes over what needs a yes of its own, unless it has nothing else. @param {Entry} entry */
  const covered = (entry) => [entry.files.filter((file) => !file.held && !file.ignored), entry.files.filter((file) => !file.held), entry.files].find((some) => some.length) ?? [];
  /** @param {Entry} entry */
  function tick(entry) {
    const isOn = covered(entry).every((file) => chosen?.has(file));
    for (const file of isOn ? entry.files : covered(entry)) chosen?.[isOn ? "delete" : "add"](file);
    rows.show(rows.items, true);
    rows.element.focus({ preventScroll: true });
    ticked();
    return true;
  }
  /** @param {Entry} entry @param {boolean} isFolded */
  function fold(entry, isFolded) {
    entry.isFolded = isFolded;
    rows.show(list(root), true);
    return true;
  }
  /** @param {Entry} entry */
  function draw(entry) {
    const file = entry.children ? undefined : entry.files[0], name = pathName(entry.name), shown = entry.isFolded || file ? entry.files : [];
    const found = shown.flatMap((each) => findings.get(each.path) ?? []), isHeld = shown.some((each) => each.held), isOn = covered(entry).every((each) => chosen?.has(each));
    const box = chosen && h("input", { type: "checkbox", tabindex: -1, checked: isOn, "aria-label": "Choose " + pathName((file ?? entry).path),
      onclick: (event) => { event.stopPropagation(); tick(entry); } });
    if (box) box.indeterminate = !isOn && entry.files.some((each) => chosen.has(each));
    return h("div", { class: "row entry" + (entry.files.every((each) => each.ignored) ? " ignored" : ""), title: name, onclick: () => file || fold(entry, !entry.isFolded) },
      box, styled(h("span", "indent"), { "--depth": Math.min(entry.depth, 10) }),
      file ? h("span", "letter " + file.letter, file.letter) : h("span", entry.isFolded ? "twist" : "twist open", icon("chevron")), h("span", "label", name),
      (isHeld || found.length > 0) && h("span", { class: "mark " + (found.some((each) => each.serious) ? "bad" : "warn"), role: "img", "aria-label": isHeld ? "held" : "has findings" }, icon(isHeld ? "lock" : "warning")),
      !file && entry.isFolded && h("span", "count", String(entry.files.length)));
  }
  const rows = new Rows(signal, {
    label: "Changed files", height: 30, draw, choose: (entry) => entry.children || open(entry.files[0]),
    key: (key, entry) => (key === " " ? tick(entry) : ["ArrowLeft", "ArrowRight"].includes(key) && fold(entry, key === "ArrowLeft")),
  });
  rows.show(list(root));
  return {
    element: rows.element, tickAll: () => tick(root),
    /** It passes over folders, so that the file in view is the one that tick takes. @param {number} step */
    move(step) {
      let index = rows.items.indexOf(/** @type {Entry} */ (rows.chosen)) + step;
      while (rows.items[index]?.children) index += step;
      if (!rows.items[index]) return;
      rows.reveal(index);
      rows.choose(rows.items[index]);
    },
    tick: () => chosen && rows.chosen && !rows.chosen.children && tick(rows.chosen),
    /** Opens a path, or else the first file. @param {string} [path] */
    start(path) {
      const leaves = rows.items.filter((entry) => !entry.children), entry = leaves.find((each) => each.files[0].path === path) ?? leaves[0];
      rows.choose(entry);
      requestAnimationFrame(() => rows.reveal(Math.max(0, rows.items.indexOf(entry))));
    },
  };
}
