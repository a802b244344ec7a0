import fs from "node:fs";
import { assert, browse, checkLooks, eventually, paddock, sh, start } from "./browser.mjs";

await browse(async (page) => {
  await page.sees("No sandboxes yet");
  assert.doesNotMatch(page.url(), /token/);
  await page.evaluate(() => {
    globalThis.told = [];
    globalThis.Notification = class extends Notification {
      constructor(...args) { globalThis.told.push(super(...args)); }
    };
  });
  const ready = () => page.locator(".choices button:enabled").first().waitFor();

  // A request is announced in any view, and has its whole context.
  const first = start("first", "mkdir deep; cd deep; uname -s; touch 'a b'; ls", "--ask-command=touch");
  await page.sees("Needs you");
  assert.equal(await page.title(), "(1) Sandboxes · Paddock");
  assert.deepEqual(await page.evaluate(() => globalThis.told.map(({ title, body }) => [title, body])), [["first wants to run a command", "touch 'a b'"]]);
  await page.evaluate(() => globalThis.told[0].dispatchEvent(new Event("click")));
  await page.sees("touch 'a b'", "/usr/bin/touch", process.cwd() + "/deep", /sh -c 'mkdir deep/, "--ask-command", "/usr/bin/uname -s");
  await ready();
  await checkLooks(page);
  await page.keyboard.press("o");
  assert.match((await first).output, /^a b$/m);
  assert.match(paddock("log", "first", "--kind", "answer"), /once by .*in the console/);
  await page.sees("Nothing waits for you");

  // A key that comes with the request was not meant for it, and the one in view stays when another arrives.
  await page.evaluate(() => new MutationObserver((_, observer) => {
    if (!document.querySelector(".request")) return;
    observer.disconnect();
    dispatchEvent(new KeyboardEvent("keydown", { key: "o" }));
  }).observe(document.body, { childList: true, subtree: true }));
  const second = start("second", "touch second", "--ask-command=touch");
  await ready();
  const third = start("third", "touch third && touch again && echo twice", "--ask-command=touch");
  await page.locator(".queue").getByText("touch third").waitFor();
  assert.equal(await page.locator(".subject").innerText(), "touch second");
  await page.keyboard.press("n");
  await page.keyboard.type("no, use a stamp");
  await page.keyboard.press("Enter");
  assert.equal((await second).status, 126);
  assert.match((await second).output, /a person said no: no, use a stamp/);
  await page.locator(".subject").getByText("touch third").waitFor();
  await ready();
  await page.keyboard.press("s");
  assert.match((await third).output, /twice/);

  // The keys answer nothing once the inbox is left, even if that was during an answer.
  const pair = start("pair", "touch one & sleep 0.2; touch two; wait; ls", "--ask-command=touch");
  await eventually(async () => (await page.locator(".queue button").count()) === 2, "two requests");
  await ready();
  await page.route("**/api/requests/**", async (route) => {
    await page.open("#/");
    await page.locator(".box-row").first().waitFor();
    await route.continue();
  }, { times: 1 });
  await page.keyboard.press("o");
  await eventually(async () => (await page.title()) === "(1) Sandboxes · Paddock", "the first answer");
  await page.waitForTimeout(1000);
  await page.keyboard.press("s");
  await page.open("#/inbox");
  await page.button("Deny").click();
  assert.equal((await pair).output.match(/^(one|two)$/gm).length, 1);

  // Always needs a second yes.
  fs.writeFileSync("../ask.toml", '[network]\nask = ["db.test:80"]\n');
  const fourth = start("fourth", "curl -s db.test", "--policy=../ask.toml");
  await page.sees("wants to connect", "curl -s db.test");
  await ready();
  await page.keyboard.press("a");
  await page.button("Cancel").click();
  assert.match(paddock("requests"), /db.test:80/);
  await page.button("Always").click();
  await page.button("Allow always").click();
  assert.match((await fourth).output, /hello from db.test/);
  assert.match(sh("cat ~/.config/paddock/policy.toml"), /connect db.test:80/);

  // An answer from elsewhere takes it off the page.
  start("fifth", "touch fifth", "--ask-command=touch");
  await page.sees("touch fifth");
  paddock("deny", JSON.parse(paddock("requests", "--json")).id);
  await eventually(async () => (await page.title()) === "Inbox · Paddock", "the count to go");
});
