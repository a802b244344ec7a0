// Prints what console.go reports, in milliseconds.
import { chromium } from "playwright-core";

/** @param {number[]} values @param {number} share */
const quantile = (values, share) => values.sort((a, b) => a - b)[Math.floor(values.length * share)];

/** Runs in the page. It gives the time from each step to the frame after it. @param {"scroll" | "search"} what */
async function steps(what) {
  const rows = /** @type {Element} */ (document.querySelector(".rows")), search = /** @type {HTMLInputElement} */ (document.querySelector(".search input")), times = [];
  for (let i = 0; i < (what === "scroll" ? 100 : 12); i++) {
    await new Promise(requestAnimationFrame);
    const began = performance.now();
    if (what === "scroll") rows.scrollTop += 100;
    else Object.assign(search, { value: "file-000123".slice(0, 11 - Math.abs(11 - 2 * i)) }).dispatchEvent(new Event("input"));
    await new Promise(requestAnimationFrame);
    times.push(performance.now() - began);
  }
  return times;
}

const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" }), page = await browser.newPage();
await page.goto(process.env.LINK ?? "");
/** @type {Record<string, Record<string, number[]>>} */
const times = { long: { load: [], scroll: [], search: [] }, short: { load: [], scroll: [], search: [] } };
for (let round = 0; round < 5; round++) {
  for (const [size, events] of [["long", 100_000], ["short", 1000]]) {
    const began = performance.now();
    await page.evaluate((name) => (location.hash = `#/sandboxes/${name}/timeline`), "events-" + events);
    await page.waitForFunction((start) => new RegExp(`^${start},\\d+ events$`).test(document.querySelector(".toolbar .status")?.textContent ?? ""), Number(events) / 1000);
    times[size].load.push(performance.now() - began);
    for (const what of /** @type {const} */ (["scroll", "search"])) times[size][what].push(...await page.evaluate(steps, what));
  }
}
await browser.close();
/** @type {[string, string, number][]} */
const measures = [["A frame while scrolling", "scroll", 0.5], ["The slowest frame in twenty", "scroll", 0.95], ["A key in the search", "search", 0.5], ["Loading all", "load", 0.5]];
console.log(JSON.stringify(measures.map(([name, what, share]) => ({ name, long: quantile(times.long[what], share), short: quantile(times.short[what], share) }))));
