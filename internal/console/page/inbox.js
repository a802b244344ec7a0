// The requests that wait, and their answers.

import { api, of, successive } from "./api.js";
import { fill, h, onKeys, patch, styled } from "./dom.js";
import { clock, duration, sentence, words } from "./format.js";
import { icon } from "./icons.js";
import { closeDialogs, confirm, empty, facts, linkTo, loading, notice, prose, toast } from "./parts.js";
import { now, watch, wish } from "./watch.js";

// A request that has only just come into view takes no yes: the key or the click was meant for something else.
const readingTime = 700;

/** @param {Waiting} request */
const timeLeft = (request) => duration(Date.parse(request.deadline) - now());

/** @param {Waiting} request */
const kindIcon = (request) => icon(request.kind === "command" ? "terminal" : "globe");

function notificationButton() {
  const place = h("div", "muted notifying");
  function show() {
    if (Notification.permission === "default") fill(place, h("button", { onclick: () => Notification.requestPermission().then(show) }, icon("bell"), "Notify me"));
    else fill(place, icon("bell"), Notification.permission === "granted" ? "Notifications are on" : "Notifications are blocked");
  }
  if ("Notification" in window) show();
  return place;
}

/** @param {Waiting} request @param {AbortSignal} signal */
function justBefore(request, signal) {
  const place = h("div");
  api(of(request.box, "events"), { signal, query: { latest: 1 } }).then((/** @type {Stretch} */ { rows }) => {
    const before = rows.filter((row) => row.t <= Date.parse(request.asked) && ["exec", "connect", "request"].includes(row.kind)).slice(-6);
    fill(place, before.length > 0 && [
      h("h3", "", "Just before", h("a", { href: linkTo(request.box, "timeline") }, "Whole timeline")),
      h("ul", "before", before.map((row) => h("li", row.verdict === "deny" ? "refused" : "", h("time", "muted", clock(row.t)),
        icon(row.kind === "exec" ? "terminal" : "globe"), h("code", "", row.what.slice(0, 400)), row.verdict === "deny" && h("span", "", "refused")))),
    ]);
  }, () => {});
  return place;
}

/** @param {Waiting} request */
function context(request) {
  const chain = [...request.parents].reverse().map((parent, i) => styled(h("li", "", h("code", { tabindex: 0 }, words(parent))), { "--depth": Math.min(i, 6) }));
  return facts([
    ["Why it asks", request.reason !== "a rule asks about it" && sentence(request.reason)], ["Rule", h("code", "", request.rule)],
    ["Asked by", request.kind !== "command" && request.command.length > 0 && h("code", "", words(request.command))],
    ["Program", request.program && h("code", "", request.program)], ["Folder", request.folder && h("code", "", request.folder)],
    ["Started by", chain.length > 0 && h("ol", "chain", chain)], ["Project", request.project],
  ]);
}

/** @param {Waiting} request @param {AbortSignal} signal @param {() => void} answered */
function newRequest(request, signal, answered) {
  const mayApprove = Boolean(watch.person?.approves), scope = request.scope.replace(/^\S+ /, "");
  const note = h("input", { type: "text", maxlength: 500, placeholder: "Why not? The agent reads it", "aria-label": "Note for the agent" });
  let isSending = false, reading = 0;
  /** @param {Choice} choice */
  async function answer(choice) {
    if (signal.aborted || isSending || buttons[choice]?.disabled !== false) return;
    const always = h("p", "", "Sandboxes of ", h("strong", "", request.project), " will no longer ask about ", h("code", "", scope), ". That goes into your policy file, where you can take it back.");
    if (choice === "always" && !(await confirm("Allow this from now on?", always, "Allow always"))) return;
    isSending = true;
    try {
      await api("requests/" + encodeURIComponent(request.id), { body: { answer: choice, note: note.value.trim() } });
      toast("good", `${choice === "no" ? "Denied" : "Allowed"}: ${request.subject.slice(0, 120).replaceAll("`", "'")}`);
      answered();
    } catch (error) {
      toast("bad", /** @type {Error} */ (error).message);
    }
    isSending = false;
  }
  const labels = { once: "Allow once", sandbox: "For this sandbox", always: "Always", no: "Deny" }, tones = { once: "primary", sandbox: "", always: "", no: "danger-quiet" };
  /** @type {Partial<Record<Choice, HTMLButtonElement>>} */
  const buttons = Object.fromEntries(request.choices.filter((choice) => choice === "no" || mayApprove).map((choice) =>
    [choice, h("button", { class: tones[choice], disabled: true, "aria-keyshortcuts": choice[0], onclick: () => answer(choice) }, labels[choice], h("kbd", { "aria-hidden": true }, choice[0]))]));
  const enable = (/** @type {boolean} */ isRead) => Object.values(buttons).forEach((button) => (button.disabled = !isRead));
  function startReading() {
    enable(false);
    clearTimeout(reading);
    if (!document.hidden) reading = window.setTimeout(enable, readingTime, true);
  }
  startReading();
  document.addEventListener("visibilitychange", startReading, { signal });
  note.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.isComposing) answer("no");
    if (event.key === "Escape") note.blur();
  });
  onKeys(signal, { o: () => answer("once"), s: () => answer("sandbox"), a: () => answer("always"), n: () => note.focus() });
  const left = h("span"), subject = request.kind === "command" ? words(request.command) : request.subject;
  const element = h("article", { class: "card request", "aria-label": "Request " + request.id },
    h("header", "", h("h2", "", h("a", { href: linkTo(request.box) }, request.sandbox), " " + wish(request)), h("span", "left", icon("clock"), left)),
    h("pre", "subject", subject), h("div", "answers",
      h("div", "choices", buttons.once, buttons.sandbox, buttons.always), h("div", "refusal", h("label", "", note, h("kbd", "", "Enter denies")), buttons.no)),
    h("p", "muted scope", mayApprove ? [buttons.always ? "“For this sandbox” and “Always” allow" : "“For this sandbox” allows", " each further ", h("code", "", scope),
      request.kind === "command" && ", with any arguments", ". If you do not answer, it is denied."]
      : prose("This key can only say no. The server's operator answers with `paddock approve`.")),
    context(request), justBefore(request, signal));
  return { element, tick: () => fill(left, timeLeft(request) + " left") };
}

/** @param {AbortSignal} signal @param {string} [wanted] */
export function showInbox(signal, wanted) {
  const queue = h("nav", { class: "card flush queue", "aria-label": "Requests" }), current = h("div"), both = h("div", "inbox", queue, current);
  const body = h("div"), silent = h("div"), waiting = h("span", "muted"), answered = new Set();
  const next = successive(signal);
  let tick = () => {};
  const open = () => watch.requests.filter((request) => !answered.has(request.id));

  /** @param {string} id */
  function choose(id) {
    wanted = id;
    history.replaceState(null, "", "#/inbox/" + id);
    update();
  }

  function update() {
    // The one in view stays, whatever else comes.
    const requests = open(), request = requests.find((each) => each.id === wanted) ?? requests[0];
    wanted = request?.id ?? (watch.person ? undefined : wanted);
    patch(waiting, requests.length, () => requests.length > 0 && `${requests.length} waiting`);
    patch(silent, watch.silent, () => watch.silent.length > 0 && notice("warn", "warning", `No answer from ${watch.silent.join(", ")}. A sandbox that is suspended cannot show its requests.`));
    patch(body, watch.person && requests.length > 0, () => (!watch.person ? loading() : request ? both : h("div", "card", empty("inbox", "Nothing waits for you",
      "A command or a connection that a rule asks about appears here, and waits for your answer.",
      watch.person.tenant ? "It waits only if your key's policy sets `approval.timeout`." : "A run without a terminal waits only with `--approval-timeout`."))));
    patch(queue, [requests.map((each) => each.id), wanted], () => [
      requests.map((each) => h("button", { "aria-current": each === request, onclick: () => choose(each.id) },
        kindIcon(each), h("code", "", each.subject), h("span", "muted", each.sandbox), h("span", { class: "muted due" }))),
      requests.length > 1 && h("p", "muted hint", h("kbd", "", "j"), h("kbd", "", "k"), " next and previous"),
    ]);
    queue.querySelectorAll(".due").forEach((due, i) => fill(due, timeLeft(requests[i])));
    patch(current, request?.id, () => {
      // One would be about the request that has gone, and would hide the next.
      closeDialogs();
      const until = next(), shown = request && newRequest(request, until, () => { answered.add(request.id); update(); watch.refresh(); });
      tick = shown?.tick ?? (() => {});
      return shown?.element;
    });
    tick();
  }

  /** @param {number} step */
  function move(step) {
    const other = open()[open().findIndex((request) => request.id === wanted) + step];
    if (other) choose(other.id);
    queue.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }
  onKeys(signal, { j: () => move(1), k: () => move(-1) });
  watch.addEventListener("change", update, { signal });
  update();
  return h("div", "within page", h("div", "heading", h("div", "name", h("h1", "", "Inbox"), waiting), notificationButton()), silent, body);
}
