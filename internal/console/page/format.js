/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/** @param {number} value @param {string} noun @param {string} [plural] */
export const count = (value, noun, plural = noun + "s") => `${number(value)} ${value === 1 ? noun : plural}`;

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"], power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  const value = bytes / 1024 ** power;
  return `${Number(value.toFixed(power && value < 100 ? 1 : 0))} ${units[power]}`;
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.floor(Math.max(0, milliseconds) / 1000), minutes = Math.floor(seconds / 60), hours = Math.floor(minutes / 60);
  const two = (/** @type {string} */ first, /** @type {number} */ rest, /** @type {string} */ unit) => (rest ? `${first} ${rest}${unit}` : first);
  if (hours >= 24) return two(`${Math.floor(hours / 24)}d`, hours % 24, "h");
  if (hours) return two(`${hours}h`, minutes % 60, "m");
  if (minutes) return two(`${minutes}m`, seconds % 60, "s");
  return `${seconds}s`;
}

/** @param {number} milliseconds */
export const ago = (milliseconds) => (milliseconds < 60_000 ? "just now" : duration(milliseconds).split(" ")[0] + " ago");

const timeOfDay = new Intl.DateTimeFormat("en-GB", { hour: "2-digit", minute: "2-digit", second: "2-digit" });
const dateAndTime = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });

/** @param {number | string} time */
export const clock = (time) => timeOfDay.format(new Date(time));

/** @param {number | string} time */
export const moment = (time) => dateAndTime.format(new Date(time));

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");

/** Gives arguments so that it can be seen where each ends. @param {string[]} args */
export const words = (args) => args.map((arg) => (/^[\w@%+=:,./-]+$/.test(arg) ? arg : `'${arg.replaceAll("'", "'\\''")}'`)).join(" ");

/** Gives a path of the record, which has % and stray bytes as %XX, on one line. @param {string} path */
export const pathName = (path) => path.replace(/%(..)/g, (_, hex) => (hex === "25" ? "%" : "\\x" + hex)).replaceAll("\n", "\\n").replaceAll("\t", "\\t");
