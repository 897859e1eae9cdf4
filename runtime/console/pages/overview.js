// The first page: what is wrong, and then how everything is wired.

import { isAdmin } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { listed, rate, several, whole } from "../lib/format.js";
import { links } from "../lib/links.js";
import { endsOf, lanesOf, pipelinesOf } from "../model/lanes.js";
import { connectors, letterCounts, overview } from "../model/live.js";
import { problemsOf } from "../model/problems.js";
import { flow, flowTitles } from "../parts/flow.js";
import { problemCard } from "../parts/problem.js";
import { Finder } from "../parts/table.js";
import { command, empty, heading, loaded, notice, section } from "../parts/widgets.js";

/** @import { Page } from "../lib/screen.js" */
/** @import { Connector, Tone } from "../model/live.js" */
/** @import { Problem } from "../model/problems.js" */

export const firstSteps = () =>
  empty(
    "No connectors yet",
    "A source streams a database's changes or a broker's messages, and a sink writes them somewhere else. " +
      "Start with a source. For a database, these commands check it and write the files for you:",
    command("lockgate init postgres://user@host/shop\nlockgate apply --wait shop"),
    isAdmin() && h("a.button.primary", { href: links.newConnector }, "Or fill in a form"),
  );

/** @param {Connector[]} all @param {Problem[]} problems @returns {[Tone, string]} */
function verdict(all, problems) {
  const namesOf = (/** @type {Tone} */ tone) => [
    ...new Set(problems.flatMap((it) => (it.tone === tone ? it.names : []))),
  ];
  const subject = (/** @type {string[]} */ names) => (names.length > 2 ? `${names.length} connectors` : listed(names));
  const [broken, troubled] = [namesOf("bad"), namesOf("warn")];
  if (connectors.error) return ["bad", "The worker does not answer"];
  if (broken.length) return ["bad", `${subject(broken)} ${broken.length > 1 ? "have" : "has"} failed`];
  if (troubled.length) return ["warn", `${subject(troubled)} need${troubled.length > 1 ? "" : "s"} attention`];
  if (all.length === 0) return ["idle", connectors.value ? "Welcome to Lockgate" : "Overview"];
  return all.every((it) => it.tone === "good") ? ["good", "Everything is running"] : ["idle", "Nothing has failed"];
}

/** @param {Connector[]} all */
function census(all) {
  const states = [...Map.groupBy(all, (it) => it.state)].map(([state, same]) => `${whole(same.length)} ${state}`);
  const total = (/** @type {string} */ type) =>
    rate(all.reduce((sum, it) => sum + (it.type === type ? (it.rate ?? 0) : 0), 0));
  const rates = all.some((it) => it.rate !== undefined) ? ` · ${total("source")} in · ${total("sink")} out` : "";
  return `${several(all.length, "connector")}: ${states.sort().join(", ")}${rates}`;
}

/** @returns {Page} */
export function overviewPage() {
  const [shownProblems, finder] = [new Finder(5), new Finder(8)];
  const picture = (/** @type {Map<string, Connector>} */ byName) =>
    loaded(overview, (wiring) => {
      const lanes = lanesOf(wiring, byName).filter((lane) =>
        finder.matches(lane.name, lane.version?.name ?? "", ...endsOf(lane).map((end) => end.name)),
      );
      const pictures = finder.paged(pipelinesOf(lanes), (shown) =>
        h(
          "div.card.flows",
          {},
          flowTitles(),
          shown.map((it) => flow(it.lanes)),
        ),
      );
      return [notice("warn", wiring.warning), pictures];
    });
  const render = () => {
    const byName = connectors.get();
    const all = [...(byName?.values() ?? [])];
    const problems = problemsOf(all);
    const [tone, title] = verdict(all, problems);
    return [
      heading([h(`span.lamp.${tone}`), title], { below: all.length > 0 && census(all) }),
      notice("bad", byName ? undefined : connectors.error),
      notice(
        "warn",
        letterCounts.error && !connectors.error ? `Dead letters are not counted: ${letterCounts.error}` : "",
      ),
      problems.length > 0 && shownProblems.paged(problems, (shown) => shown.map(problemCard)),
      byName && (all.length ? section("Pipelines", finder.box("Filter by name"), picture(byName)) : firstSteps()),
    ];
  };
  return { title: "Overview", render };
}
