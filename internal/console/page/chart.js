// Plots of usage over time.

import { fill, h, styled, svg } from "./dom.js";
import { duration } from "./format.js";

/** @typedef {[time: number, value: number][]} Points */

/** @param {Sample[]} samples @param {"memory" | "disk"} name @returns {Points} */
export const levels = (samples, name) => samples.map((sample) => [sample.t, sample[name]]);

/** Gives how quickly a total grew, by the second. @param {Sample[]} samples @param {"cpu" | "sent" | "received"} name @returns {Points} */
export const rates = (samples, name) => samples.flatMap((sample, i) => {
  const since = samples[i - 1]?.t ?? 0, rate = (1000 * Math.max(0, sample[name] - (samples[i - 1]?.[name] ?? 0))) / Math.max(1, sample.t - since);
  // A long stretch is level, and no slope from the one before.
  return /** @type {Points} */ (sample.t - since > 2500 ? [[since + 1000, rate], [sample.t, rate]] : [[sample.t, rate]]);
});

/** No sample is kept while nothing changes. This adds those up to a time. @param {Sample[]} samples @param {number} end */
export function extended(samples, end) {
  const last = samples.at(-1), quietAfter = 2500;
  return last && end - last.t > quietAfter ? [...samples, { ...last, t: last.t + 1000 }, { ...last, t: end }] : samples;
}

/** @param {{points: Points, tone: string}[]} series @param {number} from @param {number} to @param {number} top */
export function curves(series, from, to, top) {
  const x = (/** @type {number} */ t) => ((1000 * (t - from)) / Math.max(1, to - from)).toFixed(1);
  return svg("svg", { class: "curves", viewBox: "0 0 1000 100", preserveAspectRatio: "none", "aria-hidden": true }, series.map(({ points, tone }) => {
    const line = points.map(([t, value], i) => `${i ? "L" : "M"}${x(t)} ${(100 - Math.min(100, (100 * value) / top)).toFixed(1)}`).join("");
    return points.length > 0 && svg("g", tone, svg("path", { class: "area", d: `${line}V100H${x(points[0][0])}z` }), svg("path", { class: "line", d: line }));
  }));
}

/** @param {number} share */
export const meter = (share) => h("span", "meter" + (share > 0.9 ? " bad" : share > 0.75 ? " warn" : ""), styled(h("span"), { width: `${Math.min(100, 100 * share)}%` }));

/**
 * @typedef {object} Plot
 * @property {{points: Points, tone: string, name?: string}[]} series
 * @property {number} end
 * @property {(value: number) => string} format
 * @property {number} least The lowest top of the scale; the others are it times a power of two.
 * @property {number} [limit]
 */

/** Gives a plot, and the function that draws it. */
export function newPlot() {
  const drawing = h("div", "drawing"), cursor = h("div", "cursor"), axis = h("div", "axis");
  /** @type {Plot | undefined} */
  let shown;
  /** @param {PointerEvent} event */
  function point(event) {
    if (!shown) return;
    const { series, end, format } = shown, { left, width } = field.getBoundingClientRect(), time = (end * (event.clientX - left)) / width;
    const nearest = series.map(({ points }) => points.find(([t]) => t >= time) ?? points[points.length - 1]), share = Math.max(0, time / end);
    fill(styled(cursor, { left: `${100 * share}%` }), h("div", share > 0.5 ? "tip before" : "tip",
      h("span", "muted", "at " + duration(time)), series.map(({ name }, i) => h("span", "", format(nearest[i][1]), name && " " + name))));
  }
  const field = h("div", { class: "field", onpointermove: point, onpointerdown: point }, drawing, cursor);
  /** @param {Plot} plot */
  function draw(plot) {
    const { series, end, format, least, limit } = (shown = plot), peak = Math.max(...series.flatMap(({ points }) => points.map(([, value]) => value)));
    // A limit far above would press the line flat.
    const isNear = limit !== undefined && limit <= 8 * Math.max(peak, least / 4);
    const ceiling = isNear ? limit : least * 2 ** Math.max(0, Math.ceil(Math.log2(peak / least))), top = Math.max(ceiling, peak) * 1.04;
    fill(drawing, [1, 0.5].map((share) => styled(h("div", share === 1 && isNear ? "rule limit" : "rule",
      h("span", "", format(ceiling * share), share === 1 && isNear && " limit")), { bottom: `${(100 * ceiling * share) / top}%` })), curves(series, 0, end, top));
    fill(axis, [0, 0.5, 1].map((share) => h("span", "", duration(end * share))));
  }
  return { element: h("div", "plot", field, axis), draw };
}
