// The small pieces that every page is made of.

import { fieldOf, h } from "../lib/dom.js";
import { redraw } from "../lib/screen.js";
import { toneOf } from "../model/live.js";

/** @import { Child, Props } from "../lib/dom.js" */
/** @import { Remote } from "../lib/remote.js" */
/** @import { Tone } from "../model/live.js" */

/** @param {string} href @param {Child} text */
export const link = (href, text) => h("a", { href }, text);

/** @param {string} state @param {Tone} [tone] */
export const badge = (state, tone = toneOf(state)) => h(`span.badge.${tone}`, {}, state);

/** `kind` is `primary`, `danger` or `small`, or several of them with dots.
 * @param {string} text @param {() => unknown} act @param {string} [kind] @param {Props} [props] */
export function button(text, act, kind = "", props = {}) {
  const onclick = () => {
    act();
    redraw();
  };
  return h(`button.${kind}`, { type: "button", "data-key": text, onclick, ...props }, text);
}

/** The worker's messages put names and commands between backticks. @param {string} text */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));

/** @param {Tone} tone @param {string | undefined} text */
export const notice = (tone, text) =>
  !!text && h(`p.notice.${tone}`, { role: tone === "bad" ? "alert" : null }, prose(text));

/** @param {Child} title @param {{ above?: Child, beside?: Child, below?: Child, actions?: Child }} [parts] */
export function heading(title, { above, beside, below, actions } = {}) {
  const name = h("div.title", {}, h("h1", { tabindex: -1 }, title), beside);
  const text = h("div", {}, above && h("p.above", {}, above), name, below && h("p.muted", {}, below));
  return h("header.heading", {}, text, h("div.actions", {}, actions));
}

/** @param {string} title @param {Child} tools @param {...Child} content */
export const section = (title, tools, ...content) =>
  h("section", { "aria-label": title }, h("header", {}, h("h2", {}, title), h("div.actions", {}, tools)), ...content);

/** @param {string} title @param {string} text @param {...Child} next */
export const empty = (title, text, ...next) =>
  h("div.card.empty", {}, h("h3", {}, title), h("p.muted", {}, prose(text)), ...next);

/** @param {string} text */
export const command = (text) => h("pre.code", {}, text);

/** @param {[string, Child][]} figures */
export const tiles = (figures) =>
  h(
    "dl.tiles",
    {},
    figures.map(([name, figure]) => h("div.card", {}, h("dt", {}, name), h("dd", {}, figure))),
  );

/** Without a total it only shows that something is going on.
 * @param {string} label @param {number} done @param {number | null | undefined} total */
export const progress = (label, done, total) =>
  h("progress", { "aria-label": label, max: total || null, value: total ? Math.min(done, total * 0.99) : null });

/** @param {string} label @param {boolean} checked @param {(checked: boolean) => void} set */
export function checkbox(label, checked, set) {
  const onchange = (/** @type {Event} */ event) => {
    set(fieldOf(event).checked);
    redraw();
  };
  return h("label.check", {}, h("input", { type: "checkbox", checked, onchange }), label);
}

/** @param {string} value @param {[string, string][]} choices Each value with its text.
 * @param {(value: string) => void} set @param {Props} props */
export function select(value, choices, set, props) {
  const onchange = (/** @type {Event} */ event) => {
    set(fieldOf(event).value);
    redraw();
  };
  const options = choices.map(([value, text]) => h("option", { value }, text));
  return h("select", { value, onchange, ...props }, options);
}

/** @param {string} value @param {(value: string) => void} set @param {Props} props */
export function input(value, set, props, tag = "input") {
  const oninput = (/** @type {Event} */ event) => {
    set(fieldOf(event).value);
    redraw();
  };
  return h(tag, { value, oninput, spellcheck: "false", autocapitalize: "off", autocomplete: "off", ...props });
}

/** @param {() => unknown} submit @param {...Child} content */
export function form(submit, ...content) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    submit();
    redraw();
  };
  return h("form", { onsubmit }, ...content);
}

/** @template T @param {Remote<T>} remote @param {(value: T) => Child} render */
export function loaded(remote, render) {
  const value = remote.get();
  const waiting = !remote.error && h("p.muted.loading", {}, "Loading…");
  return h("div.stack", {}, notice("bad", remote.error), value === undefined ? waiting : render(value));
}
