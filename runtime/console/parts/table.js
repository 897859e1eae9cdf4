// Tables, and the filter and paging that keep a long list usable.

import { h } from "../lib/dom.js";
import { whole } from "../lib/format.js";
import { button, input } from "./widgets.js";

/** @import { Child } from "../lib/dom.js" */

/** A title that starts with `#` is of a column of figures. On a phone each row becomes a block, with its titles.
 * @template T @param {string[]} titles @param {T[]} items @param {(item: T) => string} keyOf
 * @param {(item: T) => Child[]} cellsOf */
export function table(titles, items, keyOf, cellsOf) {
  const columns = titles.map((title) => ({ text: title.replace("#", ""), kind: title[0] === "#" ? "figure" : "" }));
  const cell = (/** @type {Child} */ content, /** @type {number} */ index) =>
    h(`td.${columns[index]?.kind}`, { "data-title": columns[index]?.text }, content);
  const head = columns.map(({ text, kind }) => h(`th.${kind}`, { scope: "col" }, text));
  const rows = items.map((item) => h("tr", { "data-key": keyOf(item) }, cellsOf(item).map(cell)));
  return h("div.card.table", {}, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows)));
}

export class Finder {
  text = "";
  #step;
  #pages = 1;

  /** @param {number} step How many are shown at first, and with each press. */
  constructor(step = 50) {
    this.#step = step;
  }

  /** The key `/` leads here. @param {string} label */
  box(label) {
    const set = (/** @type {string} */ text) => {
      this.text = text;
      this.#pages = 1;
    };
    return input(this.text, set, { type: "search", "aria-label": label, placeholder: `${label}  ( / )` });
  }

  /** Whether each word of the filter is in one of `texts`. @param {...string} texts */
  matches(...texts) {
    const all = texts.join(" ").toLowerCase();
    const words = this.text.toLowerCase().split(/\s+/);
    return words.every((word) => all.includes(word));
  }

  /** @template T @param {T[]} items @param {(shown: T[]) => Child} render */
  paged(items, render) {
    const shown = items.slice(0, this.#step * this.#pages);
    const more = [
      h("span.muted", {}, `${whole(shown.length)} of ${whole(items.length)}`),
      button("Show more", () => this.#pages++),
    ];
    return h(
      "div.stack",
      {},
      items.length ? render(shown) : h("p.card.muted", {}, "Nothing matches the filter."),
      shown.length < items.length && h("div.actions.centre", {}, more),
    );
  }
}
