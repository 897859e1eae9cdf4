// One field of a connector's form, made from the option's declaration.

import { h } from "../lib/dom.js";
import { input, prose, select } from "./widgets.js";

/** @import { Option } from "../types.js" */
/** @import { Props } from "../lib/dom.js" */
/** @import { Draft } from "../model/draft.js" */

/** For an option that is in no list, such as a transform's. @param {string} name @returns {Option} */
export const undeclared = (name) => ({
  definition: { name, type: "STRING", required: false, default_value: null, documentation: "" },
  value: { errors: [], recommended_values: [] },
});

/** @param {Option} option @param {Draft} draft @param {Props} props */
function control({ definition: { name, type, default_value: fallback }, value }, draft, props) {
  const [text, set] = [draft.get(name), (/** @type {string} */ typed) => draft.set(name, typed)];
  const choices = type === "BOOLEAN" ? ["true", "false"] : value.recommended_values;
  if (choices.length) {
    const unset = fallback === null ? "not set" : `default (${fallback})`;
    // What is stored may be a placeholder, or be spelt in another case.
    const all = [...new Set(["", ...choices, text])];
    return select(
      text,
      all.map((choice) => [choice, choice || unset]),
      set,
      props,
    );
  }
  if (text.includes("\n")) return input(text, set, { rows: 4, ...props }, "textarea");
  const secret = type === "PASSWORD" ? { type: "password", autocomplete: "new-password" } : {};
  return input(text, set, { placeholder: fallback, ...secret, ...props });
}

/** @param {Option} option @param {Draft} draft @param {boolean} showsFaults */
export function optionField(option, draft, showsFaults) {
  const { name, required, documentation } = option.definition;
  const [id, faults] = [`option-${encodeURIComponent(name)}`, showsFaults ? option.value.errors : []];
  const props = { id, "aria-describedby": `${id}-help`, "aria-invalid": String(faults.length > 0) };
  return h(
    "div.option",
    { "data-key": name },
    h("div", {}, h("label.mono", { for: id }, name), required && h("small", {}, " required")),
    h(
      "div",
      {},
      control(option, draft, props),
      h(
        "div",
        { id: `${id}-help` },
        h("p.fault", { "aria-live": "polite" }, faults.length > 0 && prose(faults.join("\n"))),
        h("small", {}, prose(documentation)),
      ),
    ),
  );
}
