// A connector's config while it is being typed, with what the worker says of it.

import { call, messageOf, path } from "../lib/api.js";
import { redraw } from "../lib/screen.js";

/** @import { Option, Validation } from "../types.js" */

const PAUSE_MS = 250;
export const CLASS = "connector.class";

/** No class declares a connector's name, so it is listed only when it is at fault. @param {Option[]} options
 * @returns {Option[]} */
function withName(options) {
  const documentation = "What the connector is called. Its offsets are kept under this name.";
  const definition = { name: "name", type: "STRING", required: true, default_value: null, documentation };
  const isName = (/** @type {Option} */ it) => it.definition.name === "name";
  const value = options.find(isName)?.value ?? { errors: [], recommended_values: [] };
  return [{ definition, value }, ...options.filter((it) => !isName(it))];
}

export class Draft {
  /** Each option that the class declares, with its faults. @type {Option[]} */
  options = [];
  /** Those that were typed in. A fault of another is told only when the form is sent. @type {Set<string>} */
  touched = new Set();
  /** A fault of the whole. @type {string | undefined} */
  error;
  #stored;
  #values;
  #timer = 0;
  #asked = 0;

  /** @param {Record<string, string>} stored With its secrets masked; a mask that is sent back keeps its secret. */
  constructor(stored) {
    this.#stored = new Map(Object.entries(stored));
    this.#values = new Map(this.#stored);
    this.validate();
  }

  get config() {
    return Object.fromEntries(this.#values);
  }

  /** Only what was changed here, so that someone else's change to another option stays. `null` removes one. */
  get changes() {
    const changed = [...this.touched].filter((name) => this.#values.get(name) !== this.#stored.get(name));
    return Object.fromEntries(changed.map((name) => [name, this.#values.get(name) ?? null]));
  }

  /** @param {string} name */
  get(name) {
    return this.#values.get(name) ?? "";
  }

  /** @param {string} name @param {string} value Blank unsets it. */
  set(name, value) {
    if (value === "") this.#values.delete(name);
    else this.#values.set(name, value);
    this.touched.add(name);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.validate(), PAUSE_MS);
  }

  /** It connects only when asked to: half a host's name is another host, which must not get the password.
   * @returns {Promise<boolean>} Whether it is valid. */
  async validate(connects = false) {
    clearTimeout(this.#timer);
    const turn = ++this.#asked;
    const route = path`/connector-plugins/${this.get(CLASS)}/config/validate?connect=${String(connects)}`;
    /** @type {Validation | undefined} */
    let reply;
    let error;
    try {
      reply = /** @type {Validation} */ (await call("PUT", route, this.config));
      error = reply.configs.find((it) => it.definition.name === CLASS)?.value.errors.join("\n") || undefined;
    } catch (refusal) {
      error = messageOf(refusal);
    }
    if (turn !== this.#asked) return false;
    const options = reply ? withName(reply.configs) : this.options;
    Object.assign(this, { error, options });
    redraw();
    return reply?.error_count === 0;
  }
}
