// A record's key, value and headers.

import { h } from "../lib/dom.js";
import { indented } from "../lib/format.js";
import { notice } from "./widgets.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Contents } from "../types.js" */

/** @param {string} text */
export const json = (text) => h("pre.code", {}, indented(text));

/** @param {string} title @param {Child} content */
const part = (title, content) => h("div", {}, h("h4", {}, title), content);

/** @param {Contents} record @param {string} noValue What it means that there is none. */
export function contents({ key, value, headers, cut }, noValue) {
  const lines = headers.map(([name, text]) => `${name}: ${text}`).join("\n");
  return h(
    "div.contents",
    {},
    part("Key", key === null ? h("p.muted", {}, "None") : json(key)),
    part("Value", value === null ? h("p.muted", {}, noValue) : json(value)),
    headers.length > 0 && part("Headers", h("pre.code", {}, lines)),
    cut && notice("idle", "Only its start is shown here. `lockgate tail` prints all of it."),
  );
}
