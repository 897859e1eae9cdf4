// A sample row, and what each version and each of its chains make of it.

import { call, messageOf, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { indented } from "../lib/format.js";
import { redraw } from "../lib/screen.js";
import { json } from "./contents.js";
import { badge, button, form, input, notice, prose, section } from "./widgets.js";

/** @import { Definition, Previews, Yield } from "../types.js" */
/** @import { Tone } from "../model/live.js" */

/** @type {Record<Yield["outcome"], [string, Tone]>} */
const OUTCOMES = {
  record: ["yields a record", "good"],
  filtered: ["filtered out", "idle"],
  misfit: ["misfit", "bad"],
  unusable: ["does not fit these columns", "bad"],
  passed: ["condition not met", "idle"],
};

/** @param {Yield} result */
const detail = ({ value, cause }) => (value ? json(value) : cause && h("p.cause", {}, prose(cause)));

/** @param {Yield[]} results @param {Definition["chains"]} chains */
function chainList(results, chains) {
  const taken = results.findIndex(({ outcome }) => outcome !== "passed" && outcome !== "unusable");
  const item = (/** @type {Yield} */ result, /** @type {number} */ index) => {
    const { when, steps = [] } = chains[index] ?? {};
    const lines = [...(when ? [`when: ${when}`] : []), ...steps.map((step) => JSON.stringify(step))];
    const label = { passed: OUTCOMES.passed[0], unusable: "set aside" }[String(result.outcome)] ?? "not reached";
    return h(
      "li",
      {},
      h("header", {}, h("h4", {}, `Chain ${index + 1}`), index === taken ? badge("taken", "busy") : badge(label)),
      h("p.mono.muted", {}, lines.join("\n") || "Fields are taken by name."),
      index !== taken &&
        (result.value ? h("details", {}, h("summary", {}, "It would yield"), detail(result)) : detail(result)),
    );
  };
  return h("ol.chains", {}, results.map(item));
}

/** @param {string} name @param {(version: number) => Definition | undefined} definitionOf */
export function previewPart(name, definitionOf) {
  /** @type {{ text: string, error?: string, result?: Previews, isBusy?: boolean }} */
  const state = { text: "" };
  // The text is sent as it is, since parsing it here would round long numbers.
  const run = async (/** @type {string} */ body) => {
    state.isBusy = true;
    try {
      state.result = /** @type {Previews} */ (await call("POST", path`/contracts/${name}/preview`, body));
      Object.assign(state, {
        error: undefined,
        text: state.result.sample ? indented(state.result.sample) : state.text,
      });
    } catch (error) {
      Object.assign(state, { error: messageOf(error), result: undefined });
    }
    state.isBusy = false;
    redraw();
  };
  const card = (/** @type {Previews["versions"][number]} */ it) =>
    h(
      "article.card.version",
      { "aria-label": `Preview of ${name}@${it.version}` },
      h("header", {}, h("h3", {}, `${name}@${it.version}`), badge(...OUTCOMES[it.outcome])),
      detail(it),
      chainList(
        it.chains.map((chain) => (chain.cause === it.cause ? { ...chain, cause: undefined } : chain)),
        definitionOf(it.version)?.chains ?? [],
      ),
    );
  return () => {
    const props = {
      "aria-label": "Sample row",
      rows: state.text ? 12 : 3,
      placeholder: '{"row": {"id": 1}}\nor {"document": {"_id": 1}}',
    };
    const buttons = [
      h("button.primary", { "aria-busy": String(!!state.isBusy), disabled: !state.text.trim() }, "Preview"),
      button("Take a row from the table", () => run("{}")),
    ];
    const sample = form(
      () => run(state.text),
      h("p.muted", {}, "Add, change or drop columns to try a migration. Nothing is written."),
      input(state.text, (text) => Object.assign(state, { text }), props, "textarea"),
      notice("bad", state.error),
      h("div.actions", {}, buttons),
    );
    return section(
      "Preview",
      null,
      h("div.cards.previews", {}, h("div.card", {}, sample), state.result?.versions.map(card)),
    );
  };
}
