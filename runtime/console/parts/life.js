// Cutting a reader over, and deprecating and retiring a version.

import { call, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { listed, several } from "../lib/format.js";
import { Remote } from "../lib/remote.js";
import { act, ask } from "./dialog.js";
import { checkbox, loaded, prose, select } from "./widgets.js";

/** @import { CutOver, Reader, Version } from "../types.js" */

/** @type {[string, string][]} */
const STARTS = [
  ["", "As suits this reader"],
  ["true", "From the start"],
  ["false", "From its position"],
];

/** It can be confirmed only once a dry run of the same request has passed.
 * @param {string} name @param {Reader & { version: number }} reader @param {number[]} targets */
export function askToCutOver(name, reader, targets) {
  const choice = { to: String(targets.at(-1)), replay: "" };
  const send = (/** @type {boolean} */ isDry) =>
    /** @type {Promise<CutOver>} */ (
      call("POST", path`/contracts/${name}/cutover`, {
        reader: reader.kind === "group" ? `group:${reader.name}` : reader.name,
        from: reader.version,
        to: Number(choice.to),
        replay: choice.replay ? choice.replay === "true" : null,
        dry_run: isDry,
      })
    );
  let plan = new Remote(() => send(true));
  const choose = (/** @type {Partial<typeof choice>} */ change) => {
    Object.assign(choice, change);
    plan = new Remote(() => send(true));
  };
  const describe = (/** @type {CutOver} */ { replay, topic, lag, notes }) => {
    const first = `it reads ${topic} from ${replay ? "the start" : "its position"}, with ${several(lag, "record")} to go`;
    return h(
      "ul.notes",
      {},
      [first, ...notes].map((note) => h("li", {}, prose(note))),
    );
  };
  /** @type {[string, string][]} */
  const versions = targets.map((version) => [String(version), `${name}@${version}`]);
  ask({
    title: `Cut ${reader.name} over from ${name}@${reader.version}`,
    body: () => [
      h(
        "label",
        {},
        "To version",
        select(choice.to, versions, (to) => choose({ to }), {}),
      ),
      h(
        "label",
        {},
        "Reading",
        select(choice.replay, STARTS, (replay) => choose({ replay }), {}),
      ),
      loaded(plan, describe),
    ],
    verb: "Cut over",
    isReady: () => !!plan.value && !plan.error,
    run: async () => {
      await send(false);
      return `${reader.name} now reads ${name}@${choice.to}.`;
    },
  });
}

/** @param {string} name @param {Version} version */
export function deprecate(name, { version, deprecated = false }) {
  return act(async () => {
    await call("POST", path`/contracts/${name}/versions/${version}/deprecate?undo=${String(deprecated)}`);
    return `${name}@${version} is ${deprecated ? "no longer deprecated" : "deprecated. It is still published"}.`;
  });
}

/** @param {string} name @param {Version} version */
export function askToRetire(name, { version, topic, readers = [] }) {
  const [id, choice] = [`${name}@${version}`, { force: false, deletes: false }];
  const forcing = `Retire it although ${listed(readers.map((it) => it.name))} will get no more changes`;
  ask({
    title: `Retire ${id}?`,
    body: () => [
      h("p", {}, "This is final: it is no longer published, and its number cannot be used again."),
      readers.length > 0 && checkbox(forcing, choice.force, (force) => Object.assign(choice, { force })),
      topic &&
        checkbox(`Also delete the topic ${topic}`, choice.deletes, (deletes) => Object.assign(choice, { deletes })),
    ],
    verb: "Retire",
    isDangerous: true,
    isReady: () => readers.length === 0 || choice.force,
    run: async () => {
      const query = `force=${choice.force}&delete_topic=${choice.deletes}`;
      /** @type {{ notes: string[] }} */
      const { notes } = await call("POST", path`/contracts/${name}/versions/${version}/retire?` + query);
      return [`${id} is retired.`, ...notes].join("\n");
    },
  });
}
