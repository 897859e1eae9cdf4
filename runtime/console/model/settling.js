// Sends dead letters again or dismisses them, in as many requests as that takes.

import { call, path } from "../lib/api.js";
import { whole } from "../lib/format.js";

/** @import { Receipt, Receipts } from "../types.js" */

/** @typedef {{ letters: string[], force?: boolean } | { all: true }} Choice */

const OUTCOMES = {
  sent: "sent again",
  dismissed: "dismissed",
  held: "held back",
  failed: "failed",
  unsure: "in doubt",
};
/** A sink that keeps making letters would otherwise never let "all" end. */
const MAX_REQUESTS = 100;

/** @param {string} connector @param {"replay" | "dismiss"} action @param {Choice} choice
 * @param {Map<string, Receipt>} receipts Takes each letter's. Gives a summary. */
export async function settle(connector, action, choice, receipts) {
  const [outcomes, notes] = [/** @type {Receipt["outcome"][]} */ ([]), /** @type {string[]} */ ([])];
  /** @type {string | null} */
  let from = "0-0";
  for (let made = 0; from !== null && made < MAX_REQUESTS; made++) {
    /** @type {Receipts} */
    const reply = await call("POST", path`/connectors/${connector}/dead-letters/${action}`, { ...choice, from });
    for (const [id, receipt] of Object.entries(reply.letters)) {
      receipts.set(id, receipt);
      outcomes.push(receipt.outcome);
    }
    notes.push(...reply.notes);
    from = reply.next;
  }
  if (from !== null) notes.push("There are more; do it again for the rest.");
  const counts = [...Map.groupBy(outcomes, (it) => it)].map(([it, same]) => `${whole(same.length)} ${OUTCOMES[it]}`);
  const summary = [`${counts.join(", ") || "No letter was open"}.`, ...notes].join("\n");
  return outcomes.every((it) => it === "sent" || it === "dismissed") ? summary : { setback: summary };
}
