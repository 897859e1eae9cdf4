import { seesConnectors } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { links } from "../lib/links.js";
import { Remote } from "../lib/remote.js";
import { overview, stateOfVersion, toneOf } from "../model/live.js";
import { Finder, table } from "../parts/table.js";
import { badge, command, empty, heading, link, loaded } from "../parts/widgets.js";

/** @import { Page } from "../lib/screen.js" */

const none = () =>
  empty(
    "No contracts yet",
    "A contract is a public schema for a table, with versions. Its readers go on while the table changes beneath it. " +
      "Draft one from a table that a source captures, read it over, and apply it:",
    command("lockgate contract draft TABLE --connector SOURCE --out contracts\nlockgate apply contracts"),
  );

/** @returns {Page} */
export function contractsPage() {
  /** @type {Remote<string[]>} */
  const names = new Remote("/contracts", 8000);
  const finder = new Finder();
  const list = (/** @type {string[]} */ shown) => {
    const versions = Map.groupBy((seesConnectors() && overview.get()?.versions) || [], (it) => it.name);
    const titles = seesConnectors() ? ["Contract", "Versions", "From"] : ["Contract"];
    const cellsOf = (/** @type {string} */ name) => {
      const own = versions.get(name) ?? [];
      const states = own.map((it) => badge(`v${it.version} ${stateOfVersion(it)}`, toneOf(stateOfVersion(it))));
      return [link(links.contract(name), name), h("span.names", {}, states), own.at(-1)?.from].slice(0, titles.length);
    };
    return table(titles, shown, (name) => name, cellsOf);
  };
  const render = () => [
    heading("Contracts", { actions: finder.box("Filter by name") }),
    loaded(names, (all) =>
      all.length
        ? finder.paged(
            all.filter((name) => finder.matches(name)),
            list,
          )
        : none(),
    ),
  ];
  return { title: "Contracts", render };
}
