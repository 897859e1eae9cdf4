// One contract: its versions and their readers, how two of them differ, and a row through their chains.

import { isAdmin, path, seesConnectors } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, several, whole } from "../lib/format.js";
import { links } from "../lib/links.js";
import { Remote, remotes } from "../lib/remote.js";
import { stateOfVersion } from "../model/live.js";
import { comparisonPart } from "../parts/comparison.js";
import { askToCutOver, askToRetire, deprecate } from "../parts/life.js";
import { previewPart } from "../parts/preview.js";
import { Finder, table } from "../parts/table.js";
import { badge, button, empty, heading, link, loaded, notice, progress, section } from "../parts/widgets.js";

/** @import { Contract, Definition, Reader, Version } from "../types.js" */
/** @import { Child } from "../lib/dom.js" */
/** @import { Page } from "../lib/screen.js" */

/** @param {(name: string) => string} address @param {string} name */
const linkIfAllowed = (address, name) => (seesConnectors() ? link(address(name), name) : name);

/** @param {string} term @param {Child} text */
const fact = (term, text) => text && h("div", {}, h("dt", {}, term), h("dd", {}, text));

/** @param {string} name @param {Version} it @param {number | undefined} estimate Of its table's rows. */
function versionCard(name, it, estimate) {
  const { version, state, topic, reads, publisher, size, backfill } = it;
  const id = `${name}@${version}`;
  const stored = size && `up to ${several(size.records, "record")}${size.bytes ? `, ${bytes(size.bytes)}` : ""}`;
  const actions = [
    button(it.deprecated ? "Undo deprecation" : "Deprecate", () => deprecate(name, it), "small", {
      "data-key": "life",
    }),
    button("Retire", () => askToRetire(name, it), "small"),
  ];
  return h(
    "article.card.version",
    { "data-key": id, "aria-label": id },
    h("header", {}, h("h3", {}, id), badge(stateOfVersion(it))),
    h(
      "dl",
      {},
      fact("Topic", topic ? linkIfAllowed(links.topic, topic) : `none; applied to ${reads} as it is read`),
      fact("Source", publisher && linkIfAllowed(links.connector, publisher)),
      fact("Holds", stored),
      fact("Backfill", backfill && `${several(backfill.rows, "row")} read${backfill.paused ? ", paused" : ""}`),
    ),
    state === "backfilling" && progress(`Backfill of ${id}`, backfill?.rows ?? 0, backfill && estimate),
    state === "unpublished" && notice("idle", `To publish it, add \`${name}\` to a source's option \`contracts\`.`),
    it.stalled
      ? notice("idle", `${publisher} has stopped for a cause that is not in this version.`)
      : notice("bad", it.error),
    isAdmin() && state !== "retired" && h("div.actions", {}, actions),
  );
}

/** @param {Contract} contract @param {Finder} finder */
function readers({ name, versions }, finder) {
  const all = versions.flatMap(({ version, readers = [] }) => readers.map((reader) => ({ ...reader, version })));
  if (all.length === 0) {
    const id = `${name}@${versions.at(-1)?.version}`;
    return empty(
      "Nobody reads it yet",
      `Give a sink the option \`contracts=${id}\`, or point a consumer at its topic.`,
    );
  }
  const cellsOf = (/** @type {Reader & { version: number }} */ it) => {
    const targets = versions.filter(({ version, state }) => version !== it.version && state !== "retired");
    const cutOver = () =>
      askToCutOver(
        name,
        it,
        targets.map((target) => target.version),
      );
    return [
      it.kind === "sink" ? linkIfAllowed(links.connector, it.name) : it.name,
      it.kind === "sink" ? "sink" : "consumer group",
      `${name}@${it.version}${it.through ? ` through ${it.through}` : ""}`,
      badge(it.state),
      whole(it.lag),
      isAdmin() && targets.length > 0 && !it.through && button("Cut over", cutOver, "small"),
    ];
  };
  const titles = ["Reader", "Kind", "Reads", "State", "#Unread", "#"];
  return finder.paged(all, (shown) => table(titles, shown, (it) => `${it.version} ${it.kind} ${it.name}`, cellsOf));
}

/** @param {string} name @returns {Page} */
export function contractPage(name) {
  /** @type {Remote<Contract>} */
  const contract = new Remote(path`/contracts/${name}`, 3000);
  /** @type {(route: string) => Remote<Definition>} */
  const definitions = remotes(15_000);
  /** @type {(route: string) => Remote<Record<string, number>>} */
  const estimates = remotes();
  const definitionOf = (/** @type {number} */ version) =>
    definitions(path`/contracts/${name}/versions/${version}`).get();
  const estimateOf = (/** @type {Version} */ { version, publisher, backfill }) =>
    isAdmin() && publisher && backfill
      ? estimates(path`/connectors/${publisher}/estimates`).get()?.[definitionOf(version)?.from ?? ""]
      : undefined;
  const [comparison, preview, finder] = [comparisonPart(name), previewPart(name, definitionOf), new Finder(20)];

  const body = (/** @type {Contract} */ it) =>
    h(
      "div.page",
      {},
      notice("warn", it.warning),
      h(
        "div.cards",
        {},
        it.versions.map((version) => versionCard(name, version, estimateOf(version))),
      ),
      section("Readers", null, readers(it, finder)),
      comparison(it.versions.map(({ version }) => version)),
      isAdmin() && it.versions.some(({ state }) => state !== "retired") && preview(),
    );
  const render = () => {
    const latest = contract.get()?.versions.at(-1);
    const definition = latest && definitionOf(latest.version);
    const key = definition?.key.length ? `, by ${definition.key.join(", ")}` : "";
    const below = definition && `From ${definition.from}${key}`;
    return [heading(name, { above: link(links.contracts, "Contracts"), below }), loaded(contract, body)];
  };
  return { title: name, render };
}
