// Starts the console, and shows the page that the address names.

import { isAdmin, resume, seesConnectors, session } from "./lib/api.js";
import { patch } from "./lib/dom.js";
import { links } from "./lib/links.js";
import { drawWith, redraw } from "./lib/screen.js";
import { connectorPage } from "./pages/connector.js";
import { connectorsPage } from "./pages/connectors.js";
import { contractPage } from "./pages/contract.js";
import { contractsPage } from "./pages/contracts.js";
import { letterCountsPage } from "./pages/letter-counts.js";
import { lettersPage } from "./pages/letters.js";
import { editPage, newConnectorPage } from "./pages/options.js";
import { overviewPage } from "./pages/overview.js";
import { signInPage } from "./pages/sign-in.js";
import { topicPage } from "./pages/topic.js";
import { topicsPage } from "./pages/topics.js";
import { workersPage } from "./pages/workers.js";
import { closeDialog, drawDialog } from "./parts/dialog.js";
import { focusPage, shell } from "./parts/shell.js";
import { empty, heading, link } from "./parts/widgets.js";

/** @import { Page } from "./lib/screen.js" */

/** Drawing fetches whatever is due, so this is also the clock of all polling. */
const TICK_MS = 500;

/** By the address, with `*` for a name: the page, its place in the navigation, and who may see it.
 * @type {Map<string, [(name: string) => Page, string, () => boolean]>} */
const ROUTES = new Map([
  ["", [overviewPage, links.overview, seesConnectors]],
  ["connectors", [connectorsPage, links.connectors, seesConnectors]],
  ["connectors/*", [connectorPage, links.connectors, seesConnectors]],
  ["new", [newConnectorPage, links.connectors, isAdmin]],
  ["options/*", [editPage, links.connectors, isAdmin]],
  ["contracts", [contractsPage, links.contracts, () => true]],
  ["contracts/*", [contractPage, links.contracts, () => true]],
  ["topics", [topicsPage, links.topics, seesConnectors]],
  ["topics/*", [topicPage, links.topics, seesConnectors]],
  ["dead-letters", [letterCountsPage, links.allLetters, seesConnectors]],
  ["dead-letters/*", [lettersPage, links.allLetters, seesConnectors]],
  ["workers", [workersPage, links.workers, seesConnectors]],
]);

/** @param {string} title @param {string} text @returns {Page} */
const deadEnd = (title, text) => ({
  title,
  render: () => [heading(title), empty(text, "", link(links.overview, "Go to the start"))],
});

/** @param {string} text */
function unescaped(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @param {string} address */
function open(address) {
  const [first = "", name] = address.slice(2).split("/");
  const route = ROUTES.get(name ? `${first}/*` : first || (seesConnectors() ? "" : "contracts"));
  if (!route) return { address, part: "", page: deadEnd("Not found", "The console has no such page.") };
  const [make, part, isAllowed] = route;
  const refusal = `The role ${session?.role} may not see this page.`;
  return { address, part, page: isAllowed() ? make(unescaped(name ?? "")) : deadEnd("Not allowed", refusal) };
}

const root = /** @type {Element} */ (document.querySelector("#app"));
const signIn = signInPage(await resume().catch((error) => error));
/** @type {ReturnType<typeof open> | undefined} */
let shown;

drawWith(() => {
  if (!session) return patch(root, signIn.render());
  const isNew = shown?.address !== location.hash;
  if (!shown || isNew) shown = open(location.hash);
  patch(root, shell(shown.part, shown.address, shown.page.render()));
  drawDialog();
  if (isNew) {
    document.title = `${shown.page.title} · Lockgate`;
    closeDialog();
    scrollTo(0, 0);
    focusPage();
  }
});

addEventListener("hashchange", redraw);
addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  const filter = document.querySelector("input[type=search]");
  if (event.key === "/" && !isTyping && filter instanceof HTMLElement) {
    event.preventDefault();
    filter.focus();
  }
});
setInterval(() => document.hidden || redraw(), TICK_MS);
redraw();
