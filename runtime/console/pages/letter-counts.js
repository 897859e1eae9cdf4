import { whole } from "../lib/format.js";
import { links } from "../lib/links.js";
import { letterCounts } from "../model/live.js";
import { Finder, table } from "../parts/table.js";
import { empty, heading, link, loaded } from "../parts/widgets.js";

/** @import { LetterCount } from "../types.js" */
/** @import { Page } from "../lib/screen.js" */

const none = () =>
  empty(
    "No dead letters",
    "A bad record stops its connector. With `errors.tolerance=all`, or `on_misfit: dead-letter` in a contract, " +
      "it is set aside here instead, to be sent again once its cause is mended.",
  );

/** @param {LetterCount} count */
const cellsOf = ({ connector, topic, open, more }) => [
  link(links.letters(connector), connector),
  topic,
  `${whole(open)}${more ? "+" : ""}`,
];

/** @returns {Page} */
export function letterCountsPage() {
  const finder = new Finder();
  const list = (/** @type {LetterCount[]} */ all) =>
    finder.paged(
      all.filter((it) => finder.matches(it.connector)).sort((a, b) => b.open - a.open),
      (shown) => table(["Connector", "Topic", "#Open letters"], shown, (it) => it.connector, cellsOf),
    );
  const render = () => [
    heading("Dead letters", { actions: finder.box("Filter by connector") }),
    loaded(letterCounts, (all) => (all.length ? list(all) : none())),
  ];
  return { title: "Dead letters", render };
}
