import { h } from "../lib/dom.js";
import { whole } from "../lib/format.js";
import { links } from "../lib/links.js";
import { Remote } from "../lib/remote.js";
import { connectors, worstFirst } from "../model/live.js";
import { table } from "../parts/table.js";
import { badge, heading, link, loaded, prose } from "../parts/widgets.js";

/** @import { Page } from "../lib/screen.js" */

/** @typedef {{ leader: string, workers: { id: string, tasks: number }[] }} Cluster */

const MAX_NAMES = 12;
const ALONE =
  "One worker runs everything. On Kafka, workers with the same `--group-id` share the tasks and stand in for each other.";

/** @param {Cluster} cluster */
function list({ leader, workers }) {
  const all = [...(connectors.get()?.values() ?? [])].sort(worstFirst);
  const cellsOf = (/** @type {Cluster["workers"][number]} */ { id, tasks }) => {
    const own = all.filter((it) => it.tasks.some((task) => task.worker_id === id));
    const isSilent = own.some((it) =>
      it.tasks.some((task) => task.worker_id === id && task.state === "UNASSIGNED" && task.waiting),
    );
    const names = own.slice(0, MAX_NAMES).map(({ name }) => link(links.connector(name), name));
    const rest = own.length > MAX_NAMES && h("span.muted", {}, `and ${own.length - MAX_NAMES} more`);
    return [
      h("strong", {}, id),
      isSilent ? badge("not answering", "bad") : badge(id === leader ? "leader" : "member", "good"),
      h("span.names", {}, names, rest),
      whole(tasks),
    ];
  };
  return [
    table(["Worker", "State", "Connectors", "#Tasks"], workers, (it) => it.id, cellsOf),
    workers.length === 1 && h("p.muted", {}, prose(ALONE)),
  ];
}

/** @returns {Page} */
export function workersPage() {
  /** @type {Remote<Cluster>} */
  const cluster = new Remote("/cluster", 3000);
  /** @type {Remote<{ lockgate_version: string }>} */
  const about = new Remote("/");
  const render = () => {
    const version = about.get()?.lockgate_version;
    return [heading("Workers", { below: version && `This one runs Lockgate ${version}.` }), loaded(cluster, list)];
  };
  return { title: "Workers", render };
}
