import { assert, browse, checkLooks, paddock, run, sh, start } from "./browser.mjs";

// It has no slash, so that it can name a file. The mock is what a broken picture would ask for.
const markup = `"'><img id=planted src=http:mock.test onerror=alert(1)><svg onload=alert(2)><style>*{display:none}`;
process.env.M = markup;
sh(`mkdir "../$M"; cd "../$M"; git init -q; git commit -q --allow-empty -m first`);
process.chdir("../" + markup);
run("made", `mkdir "$M"; echo "$M</style></code><script>alert(3)</script>" > "$M/$M.html"; git add -A; git commit -qm "$M"
  printf 'safe = 1 # \\342\\200\\256 evil\\n' > bidi.py; touch "$(printf 'two\\nlines\\377%%41')"; ln -s "$M" link; (exec /bin/true "$M"); curl -s "refused.test/$M" || true # ${markup}`, "--env=M");
const waiting = start("asks", `mkdir "$M"; cd "$M"; sh -c 'touch "$0"; true' "$M"`, "--env=M", "--ask-command=touch");

await browse(async (page) => {
  const asText = async (where, text = "<img id=planted src=http:mock.test onerror=alert(1)>") => {
    await page.locator(where).getByText(text).first().waitFor();
    assert.equal(await page.locator("#planted, body :is(script, style, iframe, [onload], [onerror])").count(), 0);
  };
  await asText(".where");
  await page.open("#/inbox");
  for (const where of [".queue", ".subject", ".chain", ".facts", ".before"]) await asText(where);
  await checkLooks(page);
  await page.getByLabel("Note for the agent").fill(markup);
  await page.button("Deny").click();
  await asText(".toast");
  assert.equal((await waiting).status, 0);
  await page.open("#/sandboxes/asks/receipt");
  await asText(".happened");

  await page.open("#/sandboxes/made/overview");
  for (const where of [".identity", ".facts"]) await asText(where);
  await page.open("#/sandboxes/made/timeline");
  await page.getByLabel("Search").fill("bin/true planted");
  await page.locator(".row").last().click();
  for (const where of [".rows", ".event-detail"]) await asText(where);
  await page.button("Processes").click();
  await asText(".process");

  await page.open("#/sandboxes/made/changes");
  for (const where of [".remarks", ".tree", ".file > header"]) await asText(where);
  await asText(".diff", "</style></code><script>alert(3)</script>");
  await checkLooks(page);
  // What would hide, or turn a line round, is shown by its number.
  await page.locator(".entry").getByText("bidi.py").click();
  await asText(".diff .unseen", "U+202E");
  assert.doesNotMatch(await page.locator("body").innerText(), /\u202e/);
  await page.getByLabel("Choose two\\nlines\\xFF%41").click();
  await page.getByLabel(`Choose ${markup}/`, { exact: true }).click();
  await page.button("Apply 2 files").click();
  await page.sees("Applied 2 files");
  assert.equal(paddock("diff", "made", "--name-status"), "A\tbidi.py\nA\tlink");

  await page.open("#/sandboxes/" + encodeURIComponent(markup));
  await asText(".empty");
  // If a string did reach a sink, the browser would refuse it.
  await assert.rejects(page.evaluate((text) => (document.body.innerHTML = text), markup), /TrustedHTML/);
});
