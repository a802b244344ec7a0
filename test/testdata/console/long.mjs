import { assert, browse, run } from "./browser.mjs";

run("long", `python3 -c 'import os
for i in range(100_000):
    try: os.open("/usr/share/file-%06d" % i, 0)
    except OSError: pass'`, "--trace");

await browse(async (page) => {
  await page.open("#/sandboxes/long/timeline");
  await page.sees(/^100,\d{3} events$/);
  // It is smooth because only what is in view exists. The benchmark has the times.
  const isSmall = async () => assert.ok((await page.locator("*").count()) < 1500);
  await isSmall();
  await page.locator(".rows").evaluate((rows) => (rows.scrollTop = rows.scrollHeight / 2));
  await page.sees(/file-0(49|50)\d{3}/);
  await isSmall();
  await page.locator(".rows").press("End");
  await page.sees("file-099999", "exit, status 0");
  await page.getByLabel("Search").fill("file-07777");
  await page.sees(/^10 of 100,\d{3} events$/, "file-077779");
});
