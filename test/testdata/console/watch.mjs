import { assert, browse, checkLooks, eventually, paddock, sh, start } from "./browser.mjs";

const busy = start("busy", `(curl -s ok.test | cat; true); curl -s refused.test; for port in $(seq 25); do curl -s 10.9.0.5:$port; done
  head -c 3M /dev/zero > big; python3 -c 'import time; held = b"x" * (40 << 20); time.sleep(170)'`, "--allow=ok.test", "--memory=128M", "--cpus=1");

await browse(async (page) => {
  const rows = () => page.locator(".row").allInnerTexts();
  await page.sees("Running", "container", "port scan", /% CPU/);
  await checkLooks(page);
  await page.getByRole("link", { name: "busy" }).click();
  const gauge = (name) => page.getByRole("region", { name });
  await gauge("Memory").getByText(/^[45]\d(\.\d)? MiB$/).waitFor();
  await gauge("Disk").locator("strong").getByText(/^3(\.\d)? MiB$/).waitFor();
  for (const [name, text] of [["Memory", "128 MiB limit"], ["CPU", "of 100%"], ["Traffic", /^\d{3} B$/]]) await gauge(name).getByText(text).first().waitFor();
  await checkLooks(page);

  // The timeline follows what happens now.
  await page.getByRole("link", { name: "Timeline" }).click();
  await page.sees("Flagged port_scan");
  paddock("exec", "busy", "uname", "-r");
  await page.sees("/usr/bin/uname -r");
  await page.getByLabel("Refused").check();
  await page.getByLabel("Search").fill("REFUSED.test");
  await page.locator(".row").first().click();
  await page.sees("--allow refused.test");
  assert.ok((await rows()).every((row) => /lookup\s+refused\s+refused.test/.test(row)));
  await checkLooks(page);
  await page.getByLabel("Search").fill("");
  await page.button("Hosts").click();
  assert.deepEqual((await rows()).map((row) => row.split(/[:\s]/)[0]), ["10.9.0.5", "refused.test"]);
  await page.getByLabel("Refused").uncheck();
  assert.match((await rows())[2], /^ok.test:80[^]*1 reached/);
  // What a subshell starts is below the shell.
  await page.button("Processes").click();
  await page.getByLabel("Search").fill("bin/cat");
  assert.deepEqual(await page.locator(".row .indent").evaluateAll((all) => all.map((indent) => indent.style.getPropertyValue("--depth"))), ["0", "1"]);

  await page.getByRole("link", { name: "Receipt" }).click();
  await page.sees("No receipt yet");
  await page.button("Stop busy").click();
  await page.button("Stop").click();
  assert.equal((await busy).status, 143);
  await page.sees("Verified: intact and complete", "Flagged port_scan");
  assert.match(await page.locator(".grade").first().innerText(), /^enforced[^]*Files[^]*Network[^]*System calls/);
  assert.match(await page.locator(".grade", { hasText: "advisory" }).innerText(), /stop mistakes[^]*Commands/);
  await checkLooks(page);
  for (const name of ["receipt.json", "record.jsonl", "key.pem"]) {
    const [download] = await Promise.all([page.waitForEvent("download"), page.button(name).click()]);
    await download.saveAs("../evidence/" + name);
  }
  assert.match(paddock("verify", "../evidence", "--key", "../evidence/key.pem"), /intact and complete/);
  sh("sed -i 's/refused.test/allowed.test/' ~/.local/state/paddock/sandboxes/*/record.jsonl");
  await page.reload();
  await page.sees("it was tampered with", "Line 1 was edited");

  // Its plots outlast it, and a second tab needs no link.
  const other = await page.context().newPage();
  await other.goto(page.url().replace("receipt", "overview"));
  await eventually(async () => /at its peak, of 128 MiB/.test(await other.locator("body").innerText()), "the plots of a past sandbox");
});
