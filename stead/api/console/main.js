// Signs in, and shows the page that the address names.

import { ADMIN_PAGES, adminPages } from "./admin.js";
import { agents } from "./agents.js";
import { CSRF, can, connection, finishSignOn, get, offersSignOn, poll, resume, session, signIn } from "./api.js";
import { conversation } from "./conversation.js";
import { fill, h } from "./dom.js";
import { effects } from "./effects.js";
import { ago } from "./format.js";
import { inbox, review } from "./inbox.js";
import { keys } from "./keys.js";
import { memories } from "./memories.js";
import { keepBanner, pauses } from "./pauses.js";
import { people } from "./people.js";
import { run } from "./run.js";
import { runs } from "./runs.js";
import { consents } from "./consents.js";
import { secrets } from "./secrets.js";
import { markCurrent, shell, showWaiting } from "./shell.js";
import { signInPage } from "./sign-in.js";
import { start } from "./start.js";
import { stats } from "./stats.js";
import { limits, retention } from "./tenant-settings.js";
import { deliveries, delivery, schedules } from "./triggers.js";
import { webhook, webhooks } from "./webhooks.js";
import { button, callout, heading } from "./widgets.js";

// A page takes {main, id, query, signal} and resolves to its element. The signal fires when the reader leaves.
const PAGES = new Map(
  Object.entries({
    inbox,
    "reviews/": review,
    runs,
    "runs/": run,
    "conversations/": conversation,
    start,
    effects,
    pauses,
    agents,
    schedules,
    deliveries,
    "deliveries/": delivery,
    stats,
    memories,
    people,
    keys,
    secrets,
    consents,
    webhooks,
    "webhooks/": webhook,
    limits,
    retention,
  }),
);

// The link in the navigation that stands for a page, where it is not the page's own.
const LINK_OF = new Map([
  ["reviews", "inbox"],
  ["conversations", "runs"],
  ...ADMIN_PAGES.map((page) => [page, "admin"]),
]);

const main = h("main", { tabindex: -1 });
let visit = new AbortController();
let section;
let signOn = false;
let refusedSignIn;

const failure = (error, retry) => [
  heading({ 403: "Not allowed", 404: "Not found" }[error.status] ?? "This page did not load"),
  callout("warn", "warning", error.message),
  ![403, 404].includes(error.status) && h("div.row", button("Try again", retry)),
];

function leave() {
  visit.abort();
  visit = new AbortController();
  document.querySelector("dialog")?.close();
  return visit.signal;
}

function showSignIn(notice) {
  leave();
  session.caller = null;
  fill(document.body, signInPage(notice, signOn, enter))
    .querySelector("input, button")
    .focus();
}

function enter() {
  fill(
    document.body,
    shell(main, () => showSignIn()),
  );
  section = null;
  return route();
}

async function countWaiting(signal) {
  const page = await get("reviews", { status: "open", limit: 25 }, signal);
  showWaiting(page.items.length, page.next);
}

async function route() {
  const [, name, id, search] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)/) ?? [];
  if (name === "sign-in") return boot();
  if (!session.caller) return;
  const reads = can("submit", "review");
  if (!name) return location.replace(reads ? "#/inbox" : "#/memories");
  if (name === "admin") return location.replace(`#/${adminPages()[0]}`);
  const signal = leave();
  const first = !section;
  section = name;
  markCurrent(LINK_OF.get(name) ?? name);
  fill(main, h("div.loading", { role: "status" }, "Loading…"));
  if (reads && (name !== "inbox" || search?.includes("mine=true"))) {
    countWaiting(signal).catch(() => {}); // The page itself reports a server that is away.
    poll(15, signal, () => countWaiting(signal));
  }
  keepBanner(signal);
  let content;
  try {
    const page = PAGES.get(id ? `${name}/` : name);
    if (!page) throw Object.assign(new Error("The console has no such page."), { status: 404 });
    content = await page({ main, id, query: Object.fromEntries(new URLSearchParams(search)), signal });
  } catch (error) {
    if (error.status === undefined && !signal.aborted) reportError(error);
    content = h("div.page.narrow", { role: "alert" }, failure(error, route));
  }
  if (signal.aborted) return;
  if (refusedSignIn) content.prepend(h("div", { role: "alert" }, callout("warn", "warning", refusedSignIn)));
  refusedSignIn = null;
  fill(main, content);
  scrollTo(0, 0);
  if (!first) main.focus({ preventScroll: true });
}

async function boot() {
  const [, token] = location.hash.match(/^#\/sign-in\/?(.*)/) ?? [];
  let notice;
  session.caller = null;
  if (token !== undefined) history.replaceState(null, "", "#/");
  if (token) await signIn("Link", token).catch((error) => (notice = error.message));
  await finishSignOn().catch((error) => (notice = error.message));
  try {
    [signOn] = await Promise.all([offersSignOn(), session.caller || resume()]);
  } catch (error) {
    return fill(document.body, h("main.sign-in", { role: "alert" }, failure(error, boot)));
  }
  refusedSignIn = notice && session.caller && `${notice} You are still signed in as ${session.caller.name}.`;
  return session.caller ? enter() : showSignIn(notice);
}

connection.addEventListener("signed-out", () => showSignIn("Your session has ended. Sign in again."));
addEventListener("hashchange", route);
addEventListener("storage", ({ key }) => key === CSRF && location.reload()); // Another tab signed in or out.
setInterval(() => document.querySelectorAll("[data-ago]").forEach((time) => fill(time, ago(time.dateTime))), 30000);
boot();
