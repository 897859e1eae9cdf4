import { listed } from "../lib/format.js";
import { links } from "../lib/links.js";
import { lanesOf } from "../model/lanes.js";
import { connectors, overview } from "../model/live.js";
import { Finder, table } from "../parts/table.js";
import { empty, heading, link, loaded } from "../parts/widgets.js";

/** @import { Overview } from "../types.js" */
/** @import { Page } from "../lib/screen.js" */
/** @import { End } from "../model/lanes.js" */

/** @param {End[]} ends */
const namesOf = (ends = []) =>
  listed(
    ends.map((end) => end.name),
    3,
  );

const none = () =>
  empty(
    "No topics yet",
    "A source makes its topics when it has its first records.",
    link(links.connectors, "See the connectors"),
  );

/** @returns {Page} */
export function topicsPage() {
  const finder = new Finder();
  const list = (/** @type {Overview} */ wiring) => {
    const lanes = new Map(lanesOf(wiring, connectors.get() ?? new Map()).map((lane) => [lane.name, lane]));
    const cellsOf = (/** @type {[string, number]} */ [name, partitions]) => {
      const { version, writers, readers } = lanes.get(name) ?? {};
      const contract = version && link(links.contract(version.name), `${version.name}@${version.version}`);
      return [link(links.topic(name), name), contract, namesOf(writers), namesOf(readers), partitions];
    };
    const titles = ["Topic", "Contract", "Written by", "Read by", "#Partitions"];
    const found = Object.entries(wiring.topics).filter(([name]) => finder.matches(name));
    return finder.paged(found, (shown) => table(titles, shown, ([name]) => name, cellsOf));
  };
  const render = () => [
    heading("Topics", { actions: finder.box("Filter by name") }),
    loaded(overview, (wiring) => (Object.keys(wiring.topics).length ? list(wiring) : none())),
  ];
  return { title: "Topics", render };
}
