// Calls to the worker that served this page, with the credentials of this tab.

import { redraw } from "./screen.js";

/** @import { Session } from "../types.js" */

const STORED = "lockgate.authorization";
const READ_TIMEOUT_MS = 15_000;

export class Refusal extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** `null` while signed out. @type {Session | null} */
export let session = null;

export const isAdmin = () => session?.role === "admin";
export const seesConnectors = () => session?.role !== "ci";

/** A template tag that escapes each name that goes into a path or query.
 * @param {TemplateStringsArray} parts @param {...(string | number)} names */
export const path = (parts, ...names) => String.raw({ raw: parts }, ...names.map(encodeURIComponent));

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** A string `body` is JSON already.
 * @template [T=unknown] @param {string} method @param {string} route @param {object | string} [body]
 * @returns {Promise<T>} */
export async function call(method, route, body) {
  // The second header keeps the browser's own sign-in dialog away.
  const headers = new Headers({ "content-type": "application/json", "x-requested-with": "console" });
  const authorization = sessionStorage.getItem(STORED);
  if (authorization) headers.set("authorization", authorization);
  let response;
  let text;
  try {
    const signal = method === "GET" ? AbortSignal.timeout(READ_TIMEOUT_MS) : null;
    const json = typeof body === "object" ? JSON.stringify(body) : body;
    response = await fetch(route, { method, headers, body: json, signal, cache: "no-store" });
    text = await response.text();
  } catch {
    const doubt = method === "GET" ? "" : ", so this may or may not have been done";
    throw new Refusal(0, `The worker does not answer${doubt}.`);
  }
  if (response.status === 401 && session) signOut();
  const reply = text && response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : null;
  if (!response.ok) throw new Refusal(response.status, reply?.message ?? `The answer was ${response.status}.`);
  return reply;
}

/** Goes on with what this tab has signed in with, or with nothing on a worker that needs no credentials. */
export async function resume() {
  session = /** @type {Session} */ (await call("GET", "/session"));
  redraw();
}

/** A token passes as the password of any name. @param {string} user @param {string} secret */
export async function signIn(user, secret) {
  const bytes = new TextEncoder().encode(`${user.trim()}:${secret.trim()}`);
  sessionStorage.setItem(STORED, `Basic ${btoa(String.fromCharCode(...bytes))}`);
  try {
    await resume();
  } catch (error) {
    sessionStorage.removeItem(STORED);
    throw error;
  }
}

/** Loading the page again forgets all that was read. */
export function signOut() {
  sessionStorage.removeItem(STORED);
  location.reload();
}
