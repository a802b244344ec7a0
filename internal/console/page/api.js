// The token lives in this tab's session, and goes only into a header.

export class Refusal extends Error {
  /** @param {number} status Zero if no answer came. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Fires "change" when the token comes or goes. */
export const session = Object.assign(new EventTarget(), { wantsKey: false, hasLapsed: false });

export const token = () => sessionStorage.getItem("token") ?? "";

/** @param {string} value */
export function setToken(value) {
  if (value === token()) return;
  sessionStorage.setItem("token", value);
  session.dispatchEvent(new Event("change"));
}

// A new tab gets the token from one that has it.
const tabs = new BroadcastChannel("token");
tabs.onmessage = (/** @type {MessageEvent} */ { data }) => {
  if (data.wanted && token()) tabs.postMessage({ token: token() });
  else if (data.signedOut) setToken("");
  else if (data.token && !token()) setToken(data.token);
};
export const askOtherTabs = () => tabs.postMessage({ wanted: true });

export function signOut() {
  tabs.postMessage({ signedOut: true });
  setToken("");
}

/** @typedef {{signal?: AbortSignal, query?: Record<string, string | number>, body?: unknown, token?: string}} Options */

/** @param {string} route @param {Options} options */
export async function request(route, { signal, query = {}, body, token: given = token() } = {}) {
  const url = `api/${route}?${new URLSearchParams(Object.entries(query).map(([name, value]) => [name, String(value)]))}`;
  const headers = { Authorization: "Bearer " + given };
  const response = await fetch(url, { signal, headers, method: body ? "POST" : "GET", body: body ? JSON.stringify(body) : null }).catch(() => {
    signal?.throwIfAborted();
    throw new Refusal(0, "Paddock does not answer");
  });
  if (response.ok) return response;
  if (response.status === 401) session.wantsKey = /realm="key"/.test(response.headers.get("WWW-Authenticate") ?? "");
  if (response.status === 401 && given && given === token()) {
    session.hasLapsed = true;
    setToken("");
  }
  throw new Refusal(response.status, (await response.json().catch(() => null))?.message ?? `the server answered with ${response.status}`);
}

/** @param {string} route @param {Options} [options] @returns {Promise<any>} */
export async function api(route, options) {
  const response = await request(route, options);
  return response.status === 204 ? null : response.json();
}

/** @param {string} id @param {string} [part] */
export const of = (id, part) => `sandboxes/${encodeURIComponent(id)}${part ? "/" + part : ""}`;

/** Reports whether trying again could help. @param {unknown} error */
export const isPassing = (error) => !(error instanceof Refusal) || [0, 401, 408, 429, 502, 503, 504].includes(error.status);

/** Gives a function that ends what was begun with its last signal, and gives a new one. All end with the parent.
 * @param {AbortSignal} [parent] */
export function successive(parent) {
  let latest = new AbortController();
  return () => {
    latest.abort();
    latest = new AbortController();
    return parent ? AbortSignal.any([parent, latest.signal]) : latest.signal;
  };
}

/** Calls step each second, until it gives false or the view is left. The result has it called at once.
 * @param {AbortSignal} signal @param {() => Promise<unknown>} step @param {{failed?: (error: Error) => void, hidden?: boolean}} [options] */
export function poll(signal, step, { failed, hidden } = {}) {
  let wake = () => {}, isWanted = false;
  (async () => {
    for (let isFirst = true; !signal.aborted; isFirst = false) {
      isWanted = false;
      try {
        if ((isFirst || hidden || !document.hidden) && (await step()) === false) return;
      } catch (error) {
        if (!signal.aborted) (failed ?? reportError)(/** @type {Error} */ (error));
      }
      if (!isWanted) await new Promise((resolve) => setTimeout((wake = () => resolve(0)), 1000));
    }
  })();
  return () => { isWanted = true; wake(); };
}
