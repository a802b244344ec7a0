// Apply, undo and discard, with the questions that come before them.

import { api, of } from "./api.js";
import { h } from "./dom.js";
import { count, pathName } from "./format.js";
import { ask, confirm, toast } from "./parts.js";

/** @param {string[]} lines */
const some = (lines, most = 100) => h("ul", "some", lines.slice(0, most).map((line) => h("li", "", line)), lines.length > most && h("li", "muted", `and ${lines.length - most} more`));

/** @param {Changed[]} files */
const reasons = (files) => some(files.map((file) => `${pathName(file.path)}: ${file.held ?? file.remark ?? (file.letter === "D" ? "it would be deleted" : "it would be written")}`));

/** @typedef {{paths?: string[], confirmed?: string[], all?: boolean, held?: boolean, force?: boolean}} Chosen */

/** The steps on one list of changes. Each reports whether that may be out of date now. @param {Box} box @param {Changes} changes */
export function reviewOf(box, changes) {
  const files = changes.files ?? [], usual = files.filter((file) => !file.held && !file.ignored);

  /** @param {string} verb @param {Chosen} chosen @returns {Promise<boolean>} */
  async function send(verb, chosen) {
    /** @type {Outcome | undefined} */
    const outcome = await api(of(box.id, verb), { body: { ...chosen, revision: changes.revision } }).catch((error) => toast("bad", error.message));
    if (outcome?.unconfirmed) return askAgain(chosen, outcome.unconfirmed);
    if (outcome?.conflicts && verb === "undo") return Boolean(await ask("Nothing was undone", [h("p", "", "That would lose what you have done since."), reasons(outcome.conflicts)]));
    if (outcome?.conflicts) return settle(chosen, outcome.conflicts);
    if (outcome?.remarks) ask(outcome.done ?? "", some(outcome.remarks));
    else if (outcome) toast("good", outcome.done ?? "");
    return true;
  }

  /** @param {Chosen} chosen @param {Changed[]} unconfirmed */
  async function askAgain(chosen, unconfirmed) {
    const held = unconfirmed.filter((file) => file.held), others = unconfirmed.filter((file) => !file.held), paths = unconfirmed.map((file) => file.path);
    const body = [
      held.length > 0 && [h("p", "", "Your machine trusts or runs these, or the scan found something in them. Read them first."), reasons(held)],
      others.length > 0 && [h("p", "", "These are in the way of what you chose, or go with it."), reasons(others)],
    ];
    return (await confirm(held.length ? `Apply ${count(held.length, "held file")}?` : `Apply ${count(others.length, "more change")}?`, body, "Apply them too", "danger"))
      && send("apply", { ...chosen, paths: [...(chosen.paths ?? []), ...paths], confirmed: [...(chosen.confirmed ?? []), ...held.map((file) => file.path)] });
  }

  /** @param {Chosen} chosen @param {Changed[]} conflicts */
  async function settle(chosen, conflicts) {
    const barred = new Set(conflicts.map((file) => file.path)), others = (chosen.paths ?? usual.map((file) => file.path)).filter((path) => !barred.has(path.replace(/\/$/, "")));
    const way = await ask("Nothing was applied", [h("p", "", "The project has changed too. If you take the sandbox's side, undo brings yours back."), reasons(conflicts)], {
      ...(others.length > 0 && { others: [`Apply the other ${others.length}`, ""] }), force: ["Take the sandbox's side", "danger"],
    });
    return way !== "" && send("apply", way === "force" ? { ...chosen, force: true } : { paths: others, confirmed: chosen.confirmed });
  }

  async function applyAll() {
    const held = files.filter((file) => file.held && !file.ignored), also = h("input", { type: "checkbox" });
    const what = [usual.length > 0 && count(usual.length, "file"), changes.more > 0 && "those that are not listed", changes.work && !changes.work_held && "the changes in git"].filter(Boolean);
    const body = [
      h("p", "", what.length > 0 ? [`This brings ${what.join(" and ")} into `, h("strong", "", box.project), ". Undo takes that back."] : "All that is left is held or ignored.",
        files.some((file) => file.ignored) && " Files that git ignores stay here, unless you choose them."), changes.work && some(changes.work),
      (held.length > 0 || changes.work_held) && [h("label", "check", also, "Also take what is held"), reasons(held)],
    ];
    return (await confirm("Apply all changes?", body, "Apply")) && send("apply", { all: true, held: also.checked });
  }

  return {
    applyAll, apply: (/** @type {Changed[]} */ chosen) => send("apply", { paths: chosen.map((file) => file.path) }), undo: () => send("undo", {}),
    discard: async () => (await confirm(`Discard the changes of ${box.name}?`, h("p", "", "All that you have not applied is deleted. That cannot be undone."), "Discard", "danger")) && send("discard", {}),
  };
}
