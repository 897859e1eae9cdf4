// One connector: its state and the cause, its figures, its tasks and its options.

import { call, isAdmin, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, duration, rate, shortClass, whole } from "../lib/format.js";
import { links } from "../lib/links.js";
import { Remote } from "../lib/remote.js";
import { endsOf, lanesOf } from "../model/lanes.js";
import { connectors, overview, stateOfTask, wiringOf } from "../model/live.js";
import { problemsOf } from "../model/problems.js";
import { act, ask } from "../parts/dialog.js";
import { flow, flowTitles } from "../parts/flow.js";
import { plot } from "../parts/plot.js";
import { problemCard, restart } from "../parts/problem.js";
import { Finder, table } from "../parts/table.js";
import { badge, button, empty, heading, link, loaded, notice, progress, section, tiles } from "../parts/widgets.js";

/** @import { Backlog, Task } from "../types.js" */
/** @import { Child } from "../lib/dom.js" */
/** @import { Page } from "../lib/screen.js" */
/** @import { Connector } from "../model/live.js" */

/** @param {Connector} connector */
function askToDelete({ name, type }) {
  const upstream = " A replication slot stays too, and holds WAL until you drop it.";
  ask({
    title: `Delete ${name}?`,
    body: () => h("p", {}, "Its offsets stay, for a new connector of this name.", type === "source" && upstream),
    verb: "Delete",
    isDangerous: true,
    run: async () => {
      await call("DELETE", path`/connectors/${name}`);
      location.hash = links.connectors;
      return `Deleted ${name}.`;
    },
  });
}

/** @param {Connector} connector */
function controls(connector) {
  const { name } = connector;
  const isRunning = connector.connector.state === "RUNNING";
  const toggle = () =>
    act(async () => {
      await call("PUT", path`/connectors/${name}/${isRunning ? "pause" : "resume"}`);
      return `${isRunning ? "Paused" : "Resumed"} ${name}.`;
    });
  return [
    button(isRunning ? "Pause" : "Resume", toggle, isRunning ? "" : "primary", { "data-key": "toggle" }),
    isRunning && button("Restart", () => restart([name])),
    h("a.button", { href: links.options(name), "data-key": "edit" }, "Edit options"),
    button("Delete", () => askToDelete(connector)),
  ];
}

/** @param {Connector} connector @param {Backlog} backlog */
function figures({ name, tasks, type }, backlog) {
  const total = (/** @type {"records" | "retries" | "dead_letters"} */ count) =>
    whole(tasks.reduce((sum, task) => sum + (task[count] ?? 0), 0));
  /** @type {[string, Child][]} */
  const all = [
    ["Records since its start", total("records")],
    ["Retries", total("retries")],
    ["Dead letters since its start", link(links.letters(name), total("dead_letters"))],
  ];
  if (backlog.bytes !== undefined) {
    all.push([backlog.note?.includes("WAL") ? "Retained WAL" : "Waiting upstream", bytes(backlog.bytes)]);
  }
  if (backlog.messages !== undefined) {
    all.push([type === "sink" ? "Unread records" : "Messages waiting", whole(backlog.messages)]);
  }
  if (backlog.lag_seconds) all.push(["Oldest unread record", duration(backlog.lag_seconds)]);
  return tiles(all);
}

/** @param {Task} task */
function snapshot({ snapshot }) {
  if (!snapshot) return null;
  const { rows, estimated_rows: estimate } = snapshot;
  const text = `${whole(rows)}${estimate ? ` of about ${whole(estimate)}` : ""} rows`;
  return h("div.card.stack", {}, h("p", {}, h("strong", {}, "Snapshot "), text), progress("Snapshot", rows, estimate));
}

/** @param {Connector} connector */
const destinations = ({ destinations }) =>
  table(
    ["Destination", "State", "#Delivered", "#Refused"],
    destinations,
    (it) => it.name,
    (it) => [it.name, badge(it.state), whole(it.delivered ?? 0), whole(it.refused ?? 0)],
  );

/** @param {Task[]} tasks */
const taskTable = (tasks) =>
  table(
    ["Task", "State", "Worker", "#Records", "#Lag"],
    tasks,
    (it) => String(it.id),
    (it) => [it.id, badge(stateOfTask(it)), it.worker_id, whole(it.records ?? 0), duration(it.lag_seconds)],
  );

/** @param {Record<string, string>} config */
const optionTable = (config) =>
  table(
    ["Option", "Value"],
    Object.entries(config),
    ([option]) => option,
    (texts) => texts.map((text) => h("span.mono", {}, text)),
  );

/** @param {string} name @returns {Page} */
export function connectorPage(name) {
  /** @type {Remote<Backlog>} */
  const backlog = new Remote(path`/connectors/${name}/backlog`, 4000);
  /** @type {Remote<Record<string, string>>} */
  const config = new Remote(path`/connectors/${name}/config`, 15_000);
  const tasks = new Finder(10);

  const body = (/** @type {Connector} */ connector, /** @type {Map<string, Connector>} */ all) => {
    const wiring = overview.get();
    const lanes = (wiring ? lanesOf(wiring, all) : []).filter((lane) =>
      endsOf(lane).some((end) => end.id === `connector ${name}`),
    );
    const isHeld = connector.connector.state !== "RUNNING";
    const piling = backlog.get()?.note ? ` Meanwhile: ${backlog.get()?.note}` : "";
    return [
      h("div.stack", {}, problemsOf([connector]).map(problemCard)),
      isHeld && notice("idle", `It is ${connector.state}, and goes on from its offsets when it is resumed.${piling}`),
      h("div.stack", {}, connector.tasks.map(snapshot)),
      h("div.pair", {}, plot("Rate", connector.samples, "rate", rate), plot("Lag", connector.samples, "lag", duration)),
      figures(connector, backlog.get() ?? {}),
      lanes.length > 0 && section("Pipeline", null, h("div.card.flows", {}, flowTitles(), flow(lanes))),
      connector.destinations.length > 0 && section("Destinations", null, destinations(connector)),
      connector.tasks.length > 0 && section("Tasks", null, tasks.paged(connector.tasks, taskTable)),
      section("Options", null, loaded(config, optionTable)),
    ];
  };
  const render = () => {
    const connector = connectors.get()?.get(name);
    const gone = () => empty("There is no such connector", "It may have been deleted.");
    return [
      heading(name, {
        above: link(links.connectors, "Connectors"),
        beside: connector && badge(connector.state),
        below: connector && [connector.type, shortClass(wiringOf(name)?.class ?? "")].filter(Boolean).join(" · "),
        actions: connector && isAdmin() && controls(connector),
      }),
      loaded(connectors, (all) => (connector ? h("div.page", {}, body(connector, all)) : gone())),
    ];
  };
  return { title: name, render };
}
