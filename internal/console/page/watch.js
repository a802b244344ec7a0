// Follows the requests that wait, in whichever view, and tells of new ones.

import { api, poll } from "./api.js";

/** Fires "change" after each look. */
export const watch = Object.assign(new EventTarget(), {
  /** @type {Waiting[]} */ requests: [],
  /** @type {string[]} */ silent: [],
  /** @type {Person | undefined} */ person: undefined,
  trouble: "",
  /** How far the server's clock is ahead of ours. */
  skew: 0,
  refresh: () => {},
});

export const now = () => Date.now() + watch.skew;

/** @param {Waiting} request */
export const wish = (request) => ({ command: "wants to run a command", connection: "wants to connect", request: "wants to send a request" })[request.kind];

/** @type {Map<string, Notification | undefined>} */
const told = new Map();

/** @param {Waiting} request */
function notify(request) {
  if (globalThis.Notification?.permission !== "granted" || (document.hasFocus() && location.hash.startsWith("#/inbox"))) return;
  try {
    // With the tag, several tabs make one.
    const notification = new Notification(`${request.sandbox} ${wish(request)}`, { body: request.subject, tag: request.id, icon: "icon.svg", requireInteraction: true });
    notification.onclick = () => { focus(); location.hash = "#/inbox/" + request.id; };
    return notification;
  } catch {
    // Phones take notifications only from a service worker.
  }
}

/** @param {AbortSignal} signal */
export function startWatching(signal) {
  const mostNotifications = 5, changed = () => watch.dispatchEvent(new Event("change"));
  Object.assign(watch, { requests: [], silent: [], person: undefined, trouble: "" });
  watch.refresh = poll(signal, async () => {
    /** @type {Inbox} */
    const inbox = await api("inbox", { signal });
    const requests = inbox.requests ?? [], ids = new Set(requests.map((request) => request.id));
    Object.assign(watch, { requests, silent: inbox.silent ?? [], person: inbox.person, trouble: "", skew: Date.parse(inbox.now) - Date.now() });
    for (const [id, notification] of told) if (!ids.has(id) && told.delete(id)) notification?.close();
    for (const request of requests) {
      if (!told.has(request.id)) told.set(request.id, [...told.values()].filter(Boolean).length < mostNotifications ? notify(request) : undefined);
    }
    changed();
  }, { hidden: true, failed: (error) => { watch.trouble = error.message; changed(); } });
}
