// Two versions' fields side by side, with those marked that would break a reader.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { remotes } from "../lib/remote.js";
import { table } from "./table.js";
import { badge, loaded, notice, prose, section, select } from "./widgets.js";

/** @import { Comparison, Objection } from "../types.js" */
/** @import { Remote } from "../lib/remote.js" */

/** @typedef {Comparison["fields"][number]} Field */

/** @param {Field} field @param {Objection[]} reasons */
function change({ old, new: now }, reasons) {
  const told = (/** @type {Objection} */ { breaks, cause }) =>
    h("div", {}, badge(breaks ? `breaks ${breaks}` : "breaking", "bad"), " ", h("small", {}, prose(cause)));
  if (reasons.length) return reasons.map(told);
  if (old === now) return null;
  const loss = old?.includes("default") && h("small", {}, " old readers get its default");
  if (now === null) return [badge("removed", "warn"), loss];
  return badge(old === null ? "added" : "changed", "busy");
}

/** @param {Comparison} comparison @param {string} old @param {string} now */
function sideBySide({ verdict, reasons, fields }, old, now) {
  const ofField = (/** @type {Field} */ field) => reasons.filter((reason) => reason.path === field.path);
  const others = reasons.filter((reason) => fields.every((field) => field.path !== reason.path));
  // What breaks comes first, and then what has changed.
  const weightOf = (/** @type {Field} */ it) => (ofField(it).length ? 2 : Number(it.old !== it.new));
  const typeOf = (/** @type {string | null} */ type) => h(type ? "span.mono" : "span.muted", {}, type ?? "–");
  const isPair = old !== now;
  const titles = isPair ? ["Field", old, now, "Change"] : ["Field", "Type"];
  const cellsOf = (/** @type {Field} */ it) =>
    [h("strong.mono", {}, it.path), typeOf(it.old), typeOf(it.new), change(it, ofField(it))].slice(0, titles.length);
  const summary =
    verdict === "breaking"
      ? `A reader of ${old} needs changes before it is cut over to ${now}, or the other way round.`
      : `Readers of either can read the other: ${old} and ${now} could share a topic.`;
  return [
    isPair && h("p.muted", {}, summary),
    notice("warn", others.map((it) => `${it.path || it.part}: ${it.cause}`).join("\n")),
    table(
      titles,
      fields.toSorted((a, b) => weightOf(b) - weightOf(a)),
      (it) => it.path,
      cellsOf,
    ),
  ];
}

/** @param {string} name */
export function comparisonPart(name) {
  /** @type {(route: string) => Remote<Comparison>} */
  const comparisons = remotes(15_000);
  /** @type {{ old?: string, now?: string }} */
  const chosen = {};
  return (/** @type {number[]} */ versions) => {
    const { now = String(versions.at(-1)), old = String(versions.at(-2) ?? now) } = chosen;
    /** @type {[string, string][]} */
    const choices = versions.map((version) => [String(version), `${name}@${version}`]);
    const tools = [
      select(old, choices, (old) => Object.assign(chosen, { old }), { "aria-label": "Old version" }),
      h("span.muted", {}, "to"),
      select(now, choices, (now) => Object.assign(chosen, { now }), { "aria-label": "New version" }),
    ];
    const comparison = comparisons(path`/contracts/${name}/comparison?old=${old}&new=${now}`);
    const body = loaded(comparison, (it) => sideBySide(it, `${name}@${old}`, `${name}@${now}`));
    return section("Fields", versions.length > 1 && tools, body);
  };
}
