// Figures, times and JSON as people read them.

const WHOLE = new Intl.NumberFormat("en");
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"?|\{\}|\[\]|[{}[\],:]|[^\s"{}[\],:]+/g;
const MAX_INDENT = 16;

/** @param {number} number */
export const whole = (number) => WHOLE.format(Math.round(number));

/** @param {number} number */
export const compact = (number) => COMPACT.format(number);

/** @param {number} count @param {string} noun */
export const several = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number | undefined} perSecond */
export const rate = (perSecond) => (perSecond === undefined ? "–" : `${compact(perSecond)}/s`);

/** @param {number | undefined} seconds */
export function duration(seconds) {
  if (seconds === undefined) return "–";
  if (seconds === 0) return "0 s";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds < 10 ? compact(seconds) : Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${compact(seconds / 3600)} h` : `${compact(seconds / 86_400)} days`;
}

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${(count / 1024 ** power).toFixed(power && 1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** In the viewer's time zone. @param {number} milliseconds */
export const time = (milliseconds) => (milliseconds < 0 ? "–" : new Date(milliseconds).toLocaleString("sv"));

/** The first few, and how many more there are. @param {string[]} names */
export function listed(names, most = 4) {
  const rest = names.length > most ? [`${names.length - most} more`] : [];
  return new Intl.ListFormat("en-GB").format([...names.slice(0, most), ...rest]);
}

/** @param {string} javaClass */
export const shortClass = (javaClass) => javaClass.slice(javaClass.lastIndexOf(".") + 1);

/** Indents JSON without parsing it, which would round long numbers. It may be cut short. @param {string} json */
export function indented(json) {
  let depth = 0;
  const line = (/** @type {number} */ step) => {
    depth += step;
    return `\n${"  ".repeat(Math.max(0, Math.min(depth, MAX_INDENT)))}`;
  };
  const spaced = (/** @type {string} */ token) => {
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    if (token === ",") return token + line(0);
    return token === ":" ? ": " : token;
  };
  return (json.match(JSON_TOKEN) ?? []).map(spaced).join("");
}
