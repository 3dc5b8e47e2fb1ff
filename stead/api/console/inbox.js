// What waits for a person.

import { at, connection, get, isStale, poll } from "./api.js";
import { Board } from "./board.js";
import { h } from "./dom.js";
import { filesOf } from "./files.js";
import { plural } from "./format.js";
import { ReviewCard } from "./review-card.js";
import { showWaiting } from "./shell.js";
import { button, checkbox, empty, form, heading, submit } from "./widgets.js";

const PAGE = 25;
const MOST = 1000;

export async function inbox({ main, query, signal }) {
  const mine = query.mine === "true";
  const runs = new Map();
  const runOf = ({ run_id: id }) => {
    // A card is worth showing without its context.
    if (!runs.has(id))
      runs.set(
        id,
        get(at`runs/${id}`, {}, signal).catch(() => null),
      );
    return runs.get(id);
  };
  let limit = PAGE;
  let beyond = false;
  const board = new Board(signal, runOf, draw);
  const summary = h("span", { role: "status" });
  const clear = button("Clear settled", () => {
    board.clear();
    main.focus();
  });
  const nothing = empty(
    "check",
    "Nothing waits for you",
    "Approvals and questions appear here as agents ask for them.",
  );
  const unknown = empty("warning", "The inbox is out of date", "Reviews may be waiting. It keeps trying to load them.");
  const further = form(
    () => refresh((limit = Math.min(MOST, limit + PAGE))),
    h("div.row.middle", submit("Show more", "plain")),
  );

  function draw() {
    if (signal.aborted) return;
    const waiting = board.open.length;
    let text = "No open reviews";
    if (waiting) text = `${beyond ? "Over " : ""}${plural(waiting, "open review")}, oldest first`;
    if (isStale()) text = "Not up to date";
    if (summary.textContent !== text) summary.textContent = text;
    clear.classList.toggle("absent", !board.settled.length);
    nothing.hidden = board.cards.size > 0 || isStale();
    unknown.hidden = board.cards.size > 0 || !isStale();
    further.hidden = !beyond || limit === MOST;
    if (!mine) showWaiting(waiting, beyond);
  }

  async function refresh() {
    const page = await get("reviews", { status: "open", limit, mine: mine || undefined }, signal);
    beyond = Boolean(page.next);
    await board.update(page.items);
    runs.clear();
  }

  await refresh();
  poll(2, signal, refresh);
  connection.addEventListener("trouble", draw, { signal });
  const onchange = () => (location.hash = mine ? "#/inbox" : "#/inbox?mine=true");
  const filter = checkbox("Only mine to decide", h("input", { type: "checkbox", checked: mine, onchange }));
  return h("div.page.narrow.inbox", heading("Inbox", summary, clear), filter, board.node, nothing, unknown, further);
}

/** One review, open or not, for a link in a notification. */
export async function review({ id, signal }) {
  const found = await get(at`reviews/${id}`, {}, signal);
  const [run, files] = await Promise.all([get(at`runs/${found.run_id}`, {}, signal), filesOf(found)]);
  const card = new ReviewCard(found, run, undefined, files);
  card.steady();
  poll(2, signal, async () => {
    card.tick();
    await (card.open ? card.reload() : card.follow());
  });
  return h("div.page.narrow", heading("Review", null, h("a.button.plain", { href: "#/inbox" }, "Inbox")), card.node);
}
