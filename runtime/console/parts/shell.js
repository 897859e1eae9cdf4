// What surrounds every page: navigation, the theme, who is signed in, and whether the worker still answers.

import { seesConnectors, session, signOut } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, time } from "../lib/format.js";
import { links } from "../lib/links.js";
import { connectors, letterCounts } from "../model/live.js";
import { button, notice, select } from "./widgets.js";

/** @import { Child } from "../lib/dom.js" */

const THEME = "lockgate.theme";
/** @type {[string, string][]} */
const THEMES = [
  ["system", "System theme"],
  ["light", "Light"],
  ["dark", "Dark"],
];

/** @param {string} theme */
function setTheme(theme) {
  localStorage.setItem(THEME, theme);
  document.documentElement.dataset.theme = theme;
}

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "system";

export const brand = () => h("span.brand", {}, h("img", { src: "/ui/icon.svg", alt: "" }), "Lockgate");

export const focusPage = () => document.querySelector("h1")?.focus({ preventScroll: true });

/** @param {string} current */
function navigation(current) {
  const item = (/** @type {string} */ href, /** @type {string} */ text, /** @type {Child} */ count = null) =>
    h("a", { href, "aria-current": href === current ? "page" : null }, text, count);
  if (!seesConnectors()) return [item(links.contracts, "Contracts")];
  const failed = [...(connectors.get()?.values() ?? [])].filter((it) => it.tone === "bad").length;
  const letters = (letterCounts.get() ?? []).reduce((sum, it) => sum + it.open, 0);
  return [
    item(links.overview, "Overview"),
    item(links.connectors, "Connectors", failed > 0 && h("span.count.bad", { title: "failed" }, failed)),
    item(links.contracts, "Contracts"),
    item(links.topics, "Topics"),
    item(links.allLetters, "Dead letters", letters > 0 && h("span.count.warn", { title: "open" }, compact(letters))),
    item(links.workers, "Workers"),
  ];
}

/** @param {string} current The link of the part that the page belongs to. @param {string} key @param {Child} page */
export function shell(current, key, page) {
  const isStale = !!connectors.error && !!connectors.value;
  const theme = select(document.documentElement.dataset.theme ?? "", THEMES, setTheme, { "aria-label": "Theme" });
  const user = session?.user && h("p", {}, h("strong", {}, session.user), h("small", {}, session.role));
  return h(
    "div.shell",
    {},
    button("Skip to the page", focusPage, "skip"),
    h(
      "aside",
      {},
      brand(),
      h("nav", { "aria-label": "Console" }, navigation(current)),
      h("footer", {}, user, theme, user && button("Sign out", signOut, "small")),
    ),
    h(
      isStale ? "main.stale" : "main",
      {},
      isStale && notice("bad", `${connectors.error} This page is as of ${time(connectors.at)}, and keeps trying.`),
      h("div.page", { "data-key": key }, page),
    ),
  );
}
