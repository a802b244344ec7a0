import { assert, browse, checkLooks } from "./browser.mjs";

const { KEY, OWN, OTHER, PORT_URL } = process.env;

await browse(async (page) => {
  const signIn = async (key) => { await page.getByLabel("API key").fill(key); await page.keyboard.press("Enter"); };
  await signIn("e2b_wrong");
  await page.sees("That API key is not valid");
  await checkLooks(page);
  await signIn(` export E2B_API_KEY=${KEY} `);
  await page.sees(OWN, "acme", "Needs you");
  assert.equal(await page.locator(".box-row").count(), 1);
  await page.open("#/sandboxes/" + OTHER);
  await page.sees("was not found");

  // This key does not approve.
  await page.open("#/inbox");
  await page.sees("This key can only say no");
  assert.equal(await page.button("Allow once").count(), 0);
  await page.button("Deny").click();
  await page.sees("Nothing waits for you");

  await page.open(`#/sandboxes/${OWN}/changes/${encodeURIComponent("/home/user/index.html")}`);
  await page.locator(".file > header").getByText("index.html").waitFor();
  assert.equal(await page.button("Apply all").count(), 0);
  await page.button("Preview").click();
  assert.equal(await page.frameLocator(".stage iframe").frameLocator("iframe").locator("h1").evaluate((h1) => getComputedStyle(h1).color), "rgb(1, 2, 3)");

  // A page on the sandbox's port has another origin: it gets neither the key nor, even with the key, an answer.
  const port = await page.context().newPage(), api = new URL("api/inbox", page.url()).href;
  await port.goto(PORT_URL);
  assert.equal(await port.locator("h1").innerText(), "Served");
  assert.equal(await port.evaluate(() => JSON.stringify([sessionStorage, localStorage, document.cookie])), '[{},{},""]');
  const ask = (from) => from.evaluate(([url, key]) => fetch(url, { headers: { Authorization: "Bearer " + key } }).then(({ status }) => status, ({ name }) => name), [api, KEY]);
  assert.deepEqual([await ask(port), await ask(page)], ["TypeError", 200]);

  await page.button("Kill " + OWN).click();
  await page.button("Kill").click();
  await page.open(`#/sandboxes/${OWN}/receipt`);
  await page.sees("Verified: intact and complete", "by key acme, in the console");
  await page.button("Sign out").click();
  await page.sees("Sign in to Paddock");
});
