// What a sandbox uses, against its limits, and what it is.

import { api, of, poll } from "./api.js";
import { extended, levels, meter, newPlot, rates } from "./chart.js";
import { fill, h, patch } from "./dom.js";
import { moment, size } from "./format.js";
import { lifetime } from "./list.js";
import { card, empty, explainIn, facts, gradeBadge, linkTo, loading } from "./parts.js";
import { controlName } from "./receipt.js";

/** @param {string} title */
function newGauge(title) {
  const figure = h("div", "figure"), plot = newPlot();
  return {
    element: h("section", { class: "card gauge", "aria-label": title }, h("h2", "card-title", title), figure, plot.element),
    /** @param {Child} headline @param {string} bound @param {number | undefined} share @param {import("./chart.js").Plot} drawn */
    draw(headline, bound, share, drawn) {
      fill(figure, h("div", "", headline, h("span", "muted", bound)), share !== undefined && meter(share));
      plot.draw(drawn);
    },
  };
}

/** @param {Box} box @param {Usage} usage @param {Record<string, ReturnType<typeof newGauge>>} gauges */
function draw(box, { limits, samples: stored }, gauges) {
  const samples = extended(stored ?? [], lifetime(box)), last = samples[samples.length - 1], end = last.t, isLive = box.state === "running";
  /** @type {(name: string, points: import("./chart.js").Points, format: (value: number) => string, least: number, limit?: number) => void} */
  const one = (name, points, format, least, limit) => {
    const value = isLive ? points[points.length - 1][1] : Math.max(...points.map(([, each]) => each));
    gauges[name].draw(h("strong", "", format(value)), `${isLive ? "now" : "at its peak"}, ${limit ? "of " + format(limit) : "with no limit"}`,
      limit && value / limit, { series: [{ points, tone: "first" }], end, format, least, limit });
  };
  one("cpu", rates(samples, "cpu"), (value) => `${Math.round(value / 10)}%`, 400, limits.milli_cpus);
  one("memory", levels(samples, "memory"), size, 1 << 20, limits.memory);
  one("disk", levels(samples, "disk"), size, 64 << 10, limits.disk);
  if (!limits.disk) fill(gauges.disk.element, h("h2", "card-title", "Disk"), h("p", "muted", "It has no limit, and so is not measured."));
  gauges.traffic.draw(
    [h("strong", "key second", size(last.sent)), h("span", "muted", limits.upload ? `sent, of ${size(limits.upload)}` : "sent"), h("strong", "key first", size(last.received))],
    "received", limits.upload && last.sent / limits.upload, {
      series: [{ points: rates(samples, "received"), tone: "first", name: "received" }, { points: rates(samples, "sent"), tone: "second", name: "sent" }],
      end, format: (value) => size(value) + "/s", least: 1 << 10, limit: limits.bandwidth,
    });
}

/** @param {Detail} detail */
function about({ sandbox: box, start }) {
  return facts([
    ["Id", h("code", "", box.id)], ["Command", h("code", { class: "command", tabindex: 0 }, box.command)], ["Project", box.project],
    ["Metadata", box.metadata && h("code", { class: "command", tabindex: 0 }, Object.entries(box.metadata).map((entry) => entry.join(": ")).join("\n"))], ["Isolation", box.isolation], ["Workspace", box.project && start?.workspace],
    ["Image", start?.image && (start.image === "host-root" ? "none: the host's own programs" : h("code", "", start.image.slice(0, 19)))],
    ["Base commit", start?.commit && h("code", "", start.commit.slice(0, 12))], ["Started", moment(box.started)], ["By", start?.by],
    ["Expires", box.expires && moment(box.expires)], ["Ended", box.ended && moment(box.ended)], ["Exit status", box.ended && box.project && String(box.status)],
    ["Earlier boots", box.earlier?.map((id, i) => h("a", { class: "boot", href: linkTo(id) }, String(i + 1)))],
  ]);
}

/** @type {import("./sandbox.js").Tab} */
export function showOverview(signal, detail) {
  const box = detail.sandbox, controls = detail.controls?.controls?.filter((control) => control.grade !== "absent"), plots = h("div", "gauges", loading());
  const gauges = { cpu: newGauge("CPU"), memory: newGauge("Memory"), disk: newGauge("Disk"), traffic: newGauge("Traffic") };
  poll(signal, async () => {
    /** @type {Usage} */
    const usage = await api(of(box.id, "usage"), { signal });
    patch(plots, Boolean(usage.samples), () => (usage.samples ? Object.values(gauges).map((gauge) => gauge.element) : h("div", "card wide", box.state === "running"
      ? empty("chart", "Nothing to plot yet", "Usage is measured each second, from its first command on.")
      : empty("chart", "Nothing to plot", lifetime(box) < 2000 ? "It ended before the first measurement, which comes after a second." : "No usage was kept for this sandbox."))));
    if (usage.samples) draw(box, usage, gauges);
    return box.state === "running";
  }, { failed: explainIn(plots) });
  return [plots, h("div", "aside", card("About", about(detail)),
    controls && card("Boundaries", h("ul", "grades", controls.map((control) => h("li", "", controlName(control.name), gradeBadge(control.grade))))))];
}
