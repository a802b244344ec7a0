import http from "node:http";
import { assert, browse } from "./browser.mjs";
import { html, script } from "./ways-out.mjs";

// Another site, with no policy of its own, and with only this one file of ours.
const source = await (await fetch(new URL("paddock-sandbox.js", process.env.LINK))).text();
const site = http.createServer((request, response) => (request.url === "/sandbox.js"
  ? response.setHeader("Content-Type", "text/javascript").end(source) : response.setHeader("Content-Type", "text/html").end("<body>")));
await new Promise((resolve) => site.listen(0, "127.0.0.1", resolve));

await browse(async (page) => {
  const run = (code, timeout = 60_000) => page.evaluate(async ([code, timeout]) => {
    const { run } = await import("/sandbox.js"), logged = [];
    const tools = { add: async (a, b) => a + b, fails() { throw new Error("no such order"); } };
    return run(code, { tools, timeout, log: (...line) => logged.push(line) }).then((value) => (logged.length ? logged : value), (error) => `${error.code}: ${error.message}`);
  }, [code, timeout]);

  assert.deepEqual(await run("return { sum: await tools.add(40, 2), has: Object.keys(tools) }"), { sum: 42, has: ["add", "fails"] });
  assert.equal(await run("return tools.fails().catch((error) => error.message)"), "no such order");
  assert.deepEqual(await run("console.warn('a', [1])"), [["warn", "a [1]"]]);
  assert.match(await run("}{"), /^threw: SyntaxError/);
  assert.equal(await run("throw new RangeError('far')"), "threw: RangeError: far");
  assert.equal(await run("return [typeof document, typeof localStorage, typeof parent].join()"), "undefined,undefined,undefined");
  assert.equal(await run(script("http://mock.test/", page.url())), "0 of 20 got out, from the origin null");
  // A tool is no way to what the object of tools inherits.
  for (const name of ["constructor", "__proto__", "toString"]) {
    assert.equal(await run(`return new Promise((resolve) => { onmessage = ({ data }) => resolve(data.error);
      postMessage(JSON.stringify({ kind: "call", id: 0, name: "${name}", args: [] })); })`), "there is no such tool");
  }
  for (const forever of ["for (;;);", "await new Promise(() => {})", `setInterval(() => postMessage('"started"'), 50); await new Promise(() => {})`]) {
    assert.match(await run(forever, 300), /^(timeout|threw):/);
  }
  assert.equal(await run("for (;;);", 300), "timeout: it took more than 300 ms");
  for (const flood of ["for (;;) console.log(1)", "return 'x'.repeat(17 << 20)", "postMessage(new ArrayBuffer(9)); await new Promise(() => {})"]) assert.match(await run(flood), /^limit:/);
  assert.equal(await page.evaluate(async () => {
    const { run } = await import("/sandbox.js");
    return run("for (;;);", { timeout: 60_000, signal: AbortSignal.timeout(200) }).catch((error) => error.name);
  }), "TimeoutError");
  assert.equal(await page.locator("iframe").count(), 0);

  await page.evaluate(async (markup) => {
    const { render } = await import("/sandbox.js");
    (await render(document.body, markup, { timeout: 60_000 })).style.cssText = "width: 1200px; height: 760px";
  }, html("http://mock.test/") + "<pre>&lt;link href=&quot;kept&quot;></pre>");
  const content = page.frameLocator("iframe").frameLocator("iframe");
  for (const way of await content.locator(".out").all()) if (await way.isVisible()) await way.click({ force: true });
  assert.deepEqual(await content.locator("h1, pre").allInnerTexts(), ["Made inside", '<link href="kept">']);
}, `http://127.0.0.1:${site.address().port}/`);
