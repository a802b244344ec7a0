// How many events came when, as bars that lead to their time.

import { fill, h, styled } from "./dom.js";
import { clock, count } from "./format.js";
import { toneOf } from "./timeline-rows.js";

/** @param {(row: Row) => void} jump */
export function newActivity(jump) {
  const bars = h("div", "bars"), axis = h("div", "axis"), element = h("div", { class: "activity", "aria-hidden": true }, bars, axis);
  /** @param {Row[]} all @param {Row[]} shown */
  function draw(all, shown) {
    const from = all[0]?.t ?? 0, to = all.at(-1)?.t ?? 0, number = innerWidth < 720 ? 48 : 140;
    const slots = Array.from({ length: number }, () => ({ events: 0, bad: 0, first: /** @type {Row | undefined} */ (undefined) }));
    for (const row of shown) {
      // A clock may have been set back meanwhile.
      const slot = slots[Math.max(0, Math.min(number - 1, Math.floor((number * (row.t - from)) / Math.max(1, to - from))))];
      slot.events++;
      slot.first ??= row;
      if (toneOf(row) === "bad") slot.bad++;
    }
    // By the root, so that a single event shows beside thousands.
    const most = Math.max(...slots.map((slot) => slot.events)), height = (/** @type {number} */ events) => `${events && 12 + 88 * Math.sqrt(events / most)}%`;
    fill(bars, slots.map(({ events, bad, first }) => h("span", first ? { title: `${clock(first.t)}: ${count(events, "event")}`, onclick: () => jump(first) } : "none",
      styled(h("i"), { height: height(events) }), bad > 0 && styled(h("i", "bad"), { height: height(bad) }))));
    fill(axis, all.length > 0 && [from, (from + to) / 2, to].map((time) => h("span", "", clock(time))));
  }
  return { element, draw };
}
