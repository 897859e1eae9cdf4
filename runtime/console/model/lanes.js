// The wiring as lanes: each is one topic, with its contract version, its writers and its readers.

import { compact, duration, rate, several } from "../lib/format.js";
import { links } from "../lib/links.js";
import { openLettersOf, pullers, stateOfVersion, toneOf, worstFirst } from "./live.js";

/** @import { NamedVersion, Overview } from "../types.js" */
/** @import { Connector, Tone } from "./live.js" */

/** @typedef {{ id: string, name: string, href?: string, state: string, tone: Tone, detail: string,
 *   flows: boolean }} End */
/** A lane with no topic is a relay, or stands for topics yet to come.
 * @typedef {{ name: string, isTopic: boolean, version?: NamedVersion, writers: End[], readers: End[] }} Lane */
/** Lanes that share a writer or a reader. @typedef {{ lanes: Lane[], tone: Tone }} Pipeline */

/** @param {Connector} connector @returns {End} */
function endOf({ name, state, tone, rate: perSecond, lag }) {
  const isMoving = tone === "good" || state === "snapshot";
  const figures = [isMoving && perSecond !== undefined && rate(perSecond), lag && `lag ${duration(lag)}`];
  const detail = figures.filter(Boolean).join(" · ");
  const end = { id: `connector ${name}`, name, href: links.connector(name), state, tone, detail, flows: !!perSecond };
  const letters = tone === "good" && openLettersOf(name);
  return letters ? { ...end, state: letters, tone: "warn" } : end;
}

/** @param {Connector} relay @returns {End[]} */
function destinationsOf(relay) {
  return relay.destinations.map(({ name, state, delivered = 0 }) => ({
    ...endOf(relay),
    id: `destination ${name} of ${relay.name}`,
    name,
    state,
    tone: toneOf(state),
    detail: several(delivered, "message"),
  }));
}

/** Kafka's consumer groups, and the consumers that pull over HTTP. @param {Overview} overview
 * @returns {{ topic: string, end: End }[]} */
function outsideReaders({ groups }) {
  const endOfReader = (/** @type {string} */ name, /** @type {string} */ state, /** @type {number} */ lag) => {
    return { id: `group ${name}`, name, state, tone: toneOf(state), detail: `${compact(lag)} unread`, flows: false };
  };
  const pulling = (pullers.get() ?? []).map(({ topic, name, lag }) => {
    return { topic, end: { ...endOfReader(name, "pulls", lag), id: `/topics/${topic}/consumers/${name}` } };
  });
  // On Kafka a group keeps such a consumer's place.
  const others = groups.filter(({ name }) => pulling.every(({ end }) => !name.endsWith(end.id)));
  const ofGroups = others.flatMap(({ name, members, lag }) => {
    const total = Object.values(lag).reduce((a, b) => a + b, 0);
    const end = endOfReader(name, members ? "running" : "stopped", total);
    return Object.keys(lag).map((topic) => ({ topic, end }));
  });
  return [...ofGroups, ...pulling];
}

/** @param {Overview} overview @param {Map<string, Connector>} connectors @returns {Lane[]} */
export function lanesOf(overview, connectors) {
  /** @type {Map<string, Lane>} */
  const byTopic = new Map();
  const laneOf = (/** @type {string} */ name) => {
    const lane = byTopic.get(name) ?? { name, isTopic: true, writers: [], readers: [] };
    byTopic.set(name, lane);
    return lane;
  };
  const versions = new Map(overview.versions.map((it) => [`${it.name}@${it.version}`, it]));
  for (const version of overview.versions) {
    if (version.topic) laneOf(version.topic).version = version;
  }
  /** @type {Lane[]} */
  const others = [];
  for (const [name, wiring] of Object.entries(overview.connectors)) {
    const connector = connectors.get(name);
    if (!connector) continue;
    const [end, isSource] = [endOf(connector), connector.type === "source"];
    const ofContracts = wiring.contracts.flatMap((id) => versions.get(id)?.topic ?? versions.get(id)?.reads ?? []);
    const topics = new Set([...ofContracts, ...wiring.topics]);
    for (const topic of topics) laneOf(topic)[isSource ? "writers" : "readers"].push(end);
    const readers = isSource ? destinationsOf(connector) : [end];
    if (topics.size === 0 || connector.destinations.length) {
      const what = connector.destinations.length ? "relayed, with no topic" : "no topic yet";
      others.push({ name: what, isTopic: false, writers: isSource ? [end] : [], readers });
    }
  }
  for (const { topic, end } of outsideReaders(overview)) laneOf(topic).readers.push(end);
  const isInUse = (/** @type {Lane} */ lane) => lane.version?.state !== "retired" || lane.readers.length > 0;
  return [...[...byTopic.values()].filter(isInUse), ...others];
}

/** @param {Lane} lane */
export const endsOf = (lane) => [...lane.writers, ...lane.readers];

/** @param {Lane[]} lanes @returns {Tone} */
const toneOfLanes = (lanes) => lanes.flatMap(endsOf).sort(worstFirst)[0]?.tone ?? "good";

/** First those whose version is at fault, then those with an end in trouble, then those that are read.
 * @param {Lane[]} lanes */
export function mostTelling(lanes) {
  const isAtFault = (/** @type {Lane} */ { version }) => !!version && stateOfVersion(version) === "failed";
  const ranked = lanes.map((lane) => ({ lane, fault: Number(isAtFault(lane)), tone: toneOfLanes([lane]) }));
  ranked.sort((a, b) => b.fault - a.fault || worstFirst(a, b) || b.lane.readers.length - a.lane.readers.length);
  return ranked.map(({ lane }) => lane);
}

/** Those in trouble come first. @param {Lane[]} lanes @returns {Pipeline[]} */
export function pipelinesOf(lanes) {
  const touching = Map.groupBy(
    lanes.flatMap((lane) => endsOf(lane).map((end) => ({ id: end.id, lane }))),
    (it) => it.id,
  );
  const left = new Set(lanes);
  /** @type {Pipeline[]} */
  const pipelines = [];
  for (const first of left) {
    const found = new Set([first]);
    for (const lane of found) {
      left.delete(lane);
      for (const { id } of endsOf(lane)) {
        for (const other of touching.get(id) ?? []) found.add(other.lane);
        touching.delete(id);
      }
    }
    pipelines.push({ lanes: [...found], tone: toneOfLanes([...found]) });
  }
  return pipelines.sort(worstFirst);
}
