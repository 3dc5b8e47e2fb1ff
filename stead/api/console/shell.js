// The frame around every page: navigation, who is signed in, and whether the server answers.

import { can, connection, session, signOut } from "./api.js";
import { fill, h } from "./dom.js";
import { forget } from "./drafts.js";
import { icon } from "./icons.js";
import { banner } from "./pauses.js";
import { button } from "./widgets.js";

const LINKS = [
  ["inbox", "Inbox", "inbox", ["submit", "review"]],
  ["runs", "Runs", "runs", ["submit", "review"]],
  ["start", "Start", "plus", ["submit"]],
  ["effects", "Ledger", "book"],
  ["pauses", "Pauses", "pause"],
  ["agents", "Agents", "agent"],
  ["schedules", "Schedules", "clock"],
  ["deliveries", "Deliveries", "arrive", ["admin"]],
  ["stats", "Stats", "stats"],
  ["memories", "Memories", "memory", ["admin"]],
  ["admin", "Admin", "shield", ["admin"]],
];

const waiting = h("span.count");
const toast = h("div.toast", { role: "status" });

connection.addEventListener("trouble", ({ detail }) =>
  fill(toast, detail && `${detail} What you see may be out of date.`),
);

export const showWaiting = (number, beyond) => fill(waiting, number > 0 && `${number}${beyond ? "+" : ""}`);

export function markCurrent(section) {
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  // On a phone the links scroll sideways.
  const current = document.querySelector("nav a[aria-current]");
  current?.parentNode.scrollTo(current.offsetLeft - (innerWidth - current.offsetWidth) / 2, 0);
}

export function shell(main, signedOut) {
  const { name, tenant, roles, operator } = session.caller;
  const links = LINKS.filter(([, , , needs]) => !needs || can(...needs)).map(([page, label, glyph]) =>
    h("a", { href: `#/${page}` }, icon(glyph), h("span", label), page === "inbox" && waiting),
  );
  const leave = () => {
    forget();
    signOut().then(signedOut, (error) => fill(toast, `You are still signed in. ${error.message}`));
  };
  const account = h(
    "div.account",
    h(
      "div",
      h("b", { title: name }, name),
      h("p", { title: `Roles: ${roles.join(", ")}` }, operator ? "All tenants" : `Tenant ${tenant}`),
    ),
    button(null, leave, { kind: "quiet", glyph: "leave", "aria-label": "Sign out", title: "Sign out" }),
  );
  const brand = h("div.brand", h("img", { src: "console/icon.svg", alt: "" }), "Stead");
  const reference = h("a.reference", { href: "docs" }, icon("book"), "API reference");
  const skip = button("Skip to content", () => main.focus(), { kind: "skip" });
  return [
    skip,
    h(
      "div.shell",
      h("header.side", brand, h("nav", { "aria-label": "Main" }, links), reference, account),
      h("div.beside", banner, main),
    ),
    fill(toast),
  ];
}
