// What the console's tests share. Each runs in a project of its own, as console_test.go sets it up.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import { chromium } from "playwright-core";

export { assert };

export const sh = (script) => execFileSync("sh", ["-ec", script], { encoding: "utf8", stdio: "pipe" }).trimEnd();
export const paddock = (...args) => execFileSync("paddock", args, { encoding: "utf8", stdio: "pipe" }).trimEnd();
export const run = (name, script, ...flags) => paddock("run", "--name", name, ...flags, "--", "sh", "-ec", script);

const children = [];
process.on("exit", () => children.forEach((child) => child.kill()));

/** Starts a sandbox, and gives its end. */
export function start(name, script, ...flags) {
  const child = spawn("paddock", ["run", "--name", name, "--approval-timeout=2m", ...flags, "--", "sh", "-c", script], { stdio: ["ignore", "pipe", "pipe"] });
  children.push(child);
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (output += data));
  return new Promise((resolve) => child.on("close", (status) => resolve({ status, output })));
}

export async function eventually(holds, what) {
  for (const began = Date.now(); !(await holds()); await new Promise((resolve) => setTimeout(resolve, 50))) {
    assert.ok(Date.now() - began < 60_000, "gave up waiting for " + what);
  }
}

/** Runs a test in Chromium. An error in the page's own code fails it. */
export async function browse(test, link = process.env.LINK) {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, permissions: ["notifications"] }), page = await context.newPage(), errors = [];
  context.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => error.stack?.includes("/console/") && errors.push(error.stack));
  page.on("dialog", (dialog) => errors.push("a script ran: " + dialog.message()));
  Object.assign(page, {
    open: (hash) => page.evaluate((to) => (location.hash = to), hash),
    button: (name) => page.getByRole("button", { name, exact: true }).last(),
    sees: async (...texts) => { for (const text of texts) await page.getByText(text).first().waitFor(); },
  });
  try {
    await page.goto(link);
    await test(page);
    assert.deepEqual(errors, []);
  } catch (error) {
    console.error(errors, "\nthe page said:\n" + (await page.locator("body").innerText({ timeout: 5000 })).replace(/\n+/g, " | ").slice(0, 2000));
    console.error(error.stack);
    process.exitCode = 1;
  } finally {
    await browser.close();
  }
  if (!process.exitCode) console.log("passed");
  process.exit();
}

const axe = fs.readFileSync(createRequire(import.meta.url).resolve("axe-core"), "utf8");

/** Checks the view for contrast and labels, and that it fits a phone. */
export async function checkLooks(page) {
  await page.evaluate(`globalThis.axe || (() => { ${axe} })()`);
  for (const [colorScheme, width] of [["dark", 360], ["light", 1280]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    const check = async () => (await page.evaluate(() => globalThis.axe.run({ runOnly: ["wcag2a", "wcag2aa"], iframes: false, preload: false })))
      .violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html.slice(0, 200)} ${node.any[0]?.message}`));
    // The page is live, and may change during a check.
    if ((await check()).length && (await check()).length) assert.equal((await check()).join("\n"), "");
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth), 0);
  }
}
