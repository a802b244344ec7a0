// The JavaScript kernel. It evaluates as a browser's console does: with await at the top, and with let and const that can be declared again.
"use strict";

const inspector = require("node:inspector");
const { createRequire } = require("node:module");
const util = require("node:util");
const vm = require("node:vm");

/** @typedef {{code: string, env: Record<string, string> | null, lasting: Record<string, string>}} Request */
/** @typedef {{value: unknown} | {thrown: unknown}} Outcome */

const pieceSize = 1000;
const group = "paddock";
const session = new inspector.Session();
const writers = [process.stdout, process.stderr].map((stream) => stream.write.bind(stream));
const shared = /** @type {Record<string, unknown>} */ (globalThis);

/**
 * @param {string} mark
 * @param {object} event
 * @param {(text: string) => unknown} write
 */
function send(mark, event, write = writers[0]) {
  const json = JSON.stringify(event).replace(/[^ -~]/g, (c) => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"));
  for (let at = 0; at < json.length; at += pieceSize) {
    write(mark + (at + pieceSize < json.length ? "+" : ".") + json.slice(at, at + pieceSize) + "\n");
  }
}

/** @param {string} code */
function compiles(code) {
  try {
    new vm.Script(`async () => {\n${code}\n}`);
    return true;
  } catch {
    return false;
  }
}

/**
 * Turns awaited imports, and import statements that start a line, into calls, since a console has neither.
 * @param {string} code
 */
function withoutImports(code) {
  const imports = /\bawait\s+import\(|^import\s+(?:([\w$]+)\s*,?\s*)?(?:\*\s*as\s+([\w$]+)\s*|\{([^}]*)\}\s*)?(?:from\s*)?("[^"\n]+"|'[^'\n]+');?/gm;
  /** @param {number} place Only in a string or a comment can an @ stand there. */
  const isText = (place) => compiles(code.replace(imports, (found, _a, _b, _c, from, at) => (at === place ? "@" : "") + (from ? ";" : found)));
  return code.replace(imports, (found, byDefault, whole, named, from, at) => {
    if (isText(at)) {
      return found;
    }
    const names = [byDefault && `default: ${byDefault}`, named && named.replace(/\s+as\s+/g, ": ")].filter(Boolean).join(", ");
    const loaded = `await paddockImport(${from})`;
    return from ? (whole ? `const ${whole} = ${loaded}; ` : "") + `const {${names}} = ${loaded};` : "await paddockImport(";
  });
}

/**
 * @param {import("node:inspector").Runtime.RemoteObject} remote
 * @returns {unknown}
 */
function local(remote) {
  if (!remote.objectId) {
    return remote.unserializableValue ? vm.runInThisContext(remote.unserializableValue) : remote.value;
  }
  session.post("Runtime.callFunctionOn", { objectId: remote.objectId, functionDeclaration: "function () { globalThis.paddockValue = this }" });
  const value = shared.paddockValue;
  delete shared.paddockValue;
  return value;
}

/**
 * @param {string} code
 * @returns {Promise<Outcome>}
 */
function evaluate(code) {
  return new Promise((resolve) => {
    const interrupted = () => resolve({ thrown: Object.assign(new Error("the run was interrupted"), { name: "Interrupted" }) });
    process.removeAllListeners("SIGINT").on("SIGINT", interrupted);
    const options = { expression: withoutImports(code), replMode: true, awaitPromise: true, objectGroup: group };
    shared.paddockRun = () =>
      session.post("Runtime.evaluate", options, (error, reply) => {
        const answer = /** @type {import("node:inspector").Runtime.EvaluateReturnType} */ (reply);
        if (error) {
          resolve({ thrown: error });
        } else if (answer.exceptionDetails) {
          resolve({ thrown: local(answer.exceptionDetails.exception ?? answer.result) });
        } else {
          Promise.resolve(local(answer.result)).then((value) => resolve({ value }), (thrown) => resolve({ thrown }));
        }
      });
    try {
      // Only this can stop a loop that never yields.
      vm.runInThisContext("paddockRun()", { breakOnSigint: true });
    } catch {
      interrupted();
    }
  });
}

/** @param {Outcome} outcome */
function describe(outcome) {
  if ("thrown" in outcome) {
    const { thrown } = outcome;
    return util.types.isNativeError(thrown)
      ? { type: "error", name: String(thrown.name), value: String(thrown.message), traceback: String(thrown.stack).split(/\n +at (?:Session\.post|shared\.)/)[0] }
      : { type: "error", name: "Error", value: typeof thrown === "string" ? thrown : util.inspect(thrown), traceback: "" };
  }
  const { value } = outcome;
  if (value === undefined) {
    return undefined;
  }
  const result = { type: "result", is_main_result: true, text: typeof value === "string" ? value : util.inspect(value) };
  try {
    const isPlain = Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype;
    return isPlain ? { ...result, json: JSON.parse(JSON.stringify(value)) } : result;
  } catch {
    return result;
  }
}

/**
 * @param {Request} request
 * @returns {Promise<Outcome>}
 */
async function run(request) {
  Object.assign(process.env, request.lasting);
  const before = Object.keys(request.env ?? {}).map((name) => /** @type {const} */ ([name, process.env[name]]));
  Object.assign(process.env, request.env);
  const outcome = await evaluate(request.code);
  for (const [name, value] of before) {
    if (value === undefined) {
      delete process.env[name];
    } else {
      process.env[name] = value;
    }
  }
  session.post("Runtime.releaseObjectGroup", { objectGroup: group });
  return outcome;
}

/**
 * @param {AsyncIterable<string>} requests
 * @param {string} mark
 * @param {(name: string) => Promise<unknown>} load is import(), which only the program's first script has.
 */
module.exports = async function serve(requests, mark, load) {
  const end = () => writers.forEach((write) => send(mark, { type: "end" }, write));
  session.connect();
  Object.assign(shared, { require: createRequire(process.cwd() + "/"), paddockImport: load });
  process.on("SIGINT", () => {}).on("uncaughtException", console.error).on("unhandledRejection", (reason) => console.error(reason));
  end();
  for await (const line of requests) {
    const event = describe(await run(JSON.parse(line)));
    if (event) {
      send(mark, event);
    }
    end();
  }
  process.exit();
};
