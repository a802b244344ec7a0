// A sandbox in the browser, for what an agent has made. One file, with no dependencies. Apache-2.0.
//
//   your page ── iframe: an opaque origin, no network ─┬─ iframe: the HTML or SVG, with no scripts
//                                                      └─ worker: the JavaScript, with your tools and a time limit

/** No request leaves the frame, or anything in it. */
const policy = "default-src 'none'; script-src 'unsafe-eval'; worker-src blob:; style-src 'unsafe-inline'; " +
  "img-src data:; font-src data:; media-src data:; form-action 'none'";

const loader = `<!doctype html><script>onmessage = (event) => { if (event.source === parent) {
  onmessage = null; (0, eval)(event.data.program)(event.data.job, event.ports[0]); } }</script>`;

/** What one run may send out, in all; and how many files one page may use, with the bytes of all their uses. */
const most = { messages: 10_000, characters: 16 << 20, files: 200, bytes: 64 << 20 };

/** Its code is "timeout", "limit", "threw" (by the untrusted code) or "frame" (which did not start). */
export class SandboxError extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.name = "SandboxError";
    this.code = code;
  }
}

/**
 * @typedef {object} Options
 * @property {number} [timeout] Milliseconds, 5,000 by default.
 * @property {AbortSignal} [signal] Ends it, and removes its frame.
 * @property {string} [frame] The URL of frame.html, if your page's content security policy forbids inline scripts or styles.
 */

/**
 * Shows untrusted HTML, SVG or a picture, in an iframe that is added to a container. Its scripts and links do nothing.
 * @param {Element} container
 * @param {string | Blob} source
 * @param {Options & {type?: string, path?: string, resolve?: (path: string) => Promise<Blob | undefined> | Blob | undefined}} [options]
 *   type is "text/html" or that of a picture, such as "image/svg+xml". resolve gives the style sheets, pictures and fonts that the page at path names.
 * @returns {Promise<HTMLIFrameElement>}
 */
export async function render(container, source, options = {}) {
  const type = options.type ?? ((source instanceof Blob && source.type) || "text/html");
  const frame = newFrame(options);
  frame.title = "Untrusted content";
  const job = { file: new Blob([source], { type }), path: options.path ?? "" };
  await work(container, frame, showInFrame, job, { resolve: options.resolve ?? (() => undefined) }, options);
  return frame;
}

/**
 * Runs untrusted JavaScript as the body of an async function, and gives what that returns. It calls a tool as
 * `await tools.name(...)`. All that it sends out passes through JSON, and is as untrusted as the code.
 * @param {string} code
 * @param {Options & {tools?: Record<string, (...args: any[]) => unknown>, log?: (level: string, text: string) => void}} [options]
 * @returns {Promise<unknown>}
 */
export async function run(code, options = {}) {
  const frame = newFrame(options), tools = options.tools ?? {};
  frame.hidden = true;
  try {
    const job = { code, names: Object.keys(tools), prelude: `(${runInWorker})()` };
    return await work(document.documentElement, frame, superviseInFrame, job, tools, options);
  } finally {
    frame.remove();
  }
}

/** @param {Options} options */
function newFrame(options) {
  const frame = document.createElement("iframe");
  frame.sandbox.add("allow-scripts");
  frame.referrerPolicy = "no-referrer";
  if (options.frame) frame.src = options.frame;
  else frame.srcdoc = loader;
  return frame;
}

/**
 * Has a frame run one of the functions below, and answers its calls until it is done.
 * @template Job
 * @param {Element} container @param {HTMLIFrameElement} frame
 * @param {(job: Job & {most: typeof most}, port: MessagePort) => unknown} program @param {Job} job
 * @param {Record<string, (...args: any[]) => unknown>} tools
 * @param {Options & {log?: (level: string, text: string) => void}} options
 * @returns {Promise<unknown>}
 */
function work(container, frame, program, job, tools, { timeout = 5000, signal, log }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    if (!(timeout > 0 && timeout < 2 ** 31)) throw new RangeError("timeout is a number of milliseconds, above 0");
    const { port1: port, port2 } = new MessageChannel();
    const end = () => { clearTimeout(timer); port.onmessage = null; port.close(); };
    /** @param {unknown} error */
    const fail = (error) => { end(); frame.remove(); reject(error); };
    let timer = setTimeout(fail, 30_000, new SandboxError("frame", "the frame did not start; under a content security policy, give the option frame"));
    signal?.addEventListener("abort", () => fail(signal.reason), { once: true });
    port.onmessage = async ({ data }) => {
      if (data === "started") {
        clearTimeout(timer);
        timer = setTimeout(fail, timeout, new SandboxError("timeout", `it took more than ${timeout} ms`));
      } else if (data.kind === "done") {
        end();
        resolve(data.value);
      } else if (data.kind === "log") {
        log?.(["warn", "error"].includes(data.level) ? data.level : "log", asText(data.text));
      } else if (data.kind === "call") {
        try {
          if (typeof data.name !== "string" || !Object.hasOwn(tools, data.name)) throw new Error("there is no such tool");
          port.postMessage({ id: data.id, value: await tools[data.name](...data.args) });
        } catch (error) {
          port.postMessage({ id: data.id, error: error instanceof Error ? error.message : "the tool failed" });
        }
      } else {
        fail(new SandboxError(data.kind === "limit" ? "limit" : "threw", asText(data.text)));
      }
    };
    frame.addEventListener("load", () => {
      // The policy comes first, and then holds wherever the frame's page is from.
      const whole = `(${sealFrame})(${JSON.stringify(policy)}, ${program})`;
      frame.contentWindow?.postMessage({ program: whole, job: { ...job, most } }, "*", [port2]);
    }, { once: true });
    container.append(frame);
  });
}

/** @param {unknown} value */
const asText = (value) => (typeof value === "string" ? value : "");

// The functions below are sent as text, and can use nothing else of this file.

/** @param {string} policy @param {(job: unknown, port: MessagePort) => unknown} program */
function sealFrame(policy, program) {
  document.head.append(Object.assign(document.createElement("meta"), { httpEquiv: "Content-Security-Policy", content: policy }));
  return (/** @type {unknown} */ job, /** @type {MessagePort} */ port) => {
    port.postMessage("started");
    Promise.resolve().then(() => program(job, port)).catch((error) => port.postMessage({ kind: "threw", text: String(error) }));
  };
}

/** @param {{file: Blob, path: string, most: typeof most}} job @param {MessagePort} port */
async function showInFrame({ file, path, most }, port) {
  /** @type {((file?: Blob) => void)[]} */
  const waiting = [];
  port.onmessage = ({ data }) => waiting[data.id](data.value instanceof Blob ? data.value : undefined);
  /** @type {(file: Blob) => Promise<string>} */
  const dataURL = (file) => new Promise((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve(String(reader.result));
    reader.readAsDataURL(file);
  });
  /** @type {Map<string, Promise<Blob | undefined>>} */
  const asked = new Map();
  /** @type {(reference: string, from: URL) => Promise<{file?: Blob, url: URL}>} */
  const find = async (reference, from) => {
    try {
      const url = new URL(reference, from), name = decodeURIComponent(url.pathname.slice(1));
      if (url.origin !== from.origin || reference.startsWith("#")) return { url };
      if (!asked.has(name) && asked.size < most.files) {
        // One at a time, so that the bytes are counted before more are asked for.
        asked.set(name, Promise.resolve([...asked.values()].at(-1)).then(() => (most.bytes < 0 ? undefined
          : new Promise((resolve) => port.postMessage({ kind: "call", id: waiting.push(resolve) - 1, name: "resolve", args: [name] })))));
      }
      const file = await asked.get(name);
      return { url, file: (most.bytes -= file?.size ?? 0) < 0 ? undefined : file };
    } catch {
      return { url: from };
    }
  };
  /** @type {(text: string, pattern: RegExp, replace: (found: string) => Promise<string>) => Promise<string>} */
  const replaceEach = async (text, pattern, replace) => (await Promise.all(text.split(pattern).map((part, i) => (i % 2 ? replace(part) : part)))).join("");
  /** @type {(css: string, from: URL, mayImport?: boolean) => Promise<string>} */
  const fillStyle = async (css, from, mayImport = true) => replaceEach(await replaceEach(css, /@import\s*(?:url\()?["']?([^"'()\s]{1,500})["']?\)?\s*;/, async (name) => {
    const { file, url } = mayImport ? await find(name, from) : { url: from };
    return file ? fillStyle(await file.text(), url, false) : "";
  }), /url\(["']?([^"'()\s]{1,500})["']?\)/, async (name) => {
    const { file } = await find(name, from);
    return `url("${file ? await dataURL(file) : name}")`;
  });

  let markup;
  if (file.type.startsWith("image/")) {
    // As a picture, SVG runs and loads nothing.
    markup = `<style>html{background:repeating-conic-gradient(#eee 0 25%,#fff 0 50%) 0 0/20px 20px}
      body{margin:3vh 3vw;text-align:center}img{max-width:94vw;max-height:92vh}</style><img alt="This is no picture that the browser can show." src="${(await dataURL(file)).replaceAll('"', "")}">`;
  } else {
    const page = new DOMParser().parseFromString(await file.text(), "text/html");
    const base = new URL(path.split("/").filter(Boolean).map(encodeURIComponent).join("/"), "https://files.invalid/");
    for (const picture of page.querySelectorAll("img[srcset], source[srcset]")) {
      if (!picture.hasAttribute("src")) picture.setAttribute("src", picture.getAttribute("srcset")?.trim().split(/,?\s/)[0] ?? "");
      picture.removeAttribute("srcset");
    }
    await Promise.all([...page.querySelectorAll("link[rel~=stylesheet i][href], style, img[src], a[href]:not([href^='#']), script")].map(async (element) => {
      if (element.localName === "script") return element.remove();
      if (element.localName === "a") return element.setAttribute("href", "#");
      if (element.localName === "style") return element.replaceChildren(await fillStyle(element.textContent ?? "", base));
      const { file, url } = await find(element.getAttribute(element.localName === "img" ? "src" : "href") ?? "", base);
      if (!file) return;
      if (element.localName === "img") return element.setAttribute("src", await dataURL(file));
      element.replaceWith(Object.assign(page.createElement("style"), { textContent: await fillStyle(await file.text(), url), media: element.getAttribute("media") ?? "" }));
    }));
    markup = page.documentElement.outerHTML;
  }
  // No policy stops a browser from looking up, or connecting to, a host that a page hints at or links to. The names of tags and
  // attributes have only one spelling, so spoiling them in the final text holds however that is parsed. Visible text stays the same.
  markup = markup
    .replace(/<(?:link|meta|base)(?=[\s/>])/gi, "<basefont")
    .replace(/<(\/?)(?=iframe|frame|fencedframe|portal|object|embed|form)/gi, "<$1x-")
    .replace(/h(?=ref\s*=(?!"(?:#|data:)))|a(?=ttributename\s*=(?!"(?![\w-]*href)[\w-]+"))/gi, (letter) => `&#${letter.charCodeAt(0)};`);
  const inner = document.createElement("iframe");
  inner.setAttribute("sandbox", "");
  inner.title = "Untrusted content";
  inner.style.cssText = "position:fixed;inset:0;width:100%;height:100%;border:0;background:#fff";
  inner.srcdoc = `<!doctype html><meta http-equiv="x-dns-prefetch-control" content="off"><base href="about:srcdoc"><style>x-form{display:block}</style>${markup}`;
  inner.onload = () => port.postMessage({ kind: "done" });
  document.body.append(inner);
}

/** @param {{code: string, names: string[], prelude: string, most: typeof most}} job @param {MessagePort} port */
function superviseInFrame({ code, names, prelude, most }, port) {
  const worker = new Worker(URL.createObjectURL(new Blob([prelude], { type: "text/javascript" })));
  /** @type {(kind: string, text: string) => void} */
  const end = (kind, text) => { worker.terminate(); port.postMessage({ kind, text }); };
  worker.onerror = (event) => end("threw", event.message ?? "the worker did not start");
  // The code can send anything, as fast as it likes. That stops here, and not in the page.
  worker.onmessage = ({ data }) => {
    if (typeof data !== "string" || --most.messages < 0 || (most.characters -= data.length) < 0) return end("limit", "it sent too much, or not as JSON");
    try {
      port.postMessage({ ...JSON.parse(data) });
    } catch {
      end("limit", "it sent what is not JSON, or nested too deep");
    }
  };
  port.onmessage = ({ data }) => worker.postMessage(data);
  worker.postMessage({ code, names });
}

function runInWorker() {
  const scope = /** @type {Worker & Record<string, unknown>} */ (/** @type {unknown} */ (self));
  /** @type {(message: object) => void} */
  const send = (message) => scope.postMessage(JSON.stringify(message));
  /** @type {(value: unknown) => string} */
  const describe = (value) => {
    try {
      return typeof value !== "object" || value instanceof Error ? String(value) : JSON.stringify(value, (_, part) => (part instanceof Map || part instanceof Set ? [...part] : part));
    } catch {
      return "[an object]";
    }
  };
  /** @type {{resolve: (value: unknown) => void, reject: (error: Error) => void}[]} */
  const calls = [];
  delete scope.Worker;
  for (const level of /** @type {const} */ (["log", "info", "debug", "warn", "error"])) {
    console[level] = (...values) => send({ kind: "log", level, text: values.map(describe).join(" ") });
  }
  scope.onmessage = async ({ data: { code, names } }) => {
    scope.onmessage = ({ data }) => ("error" in data ? calls[data.id].reject(new Error(data.error)) : calls[data.id].resolve(data.value));
    const tools = Object.fromEntries(names.map((/** @type {string} */ name) => [name, (/** @type {unknown[]} */ ...args) =>
      new Promise((resolve, reject) => send({ kind: "call", id: calls.push({ resolve, reject }) - 1, name, args }))]));
    try {
      send({ kind: "done", value: await (async () => {}).constructor("tools", code)(tools) });
    } catch (error) {
      send({ kind: "threw", text: describe(error) });
    }
  };
}
