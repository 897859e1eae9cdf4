// Turns statuses into what is wrong, why, and what to do.

import { duration, listed } from "../lib/format.js";
import { links } from "../lib/links.js";
import { openLettersOf, overview, wiringOf, worstFirst } from "./live.js";

/** @import { Connector, Tone } from "./live.js" */

/** `one` and `many` complete a sentence about the connectors in `names`.
 * @typedef {{ tone: Tone, names: string[], one: string, many: string, cause: string, advice: string,
 *   meanwhile?: string, restarts?: boolean, link?: { href: string, text: string } }} Problem */
/** @typedef {Omit<Problem, "names">} Finding */

/** The sinks that read what a source writes. @param {string} source */
function starvedBy(source) {
  const { contracts = [], topics = [] } = wiringOf(source) ?? {};
  const written = new Set([...contracts, ...topics]);
  const readers = Object.entries(overview.get()?.connectors ?? {}).filter(
    ([name, it]) => name !== source && [...it.contracts, ...it.topics].some((input) => written.has(input)),
  );
  return readers.map(([name]) => name);
}

/** The advice, if `cause` is about some of the connector's versions. @param {string} name @param {string} cause
 * @param {string} then */
function mending(name, cause, then) {
  const words = new Set(cause.split(/[\s,:;]/));
  const misfits = wiringOf(name)?.contracts.filter((id) => words.has(id)) ?? [];
  const contract = misfits[0]?.replace(/@\d+$/, "");
  if (!contract) return undefined;
  const advice = `Mend ${listed(misfits)} in your files, and run \`lockgate apply\`. ${then}`;
  return { advice, restarts: false, link: { href: links.contract(contract), text: `Open ${contract}` } };
}

/** @param {Connector} connector @param {string} cause @returns {Finding} */
function failure({ name, type, tasks }, cause) {
  const starved = type === "source" ? starvedBy(name) : [];
  const effects = [
    tasks.find((task) => task.backlog)?.backlog?.replace(/\.?$/, "."),
    starved.length > 0 && `Nothing new reaches ${listed(starved)}.`,
  ];
  /** @type {Finding} */
  const stop = {
    tone: "bad",
    one: "has stopped",
    many: "have stopped",
    cause,
    meanwhile: effects.filter(Boolean).join(" "),
    advice: "Remove the cause, then restart. It goes on from where it stopped.",
    restarts: true,
  };
  const misfit = mending(name, cause, `${name} then goes on by itself from where it stopped.`);
  if (misfit) return { ...stop, ...misfit };
  if (type === "sink" && cause.includes("errors.tolerance=all")) {
    return { ...stop, advice: "Make the target take this record, then restart. It goes on with that record." };
  }
  return stop;
}

/** @param {Connector} connector @returns {Generator<Finding>} */
function* findingsOf(connector) {
  const { tasks, destinations, state, lag } = connector;
  const distinct = (/** @type {(string | undefined)[]} */ texts) => new Set(texts.flatMap((text) => text ?? []));
  for (const cause of distinct(tasks.map((task) => task.trace))) yield failure(connector, cause);
  const byItself = "Bring back what it waits for. It keeps trying, and goes on by itself.";
  const troubled = destinations.filter((it) => it.cause && state !== "failed");
  for (const { name, state, cause = "" } of troubled) {
    const [one, restarts] = [`cannot deliver to ${name}`, state === "failed"];
    const advice = restarts ? "Remove the cause, then restart." : byItself;
    yield { tone: restarts ? "bad" : "warn", one, many: one, cause, advice, restarts };
  }
  const isTold = (/** @type {string} */ text) => troubled.some(({ cause = "" }) => text.includes(cause));
  for (const cause of distinct(tasks.map((task) => task.waiting))) {
    if (!isTold(cause)) yield { tone: "warn", one: "is waiting", many: "are waiting", cause, advice: byItself };
  }
  if (state === "behind") {
    const cause = `Its oldest unfinished record is ${duration(lag)} old.`;
    const advice = "See on its page whether the lag falls. If it grows, records come faster than they are written.";
    yield { tone: "warn", one: "is behind", many: "are behind", cause, advice };
  }
  for (const cause of distinct(tasks.flatMap((task) => task.warnings))) {
    const misfit = cause.includes("does not fit") && mending(connector.name, cause, "The other versions go on.");
    if (isTold(cause)) continue;
    yield { tone: "warn", one: "needs attention", many: "need attention", cause, advice: "", ...misfit };
  }
  const letters = openLettersOf(connector.name);
  if (letters) {
    yield {
      tone: "warn",
      one: `has ${letters}`,
      many: "have dead letters",
      cause: "Bad records were set aside so that the rest could go on. Their changes are missing downstream.",
      advice: "Read their causes, mend what refused them, and send them again.",
      link: { href: links.letters(connector.name), text: "Open dead letters" },
    };
  }
}

/** The worst come first. Connectors with the same cause, as in an outage, share one problem.
 * @param {Iterable<Connector>} connectors @returns {Problem[]} */
export function problemsOf(connectors) {
  /** @type {Map<string, Problem>} */
  const problems = new Map();
  for (const connector of connectors) {
    for (const finding of findingsOf(connector)) {
      const key = `${finding.many} ${finding.cause}`;
      const known = problems.get(key);
      if (!known) problems.set(key, { ...finding, names: [connector.name] });
      else {
        known.names.push(connector.name);
        known.meanwhile = undefined;
        if (known.link?.href !== finding.link?.href) known.link = { href: links.allLetters, text: "Open dead letters" };
      }
    }
  }
  return [...problems.values()].sort(worstFirst);
}
