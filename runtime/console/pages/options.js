// The form for a new connector, and for the options of one that exists.

import { call, messageOf, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { shortClass } from "../lib/format.js";
import { links } from "../lib/links.js";
import { Remote, refetchAll } from "../lib/remote.js";
import { redraw } from "../lib/screen.js";
import { CLASS, Draft } from "../model/draft.js";
import { tell } from "../parts/dialog.js";
import { optionField, undeclared } from "../parts/option.js";
import { Finder } from "../parts/table.js";
import { button, checkbox, form, heading, link, loaded, notice, section } from "../parts/widgets.js";

/** @import { Option } from "../types.js" */
/** @import { Child } from "../lib/dom.js" */
/** @import { Page } from "../lib/screen.js" */

/** Options that are not required, and that most new connectors have. */
const USUAL = /^(contracts|topics|queue|(database|connection)\.(port|user|username|password))$/;

/** @param {Record<string, string>} stored @param {string | undefined} existing Its name. @returns {() => Child} */
function editor(stored, existing) {
  const [draft, finder] = [new Draft(stored), new Finder()];
  /** Once an option is in view it stays, so that nothing jumps while one types. */
  const pinned = new Set(Object.keys(stored));
  const state = { showsAll: false, wasSent: false, doing: "" };

  const attempt = async (/** @type {string} */ doing, /** @type {() => Promise<unknown>} */ work) => {
    if (state.doing) return;
    Object.assign(state, { wasSent: true, doing });
    await work().catch((error) => Object.assign(draft, { error: messageOf(error) }));
    state.doing = "";
    redraw();
    setTimeout(() => /** @type {HTMLElement | null} */ (document.querySelector("[aria-invalid=true]"))?.focus());
  };
  const test = () =>
    attempt("test", async () => (await draft.validate(true)) && tell("It can connect, and has all that it needs."));
  const save = () =>
    attempt("save", async () => {
      if (!(await draft.validate())) return;
      const name = existing ?? draft.get("name").trim();
      if (existing) await call("PATCH", path`/connectors/${name}/config`, draft.changes);
      else await call("POST", "/connectors", { name, config: draft.config });
      tell(`${existing ? "Saved" : "Created"} ${name}.`);
      refetchAll();
      location.hash = links.connector(name);
    });

  const showsFaults = (/** @type {string} */ name) => state.wasSent || !!existing || draft.touched.has(name);
  const isShown = (/** @type {Option} */ { definition: { name, required, documentation }, value }) => {
    const isAtFault = value.errors.length > 0 && showsFaults(name);
    if (required || isAtFault || draft.touched.has(name) || (!existing && USUAL.test(name))) pinned.add(name);
    if (name === CLASS || (name === "name" && existing)) return false;
    if (finder.text.trim()) return isAtFault || finder.matches(name, documentation);
    return state.showsAll || pinned.has(name);
  };
  return () => {
    const declared = new Map(draft.options.map((it) => [it.definition.name, it]));
    const all = [...declared.values(), ...[...pinned].filter((name) => !declared.has(name)).map(undeclared)];
    const shown = declared.size ? all.filter(isShown) : [];
    const fields = shown.map((it) => optionField(it, draft, showsFaults(it.definition.name)));
    const typed = finder.text.trim();
    const isAddable = /^[\w.-]+$/.test(typed) && !declared.has(typed) && !pinned.has(typed);
    const tools = [
      finder.box("Find or add an option"),
      checkbox("Show all options", state.showsAll, (showsAll) => Object.assign(state, { showsAll })),
    ];
    const buttons = [
      h("button.primary", { "aria-busy": String(state.doing === "save") }, existing ? "Save and restart" : "Create"),
      button("Test connection", test, "", { "aria-busy": String(state.doing === "test") }),
      h("a.button", { href: existing ? links.connector(existing) : links.connectors }, "Cancel"),
    ];
    const add =
      isAddable &&
      h(
        "div.option",
        {},
        button(`Add the option ${typed}`, () => pinned.add(typed)),
      );
    const foot = h("div.form-foot", {}, notice("bad", draft.error), h("div.actions", {}, buttons));
    return section(shortClass(draft.get(CLASS)), tools, form(save, h("div.card.options", {}, fields, add), foot));
  };
}

/** @param {string} name @returns {Page} */
export function editPage(name) {
  /** @type {Remote<Record<string, string>>} */
  const stored = new Remote(path`/connectors/${name}/config`);
  /** @type {(() => Child) | undefined} */
  let draw;
  const title = `Options of ${name}`;
  const below = "If this connector is kept in a file, change that too: the next apply puts the file's options back.";
  const body = (/** @type {Record<string, string>} */ config) => {
    draw ??= editor(config, name);
    return draw();
  };
  return {
    title,
    render: () => [heading(title, { above: link(links.connector(name), name), below }), loaded(stored, body)],
  };
}

/** @returns {Page} */
export function newConnectorPage() {
  /** @type {Remote<{ class: string, type: string }[]>} */
  const plugins = new Remote("/connector-plugins");
  /** @type {(() => Child) | undefined} */
  let draw;
  const choice = (/** @type {string} */ name) => {
    const onclick = () => {
      draw = editor({ [CLASS]: name }, undefined);
      redraw();
      document.querySelector("h1")?.focus();
    };
    const origin = name.slice(0, Math.max(0, name.lastIndexOf("."))) || "Lockgate";
    return h("button.card", { type: "button", onclick }, h("strong", {}, shortClass(name)), h("small", {}, origin));
  };
  const choices = (/** @type {{ class: string, type: string }[]} */ all) =>
    ["Source", "Sink"].map((kind) => {
      const ofKind = all.filter((it) => it.type === kind.toLowerCase()).map((it) => choice(it.class));
      return section(`${kind}s`, null, h("div.choices", {}, ofKind));
    });
  const render = () => [
    heading("New connector", {
      above: link(links.connectors, "Connectors"),
      below: !draw && "Choose what it connects to.",
    }),
    draw ? draw() : loaded(plugins, choices),
  ];
  return { title: "New connector", render };
}
