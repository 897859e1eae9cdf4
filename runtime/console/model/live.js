// What the whole console watches: each connector's condition and recent figures, the wiring, and open dead letters.

import { call } from "../lib/api.js";
import { several, whole } from "../lib/format.js";
import { Remote } from "../lib/remote.js";

/** @import { Destination, LetterCount, Overview, Status, Task, Version } from "../types.js" */

/** @typedef {"bad" | "warn" | "busy" | "idle" | "good"} Tone */
/** @typedef {{ at: number, rate: number | undefined, lag: number | undefined }} Sample */
/** @typedef {Status & { state: string, tone: Tone, rate: number | undefined, lag: number | undefined,
 *   samples: Sample[], destinations: Destination[] }} Connector */

export const HISTORY_MS = 300_000;
const STATUS_MS = 1500;
/** Two polls that are further apart, as after the tab was hidden, give no rate. */
const MAX_GAP_MS = 20_000;
const BEHIND_SECONDS = 60;

/** From worst to best. @type {Tone[]} */
const TONES = ["bad", "warn", "busy", "idle", "good"];

/** @param {{ tone: Tone }} a @param {{ tone: Tone }} b */
export const worstFirst = (a, b) => TONES.indexOf(a.tone) - TONES.indexOf(b.tone);

/** For the states of connectors, tasks, destinations, readers, versions and letters. @param {string} state
 * @returns {Tone} */
export function toneOf(state) {
  if (["failed", "degraded"].includes(state)) return "bad";
  if (["waiting", "behind", "deprecated", "unsure", "held"].includes(state)) return "warn";
  if (["starting", "snapshot", "backfilling"].includes(state)) return "busy";
  return ["running", "active", "sent"].includes(state) ? "good" : "idle";
}

/** One that only shares its source's stop is not at fault. @param {Version} version */
export const stateOfVersion = ({ state, stalled }) => (stalled ? "stalled" : state);

/** @param {Task} task */
export function stateOfTask(task) {
  const has = (/** @type {string} */ state) => task.destinations?.some((it) => it.state === state);
  if (task.state === "FAILED" || task.state === "PAUSED") return task.state.toLowerCase();
  if (has("failed")) return "degraded";
  if (task.waiting || has("waiting")) return "waiting";
  if (task.state !== "RUNNING") return "starting";
  if (task.snapshot) return "snapshot";
  return (task.lag_seconds ?? 0) >= BEHIND_SECONDS ? "behind" : "running";
}

/** @param {Status} status @param {Connector | undefined} before @param {number} at @returns {Sample} */
function sampleOf({ tasks }, before, at) {
  const elapsed = at - (before?.samples.at(-1)?.at ?? 0);
  // A task that was restarted counts from zero.
  const gained = tasks.map(({ records = 0 }, index) => {
    const earlier = before?.tasks[index]?.records;
    return earlier === undefined ? 0 : records - (records >= earlier ? earlier : 0);
  });
  const lags = tasks.flatMap((task) => task.lag_seconds ?? []);
  const rate = elapsed < MAX_GAP_MS ? (gained.reduce((a, b) => a + b, 0) * 1000) / elapsed : undefined;
  return { at, rate, lag: lags.length ? Math.max(...lags) : undefined };
}

/** @param {Status} status @param {Connector | undefined} before @param {number} at @returns {Connector} */
function follow(status, before, at) {
  const states = status.tasks.map(stateOfTask).map((state) => ({ state, tone: toneOf(state) }));
  const { state, tone } = states.sort(worstFirst)[0] ?? { state: status.connector.state.toLowerCase(), tone: "idle" };
  const sample = sampleOf(status, before, at);
  const samples = [...(before?.samples ?? []).filter((old) => at - old.at < HISTORY_MS), sample];
  // Of a relay with several tasks, each destination is shown as its worst.
  const all = status.tasks.flatMap((task) => task.destinations ?? []);
  const destinations = [...Map.groupBy(all, (it) => it.name).values()].flatMap((same) => {
    const total = (/** @type {"delivered" | "refused"} */ name) => same.reduce((sum, it) => sum + (it[name] ?? 0), 0);
    const worst = same.map((it) => ({ ...it, tone: toneOf(it.state) })).sort(worstFirst)[0];
    return worst ? { ...worst, delivered: total("delivered"), refused: total("refused") } : [];
  });
  return { ...status, state, tone, rate: sample.rate, lag: sample.lag, samples, destinations };
}

/** @param {Connector[]} all */
const outline = (all) => all.map((it) => [it.name, it.state, it.tasks.some((task) => task.dead_letters)]).join();

/** By name. The worker answers this even in an outage of Kafka. @type {Remote<Map<string, Connector>>} */
export const connectors = new Remote(async () => {
  /** @type {Record<string, { status: Status }>} */
  const reply = await call("GET", "/connectors?expand=status");
  const [before, at] = [connectors.value, Date.now()];
  const now = Object.values(reply).map(({ status }) => follow(status, before?.get(status.name), at));
  if (before && outline(now) !== outline([...before.values()])) {
    overview.expire();
    letterCounts.expire();
  }
  return new Map(now.map((connector) => [connector.name, connector]));
}, STATUS_MS);

/** @type {Remote<Overview>} */
export const overview = new Remote("/overview", 8000);

/** @type {Remote<LetterCount[]>} */
export const letterCounts = new Remote("/dead-letters", 10_000);

/** @type {Remote<{ topic: string, name: string, lag: number }[]>} */
export const pullers = new Remote("/consumers", 8000);

/** @param {string} name */
export function wiringOf(name) {
  const all = overview.get()?.connectors;
  return all && Object.hasOwn(all, name) ? all[name] : undefined;
}

/** In words, if it has any. @param {string} name */
export function openLettersOf(name) {
  const count = letterCounts.get()?.find((it) => it.connector === name && it.open > 0);
  return count && (count.more ? `${whole(count.open)}+ dead letters` : several(count.open, "dead letter"));
}
