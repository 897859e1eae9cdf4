// One problem: what, why, what follows from it, and what to do.

import { call, isAdmin, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { listed } from "../lib/format.js";
import { links } from "../lib/links.js";
import { act } from "./dialog.js";
import { button, link, prose } from "./widgets.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Problem } from "../model/problems.js" */

const MAX_NAMES = 8;

/** @param {string[]} names */
export function restart(names) {
  return act(async () => {
    for (const name of names) await call("POST", path`/connectors/${name}/restart`);
    return `Restarted ${listed(names)}.`;
  });
}

/** @param {string} term @param {Child} text */
const row = (term, text) => text && h("div", {}, h("dt", {}, term), h("dd", {}, text));

/** @param {Problem} problem */
export function problemCard({ tone, names, one, many, cause, meanwhile, advice, restarts, link: next }) {
  const [first = ""] = names;
  const isOne = names.length === 1;
  const title = isOne ? [link(links.connector(first), first), ` ${one}`] : `${names.length} connectors ${many}`;
  const named = names.slice(0, MAX_NAMES).map((name) => link(links.connector(name), name));
  const rest = names.length > MAX_NAMES && link(links.connectors, `${names.length - MAX_NAMES} more`);
  const actions = [
    next && h("a.button", { href: next.href }, next.text),
    isAdmin() && restarts && button(isOne ? "Restart" : "Restart all", () => restart(names)),
    isAdmin() && restarts && isOne && h("a.button", { href: links.options(first) }, "Edit options"),
  ];
  return h(
    `article.card.problem.${tone}`,
    { "data-key": `${first} ${many} ${cause.replace(/[\d.]+/g, "")}` },
    h("header", {}, h("h3", {}, title), h("div.actions", {}, actions)),
    h(
      "dl",
      {},
      row("Which", !isOne && h("span.names", {}, named, rest)),
      row("Why", h("div.cause", {}, prose(cause))),
      row("Meanwhile", meanwhile && prose(meanwhile)),
      row("What to do", advice && prose(isAdmin() ? advice : `${advice} That takes an admin.`)),
    ),
  );
}
