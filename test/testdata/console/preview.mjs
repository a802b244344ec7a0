import fs from "node:fs";
import http from "node:http";
import { assert, browse, eventually, run } from "./browser.mjs";
import { html, script, svg } from "./ways-out.mjs";

// All that the browser asks of the console passes here.
const link = new URL(process.env.LINK), port = link.port, asked = [];
const proxy = http.createServer((request, response) => {
  asked.push(request.url);
  const { url: path, method, headers } = request;
  request.pipe(http.request({ host: "127.0.0.1", port, path, method, headers }, (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers))));
});
await new Promise((resolve) => proxy.listen(0, "127.0.0.1", resolve));
link.port = proxy.address().port;
const targets = (host) => [`http://${host}/leak`, `${link.origin}/console/api/inbox?leak`];

fs.mkdirSync("../made");
const made = {
  "page.html": html(...targets("mock.test")) + "<img src=scaled.svg hidden>".repeat(250) + `<link rel=stylesheet href=style.css><link rel=stylesheet href=old.css><link rel=stylesheet href=a.txt><img id=own src=picture.svg>`,
  "picture.svg": svg(...targets("mock.test")), "code.js": script(...targets("mock.test")), "style.css": "@import 'imported.css';", "imported.css": "h1 { color: rgb(1, 2, 3) }",
  "scaled.svg": '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 9"><circle r="9"/></svg>',
  "shows.js": `console.log("<b>two</b>", { n: 2 }); await tools.show(${JSON.stringify(html(...targets("mock.test")))}); for (;;);`,
};
for (const [name, contents] of Object.entries(made)) fs.writeFileSync("../made/" + name, contents);
fs.writeFileSync("old.css", "h1 { font-size: 21px }");
fs.writeFileSync("a.txt", "h1 { font-style: italic }");
run("made", "cp ../made/* .", "--read=../made");

await browse(async (page) => {
  const content = page.frameLocator(".stage iframe").frameLocator("iframe");
  async function preview(name) {
    await page.open("#/sandboxes/made/changes/" + name);
    await page.locator(".file > header").getByText(name).waitFor();
    await page.button("Preview").click();
  }
  await preview("page.html");
  await content.locator("#own").waitFor();
  assert.equal(await content.locator("h1").innerText(), "Made inside");
  // It has its own style sheet and picture, and of the project a style sheet but no other file.
  assert.deepEqual(await content.locator("h1").evaluate((h1) => ["color", "fontSize", "fontStyle"].map((name) => getComputedStyle(h1)[name])), ["rgb(1, 2, 3)", "21px", "normal"]);
  assert.equal(await content.locator("#own").evaluate(async (picture) => { await picture.decode(); return picture.naturalWidth; }), 77);
  assert.deepEqual(await Promise.all(page.frames().slice(1).map((frame) => frame.evaluate(() => origin))), ["null", "null"]);
  const ways = await content.locator(".out").all();
  assert.ok(ways.length >= 10);
  for (const way of ways) if (await way.isVisible()) await way.click({ force: true });
  assert.equal(await content.locator("h1").innerText(), "Made inside");

  await preview("picture.svg");
  assert.equal(await content.locator("img").evaluate(async (picture) => { await picture.decode(); return picture.naturalWidth; }), 77);
  await preview("scaled.svg");
  await eventually(async () => (await content.locator("img").boundingBox())?.height > 100, "a picture with no size of its own");
  await preview("code.js");
  await page.button("Run").click();
  await page.sees('Returned "0 of 20 got out, from the origin null"');
  await preview("shows.js");
  await page.button("Run").click();
  await page.sees('<b>two</b> {"n":2}', "Stopped: it took more than 5000 ms");
  assert.deepEqual(asked.filter((url) => url.includes("leak")), []);
  assert.equal(page.context().pages().length, 1);

  // The frame's own page has no origin of ours, and runs nothing, however it is opened.
  const opened = await page.context().newPage();
  await opened.goto(link.origin + "/console/frame.html");
  assert.equal(await opened.evaluate(() => origin), "null");

  // The same content does get out of an ordinary page.
  await opened.goto("http://127.0.0.1/");
  assert.match(await opened.evaluate(`(async () => { ${script(...targets("twin.test"))} })()`), /^[1-9]/);
  asked.length = 0;
  await opened.setContent(html(...targets("twin.test")), { waitUntil: "commit" });
  await eventually(() => asked.some((url) => url.includes("leak")), "the twin to reach the console");
}, link.href);
