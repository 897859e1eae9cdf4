// One topic: who uses it, and its latest records, decoded.

import { isAdmin, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, several, time } from "../lib/format.js";
import { links } from "../lib/links.js";
import { Remote } from "../lib/remote.js";
import { lanesOf } from "../model/lanes.js";
import { connectors, overview } from "../model/live.js";
import { contents } from "../parts/contents.js";
import { flow, flowTitles } from "../parts/flow.js";
import { Finder } from "../parts/table.js";
import { badge, button, checkbox, empty, heading, link, loaded, section } from "../parts/widgets.js";

/** @import { Latest } from "../types.js" */
/** @import { Page } from "../lib/screen.js" */

const FOLLOW_MS = 2000;
const SUMMARY_LENGTH = 200;

/** @param {Latest["records"][number]} record */
function row(record) {
  const { partition, offset, timestamp_ms: timestamp, key, value } = record;
  const summary = h(
    "summary",
    {},
    h("span.muted", {}, time(timestamp)),
    h("span.muted", { title: "partition:offset" }, `${partition}:${offset}`),
    h("span.mono", {}, key?.slice(0, SUMMARY_LENGTH)),
    h("span.mono", {}, value?.slice(0, SUMMARY_LENGTH) ?? badge("tombstone")),
  );
  return h(
    "details.record",
    { "data-key": `${partition}:${offset}` },
    summary,
    contents(record, "None: its key is deleted."),
  );
}

/** @param {Latest} latest */
const sizeOf = ({ partitions, offsets, bytes: size }) =>
  [several(partitions, "partition"), `up to ${several(offsets, "record")}`, ...(size ? [bytes(size)] : [])].join(" · ");

/** @param {string} name @returns {Page} */
export function topicPage(name) {
  const route = path`/topics/${name}/latest`;
  /** @type {Remote<Latest>} */
  let latest = new Remote(route);
  let follows = false;
  const finder = new Finder();
  const follow = (/** @type {boolean} */ wanted) => {
    follows = wanted;
    latest = Object.assign(new Remote(route, follows ? FOLLOW_MS : undefined), { value: latest.value });
  };
  const list = (/** @type {Latest} */ { records }) => {
    if (records.length === 0)
      return empty("No records", "Nothing has been committed to this topic, or all has expired.");
    const found = records.filter(({ key, value }) => finder.matches(key ?? "", value ?? ""));
    return finder.paged(found, (shown) => h("div.card.records", {}, shown.map(row)));
  };
  const render = () => {
    const [wiring, all] = [overview.get(), connectors.get()];
    const lanes = wiring && all ? lanesOf(wiring, all).filter((lane) => lane.isTopic && lane.name === name) : [];
    const tools = [
      finder.box("Filter these"),
      checkbox("Follow", follows, follow),
      button("Refresh", () => latest.expire()),
    ];
    return [
      heading(name, { above: link(links.topics, "Topics"), below: latest.value && sizeOf(latest.value) }),
      lanes.length > 0 && h("div.card.flows", {}, flowTitles(), flow(lanes)),
      isAdmin()
        ? section("Latest records", tools, loaded(latest, list))
        : empty("Records are for admins", "Sign in as an admin to read them."),
    ];
  };
  return { title: name, render };
}
