// Apply, undo and discard, with the questions that come before them.

import { api, of } from "./api.js";
import { h } from "./dom.js";
import { count, pathName } from "./format.js";
import { confirm, toast } from "./parts.js";

/** @param {string[]} lines */
const some = (lines, most = 100) => h("ul", "some", lines.slice(0, most).map((line) => h("li", "", line)), lines.length > most && h("li", "muted", `and ${lines.length - most} more`));

/** @param {Changed[]} held */
const heldList = (held) => some(held.map((file) => `${pathName(file.path)}: ${file.held}`));

/** Reports whether anything may have changed. @param {Box} box @param {string} verb @param {object} body @returns {Promise<boolean>} */
async function send(box, verb, body) {
  /** @type {Outcome | undefined} */
  const outcome = await api(of(box.id, verb), { body }).catch((error) => toast("bad", error.message));
  if (outcome?.conflicts && verb === "undo") {
    return confirm("Nothing was undone", [h("p", "", "That would lose what you have done since."), some(outcome.conflicts)]);
  }
  if (outcome?.conflicts) {
    const ways = h("p", "", "Choose other files, or take the sandbox's side. Undo brings yours back.");
    return (await confirm("Nothing was applied", [h("p", "", "The project has changed too."), some(outcome.conflicts), ways], "Take the sandbox's side", "danger")) && send(box, verb, { ...body, force: true });
  }
  if (outcome?.remarks) confirm(outcome.done ?? "", some(outcome.remarks));
  else if (outcome) toast("good", outcome.done ?? "");
  return true;
}

/** @param {Box} box @param {Changed[]} files */
export async function applyChosen(box, files) {
  const held = files.filter((file) => file.held), why = h("p", "", "Your machine trusts or runs these, or the scan found something in them. Read them first.");
  return (!held.length || (await confirm(`Apply ${count(held.length, "held file")}?`, [why, heldList(held)], "Apply them too", "danger")))
    && send(box, "apply", { paths: files.map((file) => file.path), held: held.length > 0 });
}

/** @param {Box} box @param {Changes} changes */
export async function applyAll(box, changes) {
  const files = changes.files ?? [], held = files.filter((file) => file.held && !file.ignored), isHeld = held.length > 0 || changes.work_held;
  const also = h("input", { type: "checkbox" }), usual = files.filter((file) => !file.held && !file.ignored).length;
  const body = [
    h("p", "", `This brings ${count(usual, "file")}${changes.more ? ", those that are not listed" : ""}${changes.work && !changes.work_held ? " and the commits" : ""} into `,
      h("strong", "", box.project), ". Undo takes that back.", files.some((file) => file.ignored) && " Files that git ignores stay here, unless you choose them."),
    isHeld && [h("label", "check", also, "Also take what is held"), heldList(held), changes.work_held && some(["git's commits, branches and index"])],
  ];
  return (await confirm("Apply all changes?", body, "Apply")) && send(box, "apply", { all: true, held: also.checked });
}

/** @param {Box} box */
export const undo = (box) => send(box, "undo", {});

/** @param {Box} box */
export async function discard(box) {
  return (await confirm(`Discard the changes of ${box.name}?`, h("p", "", "All that you have not applied is deleted. That cannot be undone."), "Discard", "danger")) && send(box, "discard", {});
}
