// The frame around the views, and the way from the address to one of them.

import { askOtherTabs, session, setToken, signOut, successive, token } from "./api.js";
import { fill, h, patch } from "./dom.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";
import { showInbox } from "./inbox.js";
import { showList } from "./list.js";
import { closeDialogs, notice, placeOf, toasts } from "./parts.js";
import { showSandbox } from "./sandbox.js";
import { showSignIn } from "./signin.js";
import { startWatching, watch } from "./watch.js";

const waiting = h("span", "waiting"), person = h("div", "person"), trouble = h("div", { class: "trouble", role: "alert" }), view = h("main");
const links = {
  sandboxes: h("a", { href: "#/" }, icon("box"), "Sandboxes"),
  inbox: h("a", { href: "#/inbox" }, icon("inbox"), "Inbox", waiting),
};
const bar = h("header", "bar", h("div", "within",
  h("a", { class: "brand", href: "#/", "aria-label": "Paddock" }, h("img", { src: "icon.svg", alt: "" }), h("span", "", "Paddock")),
  h("nav", { "aria-label": "Views" }, links.sandboxes, links.inbox), person));

const nextSession = successive(), nextView = successive();
let title = "", place = "#/";

function showWatched() {
  const count = token() ? watch.requests.length : 0;
  document.title = `${count ? `(${count}) ` : ""}${title} · Paddock`;
  patch(waiting, count, () => count && String(count));
  patch(person, watch.person, () => watch.person && [
    icon("person"), h("span", "", watch.person.name), watch.person.tenant && h("button", { class: "quiet", onclick: signOut }, "Sign out"),
  ]);
  patch(trouble, watch.trouble, () => watch.trouble && notice("bad", "warning", `${sentence(watch.trouble)} What you see may be out of date. Trying again…`));
}

function route() {
  const given = /^#token=([\x21-\x7e]+)$/.exec(location.hash);
  if (given) {
    history.replaceState(null, "", place);
    if (given[1] !== token()) return setToken(given[1]);
  }
  place = location.hash || place;
  closeDialogs();
  const [section, id, tab] = placeOf(), signal = nextView();
  for (const [name, link] of Object.entries(links)) link.setAttribute("aria-current", String((name === "inbox") === (section === "inbox")));
  const setTitle = (/** @type {string} */ text) => { title = text; showWatched(); };
  setTitle(!token() ? "Sign in" : section === "inbox" ? "Inbox" : "Sandboxes");
  if (!token()) fill(view, showSignIn());
  else if (section === "inbox") fill(view, showInbox(signal, id));
  else if (section === "sandboxes" && id) fill(view, showSandbox(signal, id, tab, setTitle));
  else fill(view, showList(signal));
}

function start() {
  const signal = nextSession();
  fill(document.body, token() && [bar, trouble], view, fill(toasts));
  if (token()) startWatching(signal);
  route();
}

watch.addEventListener("change", showWatched);
session.addEventListener("change", start);
addEventListener("hashchange", route);
start();
if (!token()) askOtherTabs();
