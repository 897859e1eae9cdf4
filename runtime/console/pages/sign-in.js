import { messageOf, Refusal, signIn } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { redraw } from "../lib/screen.js";
import { brand } from "../parts/shell.js";
import { form, input, notice, prose } from "../parts/widgets.js";

/** @import { Page } from "../lib/screen.js" */

/** @param {unknown} error */
const isUnknownCaller = (error) => error instanceof Refusal && error.status === 401;

/** @param {unknown} failure Why the console could not go on without it. @returns {Page} */
export function signInPage(failure) {
  const typed = { user: "", secret: "" };
  let error = failure && !isUnknownCaller(failure) ? messageOf(failure) : undefined;
  const submit = async () => {
    try {
      await signIn(typed.user, typed.secret);
    } catch (refusal) {
      error = isUnknownCaller(refusal) ? "This worker knows no such password or token." : messageOf(refusal);
    }
    typed.secret = "";
    redraw();
  };
  const user = { autocomplete: "username", autofocus: true };
  const secret = { type: "password", autocomplete: "current-password", required: true };
  const render = () =>
    h(
      "main.sign-in",
      {},
      brand(),
      h(
        "div.card",
        {},
        form(
          submit,
          h("h1", {}, "Sign in"),
          h(
            "label",
            {},
            "User",
            input(typed.user, (text) => Object.assign(typed, { user: text }), user),
          ),
          h(
            "label",
            {},
            "Password or token",
            input(typed.secret, (text) => Object.assign(typed, { secret: text }), secret),
          ),
          notice("bad", error),
          h("button.primary", {}, "Sign in"),
        ),
      ),
      h(
        "p.muted",
        {},
        prose("A token needs no user. Both come from `api.users.*` or `api.token` in the worker's file."),
      ),
    );
  return { title: "Sign in", render };
}
