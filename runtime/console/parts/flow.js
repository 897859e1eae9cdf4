// Draws lanes as sources → contract versions → topics → readers. Every row is equally high, so nothing is measured.

import { h, svg } from "../lib/dom.js";
import { several } from "../lib/format.js";
import { links } from "../lib/links.js";
import { mostTelling } from "../model/lanes.js";
import { stateOfVersion, toneOf, worstFirst } from "../model/live.js";

/** @import { End, Lane } from "../model/lanes.js" */

const TITLES = ["Sources", "Contract versions", "Topics", "Sinks and groups"];
const MAX_ROWS = 8;
/** Where the sources end and the lanes begin, and where the lanes end and the readers begin, as in flow.css. */
const GAPS = { writers: [22, 29], readers: [78, 71] };

/** @param {Omit<End, "flows">} end */
function node({ id, name, href, state, tone, detail }) {
  const words = [tone !== "good" || !detail ? state : "", detail].filter(Boolean).join(" · ");
  const text = [h("strong", {}, name), h("small", {}, words)];
  return h(`${href ? "a" : "div"}.node.${tone}`, { href, title: `${name}: ${words}`, "data-key": id }, text);
}

/** @param {number} count @param {string} noun @param {string} href */
const more = (count, noun, href) => count > 0 && h("a.node.more", { href }, several(count, `more ${noun}`));

/** Those in trouble are never the ones left out. @param {End[]} ends */
function fewOf(ends) {
  const all = [...new Map(ends.map((end) => [end.id, end])).values()];
  const shown = all.length > MAX_ROWS ? all.sort(worstFirst).slice(0, MAX_ROWS - 1) : all;
  return { shown, hidden: all.length - shown.length, rows: Math.min(all.length, MAX_ROWS) };
}

/** @param {Lane} lane */
function laneRow({ name, isTopic, version }) {
  const topic = h("a.node.topic", { href: links.topic(name), title: name }, h("strong", {}, name));
  if (!version) return h("div.lane", {}, isTopic ? topic : h("span.gap", {}, name));
  const [id, state, { backfill }] = [`${version.name}@${version.version}`, stateOfVersion(version), version];
  const detail = backfill ? several(backfill.rows, "row") : "";
  const own = node({ id, name: id, href: links.contract(version.name), state, tone: toneOf(state), detail });
  return h("div.lane", {}, own, topic);
}

export const flowTitles = () =>
  h(
    "div.flow-titles",
    { "aria-hidden": "true" },
    TITLES.map((title) => h("span", {}, title)),
  );

/** @param {Lane[]} all */
export function flow(all) {
  const lanes = all.length > MAX_ROWS ? mostTelling(all).slice(0, MAX_ROWS - 1) : all;
  const laneRows = Math.min(all.length, MAX_ROWS);
  const sides = { writers: fewOf(all.flatMap((it) => it.writers)), readers: fewOf(all.flatMap((it) => it.readers)) };
  const height = Math.max(laneRows, sides.writers.rows, sides.readers.rows);
  const middleOf = (/** @type {number} */ row, /** @type {number} */ rows) => (height - rows) / 2 + row + 0.5;

  const edges = (/** @type {"writers" | "readers"} */ side) =>
    sides[side].shown.flatMap((end, row) => {
      const [[outer = 0, inner = 0], from] = [GAPS[side], middleOf(row, sides[side].rows)];
      const has = (/** @type {Lane} */ lane) => lane[side].some((other) => other.id === end.id);
      const rows = lanes.flatMap((lane, index) => (has(lane) ? index : []));
      if (all.some((lane) => has(lane) && !lanes.includes(lane))) rows.push(lanes.length);
      return rows.map((index) => {
        const [to, bend] = [middleOf(index, laneRows), (outer + inner) / 2];
        const d = `M${outer},${from}C${bend},${from} ${bend},${to} ${inner},${to}`;
        return svg("path", { d, class: `${side} ${end.tone}${end.flows ? " flows" : ""}` });
      });
    });
  const column = (/** @type {"writers" | "readers"} */ side, /** @type {string} */ noun) =>
    h(`div.column.${side}`, {}, sides[side].shown.map(node), more(sides[side].hidden, noun, links.connectors));
  const box = { viewBox: `0 0 100 ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" };
  const rest = more(all.length - lanes.length, "topic", links.topics);
  return h(
    "div.flow",
    {},
    svg("svg", box, edges("writers"), edges("readers")),
    column("writers", "source"),
    h("div.column.lanes", {}, lanes.map(laneRow), rest && h("div.lane", {}, rest)),
    column("readers", "reader"),
  );
}
