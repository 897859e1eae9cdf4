// One connector's dead letters, with their causes.

import { isAdmin, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { links } from "../lib/links.js";
import { remotes } from "../lib/remote.js";
import { connectors } from "../model/live.js";
import { settle } from "../model/settling.js";
import { contents } from "../parts/contents.js";
import { act, ask } from "../parts/dialog.js";
import { badge, button, checkbox, empty, heading, link, loaded, notice, prose } from "../parts/widgets.js";

/** @import { Letter, Letters, Receipt } from "../types.js" */
/** @import { Remote } from "../lib/remote.js" */
/** @import { Page } from "../lib/screen.js" */
/** @import { Choice } from "../model/settling.js" */

const KEY_LENGTH = 80;
const TO_THE_SINK =
  "They go to this sink alone, which stops for a moment. A letter that could overwrite a newer row is held back.";
const BY_BACKFILL =
  "These letters hold no row, so the version's whole table is read and published again. That settles all its letters.";
const FORCED = "It is written even if it replaces a newer row, or is in the target already.";
const DISMISSED = "Nothing is sent, and nothing is deleted: they only stop counting as open.";
/** @type {Partial<Record<Receipt["outcome"], string>>} */
const SETBACKS = { held: "Held back", failed: "Not sent", unsure: "It may or may not have been written" };

/** @param {Letter} letter */
function originOf({ topic, partition, offset, contract }) {
  if (offset === null) return contract ?? topic ?? "Of unknown origin";
  return `${topic}, partition ${partition}, offset ${offset}`;
}

/** @param {string} name @returns {Page} */
export function lettersPage(name) {
  /** @type {(route: string) => Remote<Letters>} */
  const pages = remotes(10_000);
  /** What became of each letter at the last try from this page. @type {Map<string, Receipt>} */
  const receipts = new Map();
  const view = { settled: false, starts: ["0-0"] };

  /** @param {string} title @param {string} text @param {string} verb @param {Choice} choice */
  const confirm = (title, text, verb, choice) => {
    const run = () => settle(name, verb === "Dismiss" ? "dismiss" : "replay", choice, receipts);
    ask({ title, body: () => h("p", {}, text), verb, isDangerous: "force" in choice, run });
  };
  const actionsOf = (/** @type {Letter} */ { id, way, state }) => {
    const one = { letters: [id] };
    const send = () =>
      way === "backfill"
        ? confirm("Read the table again?", BY_BACKFILL, "Send again", one)
        : act(() => settle(name, "replay", one, receipts));
    const force = () => confirm("Send it anyway?", FORCED, "Send anyway", { ...one, force: true });
    const isHeld = receipts.get(id)?.outcome === "held";
    return [
      way && (isHeld ? button("Send anyway", force, "small") : button("Send again", send, "small")),
      state !== "dismissed" && button("Dismiss", () => act(() => settle(name, "dismiss", one, receipts)), "small"),
    ];
  };
  const card = (/** @type {Letter} */ letter) => {
    const { id, state, cause, obstacle } = letter;
    const receipt = receipts.get(id);
    const title = [
      h("h3", {}, originOf(letter)),
      badge(state === "waiting" ? "open" : state),
      h("small", {}, time(letter.timestamp_ms)),
    ];
    return h(
      "article.card.letter",
      { "data-key": id },
      h("header", {}, h("div.title", {}, title), h("div.actions", {}, state !== "sent" && actionsOf(letter))),
      h("p.cause", {}, prose(cause ?? "It does not say why.")),
      notice("idle", obstacle && `It cannot be sent from here: ${obstacle}`),
      notice("warn", receipt?.reason && !obstacle ? `${SETBACKS[receipt.outcome]}: ${receipt.reason}` : ""),
      h(
        "details",
        {},
        h("summary", {}, "Record ", h("span.mono", {}, letter.key?.slice(0, KEY_LENGTH))),
        contents(letter, "The letter holds none."),
      ),
    );
  };
  const list = (/** @type {Letters} */ { letters, next }) => [
    letters.length
      ? h("div.stack", {}, letters.map(card))
      : empty("No open letters", `Every record that ${name} set aside, if any, was sent again or dismissed.`),
    h(
      "div.actions.centre",
      {},
      view.starts.length > 1 && button("Older", () => view.starts.pop()),
      next && button("Newer", () => view.starts.push(next)),
    ),
  ];
  const render = () => {
    const [title, above] = [`Dead letters of ${name}`, link(links.allLetters, "Dead letters")];
    if (!isAdmin()) {
      return [
        heading(title, { above }),
        empty("Dead letters are for admins", "They hold rows. Sign in as an admin to read them."),
      ];
    }
    const page = pages(
      path`/connectors/${name}/dead-letters?settled=${String(view.settled)}&from=${view.starts.at(-1) ?? ""}`,
    );
    const open = page.get()?.letters.filter(({ state }) => state === "waiting" || state === "unsure") ?? [];
    const isSource = connectors.get()?.get(name)?.type === "source";
    const how = isSource ? BY_BACKFILL : TO_THE_SINK;
    const actions = [
      checkbox("Show settled letters", view.settled, (settled) => Object.assign(view, { settled, starts: ["0-0"] })),
      open.length > 0 &&
        button("Dismiss all", () => confirm("Dismiss all open letters?", DISMISSED, "Dismiss", { all: true })),
      open.some(({ way }) => way) &&
        button(
          "Send all again",
          () => confirm("Send all open letters again?", how, "Send again", { all: true }),
          "primary",
        ),
    ];
    const below = [
      "Oldest first. Mend the cause before you send them again to ",
      link(links.connector(name), name),
      ".",
      isSource && " Dismiss a letter whose row an update or a revised contract has published since.",
    ];
    return [heading(title, { above, below, actions }), loaded(page, list)];
  };
  return { title: `Dead letters of ${name}`, render };
}
