// Asks before a change, carries it out, and says how it went.

import { messageOf } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { refetchAll } from "../lib/remote.js";
import { redraw } from "../lib/screen.js";
import { button, form, notice, prose } from "./widgets.js";

/** @import { Child } from "../lib/dom.js" */

/** What to tell after a change: that it was done, or what of it was not.
 * @typedef {string | { setback: string }} Report */
/**
 * @typedef {{ title: string, body: () => Child, verb: string, isDangerous?: boolean, isReady?: () => boolean,
 *   run: () => Promise<Report> }} Question */

const TOAST_MS = 8000;
const dialog = /** @type {HTMLDialogElement} */ (document.querySelector("dialog"));
const toast = /** @type {Element} */ (document.querySelector("#toast"));

/** @type {(Question & { isBusy?: boolean, error?: string }) | undefined} */
let asked;
let toastTimer = 0;

/** A setback stays until it is closed. @param {Report} report */
export function tell(report) {
  const [text, isError] = typeof report === "string" ? [report, false] : [report.setback, true];
  const close = () => patch(toast, null);
  clearTimeout(toastTimer);
  toastTimer = isError ? 0 : setTimeout(close, TOAST_MS);
  patch(toast, h(isError ? "div.bad" : "div.good", {}, h("p", {}, prose(text)), button("Close", close, "small")));
}

/** For a change that needs no question. @param {() => Promise<Report>} run */
export async function act(run) {
  try {
    tell(await run());
  } catch (error) {
    tell({ setback: messageOf(error) });
  }
  refetchAll();
}

/** @param {Question} question */
export function ask(question) {
  asked = { ...question };
  patch(dialog, []);
  drawDialog();
  dialog.showModal();
}

export const closeDialog = () => dialog.close();

async function confirm() {
  const question = asked;
  if (!question || question.isBusy) return;
  Object.assign(question, { isBusy: true, error: undefined });
  try {
    tell(await question.run());
    if (asked === question) closeDialog();
  } catch (error) {
    question.error = messageOf(error);
    if (asked !== question) tell({ setback: question.error });
  }
  question.isBusy = false;
  refetchAll();
}

export function drawDialog() {
  if (!asked) return;
  const { title, body, verb, isDangerous, isReady, isBusy, error } = asked;
  const submit = { "aria-busy": String(!!isBusy), disabled: isReady?.() === false };
  const buttons = [button("Cancel", closeDialog), h(isDangerous ? "button.danger" : "button.primary", submit, verb)];
  const content = [h("h2", { id: "dialog-title" }, title), h("div.stack", {}, body()), notice("bad", error)];
  patch(dialog, form(confirm, content, h("div.actions.end", {}, buttons)));
}

dialog.addEventListener("close", () => {
  if (!dialog.open) asked = undefined;
  redraw();
});
