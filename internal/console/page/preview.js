// What an agent made, shown or run in the browser's own sandbox.

import { of, request } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";
import { render, run } from "./paddock-sandbox.js";
import { notice } from "./parts.js";

/** @type {Record<string, string>} */
const types = {
  html: "text/html", htm: "text/html", svg: "image/svg+xml", png: "image/png", jpg: "image/jpeg", jpeg: "image/jpeg", gif: "image/gif", webp: "image/webp",
  avif: "image/avif", ico: "image/x-icon", js: "text/javascript", mjs: "text/javascript", cjs: "text/javascript",
};

/** Gives nothing for a file that has no preview. @param {string} path */
export function typeOf(path) {
  const extension = /\.(\w+)$/.exec(path)?.[1].toLowerCase() ?? "";
  return Object.hasOwn(types, extension) ? types[extension] : undefined;
}

/** @param {AbortSignal} signal @param {string} id @param {string} path */
export function showPreview(signal, id, path) {
  const stage = h("div", "stage"), options = { frame: "frame.html", signal, timeout: 15_000 }, top = path.startsWith("/") ? "/" : "";
  const read = async (/** @type {string} */ name) => new Blob([await (await request(of(id, "file"), { signal, query: { path: name } })).blob()], { type: typeOf(name) });
  const page = { ...options, path: path.replaceAll("%25", "%"), resolve: (/** @type {string} */ name) => read(top + name.replaceAll("%", "%25")) };
  const fail = (/** @type {Error} */ error) => signal.aborted || fill(stage, notice("bad", "warning", sentence(error.message)));
  if (typeOf(path) !== "text/javascript") {
    const caption = h("span", "", "Made by the sandbox, and shown with no scripts, links or network.");
    read(path).then(async (file) => {
      if (file.type === "text/html" && /<script/i.test(await file.text())) caption.append(h("strong", "", " It has scripts, so parts of it may be missing."));
      await render(stage, file, page);
    }).catch(fail);
    return h("div", "preview", h("p", "muted caption", icon("shield"), caption), stage);
  }
  const output = h("pre", { class: "output", role: "log" }), mostLines = 1000, longestLine = 5000, seconds = 5;
  /** @type {(level: string, text: string) => void} */
  const log = (level, text) => {
    if (output.children.length < mostLines || level === "end") output.append(h("div", level, text.slice(0, longestLine)));
  };
  async function start() {
    button.disabled = true;
    fill(output);
    let shows = 0;
    const show = async (/** @type {unknown} */ html) => {
      if (++shows > 20) throw new Error("a run can show 20 pages");
      await render(fill(stage), String(html), page);
    };
    try {
      const value = await run(await (await read(path)).text(), { ...options, timeout: seconds * 1000, log, tools: { show } });
      log("end", value === undefined ? "Finished." : "Returned " + JSON.stringify(value));
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      log("end", /^SyntaxError.*\b(import|export)\b/.test(message) ? "This is a module, and only plain scripts run here." : "Stopped: " + message);
    }
    button.disabled = false;
  }
  const button = h("button", { class: "primary", onclick: start }, icon("play"), "Run");
  return h("div", "preview script", h("p", "muted caption", button,
    h("span", "", `It runs to its last line, for ${seconds} seconds at most, in a worker with no network, page or imports. It has `, h("code", "", "console"), " and ", h("code", "", "tools.show(html)"), ".")), output, stage);
}
