import { isAdmin } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, rate, shortClass } from "../lib/format.js";
import { links } from "../lib/links.js";
import { connectors, wiringOf, worstFirst } from "../model/live.js";
import { Finder, table } from "../parts/table.js";
import { badge, heading, link, loaded } from "../parts/widgets.js";
import { firstSteps } from "./overview.js";

/** @import { Page } from "../lib/screen.js" */
/** @import { Connector } from "../model/live.js" */

/** @param {Connector} connector */
const classOf = ({ name }) => shortClass(wiringOf(name)?.class ?? "");

/** @param {Connector} it */
const cellsOf = (it) => [
  link(links.connector(it.name), it.name),
  badge(it.state),
  [it.type, " ", h("span.muted", {}, classOf(it))],
  it.tasks.length,
  rate(it.rate),
  duration(it.lag),
];

/** @returns {Page} */
export function connectorsPage() {
  const finder = new Finder();
  const list = (/** @type {Map<string, Connector>} */ all) => {
    const wanted = (/** @type {Connector} */ it) =>
      finder.matches(it.name, it.state, it.type, classOf(it), ...it.tasks.map((task) => task.worker_id));
    return finder.paged([...all.values()].filter(wanted).sort(worstFirst), (shown) =>
      table(["Name", "State", "Kind", "#Tasks", "#Rate", "#Lag"], shown, (it) => it.name, cellsOf),
    );
  };
  const render = () => {
    const add = isAdmin() && h("a.button.primary", { href: links.newConnector }, "New connector");
    return [
      heading("Connectors", { actions: [finder.box("Filter by name or state"), add] }),
      loaded(connectors, (all) => (all.size ? list(all) : firstSteps())),
    ];
  };
  return { title: "Connectors", render };
}
