// Starts a session, through single sign-on or with an API key.

import { signIn, startSignOn } from "./api.js";
import { h } from "./dom.js";
import { callout, form, labelled, submit } from "./widgets.js";

export function signInPage(notice, signOn, done) {
  document.title = "Sign in · Stead";
  const key = h("input", { type: "password", required: true, autocomplete: "off", spellcheck: "false" });
  const send = async () => {
    await signIn("Bearer", key.value.trim());
    done();
  };
  const byKey = form(
    send,
    labelled("API key", key, "It is exchanged for a session, and the console does not keep it."),
    submit("Sign in", signOn ? "plain" : "primary"),
  );
  const hint = h("p.muted", "Or run ", h("code", "stead console"), " for a one-time link.");
  return h(
    "main.sign-in",
    h("img", { src: "console/icon.svg", alt: "" }),
    h("h1", "Sign in to Stead"),
    h(
      "div.panel.stack",
      notice && h("div", { role: "alert" }, callout("warn", "info", notice)),
      signOn && [form(startSignOn, submit("Sign in with single sign-on")), h("p.muted.or", "or")],
      byKey,
    ),
    hint,
  );
}
