import { svg } from "./dom.js";

const paths = {
  box: "M8 1.8l5.5 3v6.4l-5.5 3-5.5-3V4.8zM2.5 4.8L8 7.9l5.5-3.1M8 7.9v6.3",
  inbox: "M2 9l1.8-5.5h8.4L14 9v3.5H2zM2 9h3.5l1 1.7h3l1-1.7H14",
  search: "M7 11.5a4.5 4.5 0 100-9 4.5 4.5 0 000 9zM10.3 10.3L14 14",
  check: "M3 8.5l3.2 3.2L13 4.8",
  cross: "M4 4l8 8M12 4l-8 8",
  stop: "M4.5 4.5h7v7h-7z",
  flag: "M3.5 14V2.5M3.5 3h9l-2 3 2 3h-9",
  warning: "M8 2.2l6.3 11H1.7zM8 6.5v3M8 11.4v.1",
  shield: "M8 1.8l5 1.8v4.2c0 3-2 5.2-5 6.4-3-1.2-5-3.4-5-6.4V3.6zM5.8 8l1.6 1.6 2.9-3.1",
  bell: "M4 11V7a4 4 0 018 0v4l1 1.3H3zM6.8 14.3h2.4",
  lock: "M3.5 7h9v6.5h-9zM5.5 7V5a2.5 2.5 0 015 0v2",
  clock: "M8 14A6 6 0 108 2a6 6 0 000 12zM8 4.8V8l2.2 1.4",
  terminal: "M3 4.5L6.5 8 3 11.5M8.5 12H13",
  globe: "M8 14A6 6 0 108 2a6 6 0 000 12zM2 8h12M8 2c-3 3.5-3 8.5 0 12M8 2c3 3.5 3 8.5 0 12",
  file: "M4 2h5l3 3v9H4zM9 2v3h3",
  commit: "M8 10.5a2.5 2.5 0 100-5 2.5 2.5 0 000 5zM1.5 8h4M10.5 8h4",
  chevron: "M6 4l4 4-4 4",
  undo: "M5.5 3L2.5 6l3 3M2.5 6H10a3.5 3.5 0 010 7H7",
  play: "M5 3.2v9.6L12.5 8z",
  download: "M8 2.5v8M4.8 7.5L8 10.7l3.2-3.2M3 13.5h10",
  chart: "M2 13.5h12M3 10l3-4 3 2.5 4-5.5",
  person: "M8 8a2.7 2.7 0 100-5.4A2.7 2.7 0 008 8zM3 13.8c.5-2.4 2.5-3.5 5-3.5s4.5 1.1 5 3.5",
};

/** @typedef {keyof typeof paths} Icon */

/** @param {Icon} name */
export const icon = (name) => svg("svg", { class: "icon " + name + "-icon", viewBox: "0 0 16 16", "aria-hidden": true }, svg("path", { d: paths[name] }));
