// Something that the worker knows. It is fetched when the page reads it, so only what is in view is polled.

import { call, messageOf } from "./api.js";
import { redraw } from "./screen.js";

const RETRY_MS = 5000;

/** Counts the changes made from this page, after each of which all that was fetched is out of date. */
let changes = 0;

export function refetchAll() {
  changes += 1;
  redraw();
}

/** @template T */
export class Remote {
  /** The last that was fetched; it outlasts an error. @type {T | undefined} */
  value;
  /** @type {string | undefined} */
  error;
  /** When `value` was fetched. */
  at = 0;
  #load;
  #interval;
  #due = 0;
  #changes = 0;
  #isLoading = false;

  /** @param {string | (() => Promise<T>)} source A route to get, or a function. @param {number} [interval] */
  constructor(source, interval = Number.POSITIVE_INFINITY) {
    this.#load = typeof source === "string" ? () => /** @type {Promise<T>} */ (call("GET", source)) : source;
    this.#interval = interval;
  }

  get() {
    if (!this.#isLoading && (Date.now() >= this.#due || this.#changes !== changes)) this.#fetch();
    return this.value;
  }

  /** Has the next `get` fetch it again. */
  expire() {
    this.#changes = -1;
    redraw();
  }

  async #fetch() {
    this.#isLoading = true;
    this.#changes = changes;
    try {
      this.value = await this.#load();
      this.error = undefined;
      this.at = Date.now();
    } catch (error) {
      this.error = messageOf(error);
    }
    this.#due = Date.now() + Math.min(this.#interval, this.error ? RETRY_MS : this.#interval);
    this.#isLoading = false;
    redraw();
  }
}

/** One remote for each route, made when it is first asked for.
 * @template T @param {number} [interval] @returns {(route: string) => Remote<T>} */
export function remotes(interval) {
  /** @type {Map<string, Remote<T>>} */
  const known = new Map();
  return (route) => {
    const remote = known.get(route) ?? new Remote(route, interval);
    known.set(route, remote);
    return remote;
  };
}
