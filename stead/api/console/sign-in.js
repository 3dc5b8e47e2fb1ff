// Exchanges an API key for a session.

import { signIn } from "./api.js";
import { h } from "./dom.js";
import { callout, form, labelled, submit } from "./widgets.js";

export function signInPage(notice, done) {
  document.title = "Sign in · Stead";
  const key = h("input", { type: "password", required: true, autocomplete: "off", spellcheck: "false" });
  const send = async () => {
    await signIn("Bearer", key.value.trim());
    done();
  };
  const body = form(
    send,
    notice && h("div", { role: "alert" }, callout("warn", "info", notice)),
    labelled("API key", key, "It is exchanged for a session, and the console does not keep it."),
    submit("Sign in"),
  );
  const hint = h("p.muted", "Or run ", h("code", "stead console"), " for a one-time link.");
  return h(
    "main.sign-in",
    h("img", { src: "console/icon.svg", alt: "" }),
    h("h1", "Sign in to Stead"),
    h("div.panel", body),
    hint,
  );
}
