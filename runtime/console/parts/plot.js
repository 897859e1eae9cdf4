// A figure over the last minutes, as far as this page has been watching.

import { h, svg } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { HISTORY_MS } from "../model/live.js";

/** @import { Sample } from "../model/live.js" */

const [WIDTH, HEIGHT] = [600, 100];
const SHORTEST_SPAN_MS = 30_000;

/** The next of 1, 2, 5, 10 and so on. @param {number} value */
function roundedUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 5].find((step) => step * unit >= value) ?? 10);
}

/** A sample without the figure leaves a gap.
 * @param {string} title @param {Sample[]} samples @param {"rate" | "lag"} figure
 * @param {(value: number | undefined) => string} format */
export function plot(title, samples, figure, format) {
  const now = samples.at(-1)?.at ?? 0;
  const span = Math.min(HISTORY_MS, Math.ceil((now - (samples[0]?.at ?? 0) + 1) / SHORTEST_SPAN_MS) * SHORTEST_SPAN_MS);
  const peak = Math.max(0, ...samples.map((sample) => sample[figure] ?? 0));
  const top = roundedUp(peak || 1);
  /** @type {[number, number][][]} */
  const runs = [[]];
  for (const { at, [figure]: value } of samples) {
    if (value === undefined) runs.push([]);
    else runs.at(-1)?.push([WIDTH * (1 - (now - at) / span), HEIGHT * (1 - value / top)]);
  }
  const drawn = runs.filter((run) => run.length > 0);
  const line = drawn.map((run) => `M${run.join("L")}`).join("");
  const area = drawn.map((run) => `M${run[0]?.[0]},${HEIGHT}L${run.join("L")}V${HEIGHT}Z`).join("");
  const label = `${title}: at most ${format(peak)} in the last ${duration(span / 1000)}`;
  return h(
    "figure.card.plot",
    {},
    h("figcaption", {}, h("span.muted", {}, title), h("strong", {}, format(samples.at(-1)?.[figure]))),
    h("small", {}, format(top)),
    svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": label },
      svg("path", { class: "rules", d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0,${y}H${WIDTH}`).join("") }),
      svg("path", { class: "area", d: area }),
      svg("path", { class: "line", d: line }),
    ),
    h("div.axis", {}, h("small", {}, `${duration(span / 1000)} ago`), h("small", {}, "now")),
  );
}
