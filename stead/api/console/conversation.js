// A conversation: what was said in each of its runs, what they changed, and what waits now.

import { at, get, poll } from "./api.js";
import { Board } from "./board.js";
import { h, refill } from "./dom.js";
import { moment, plural, words } from "./format.js";
import { speech } from "./markdown.js";
import { composer } from "./run-actions.js";
import { waits } from "./run-panels.js";
import { signature } from "./value.js";
import { button, heading, runLink, status } from "./widgets.js";

const NEWEST = 3;

/** One run's part of the page. */
class Turn {
  constructor(number) {
    Object.assign(this, { number, cursor: 0, finished: false, top: h("header.row"), end: h("div") });
    this.said = h("ol.said");
    this.node = h("section.turn", { "aria-label": `Run ${number}` }, this.top, this.said, this.end);
  }

  async update(run, signal) {
    this.run = run;
    for (let page = { next: !this.finished }; page.next;) {
      page = await get(at`runs/${run.id}/events`, { view: "messages", cursor: this.cursor }, signal);
      for (const event of page.items) if (event.seq > this.cursor) this.add(event);
    }
    this.finished = Boolean(run.ended_at);
    if (run.erased_at) refill(this.said, "erased", () => h("li.muted", "What was said has been erased."));
    refill(this.top, [run.status, run.reason], () => [
      h("b", runLink(run.id, `Run ${this.number}`)),
      status(run.status),
      run.reason && h("span.muted", words(run.reason)),
    ]);
    const own = run.effects.filter((effect) => effect.run_id !== run.forked_from);
    const write = (effect) => h("li.spread", signature(effect.tool, effect.arguments), status(effect.outcome));
    refill(this.end, [own, run.detail], () => [
      own.length > 0 && h("ul.effects", { "aria-label": "Writes" }, own.map(write)),
      run.reason && run.detail && h("p.hint", run.detail),
    ]);
  }

  add(event) {
    this.cursor = event.seq;
    const who = event.role === "user" ? "User" : "Agent";
    const when = h("time", { datetime: event.at }, moment(event.at));
    this.said.append(h(`li.${event.role}`, h("p.hint", `${who} · `, when), h("div.bubble", speech(event))));
  }
}

export async function conversation({ main, id, signal }) {
  let latest = await get(at`runs/${id}`, {}, signal);
  const { conversation_id } = latest;
  const turns = new Map();
  const [list, held, subtitle] = [h("div.panel"), h("div"), h("span")];
  const clear = () => {
    main.focus({ preventScroll: true });
    board.clear();
  };
  const dismiss = h("div.row.end", { hidden: true }, button("Clear settled", clear));
  const board = new Board(
    signal,
    (review) => (turns.has(review.run_id) ? { here: true } : null),
    () => (dismiss.hidden = !board.settled.length),
  );
  let reading = Promise.resolve();

  /** The runs that may have changed, oldest first: those that are new, and the last few that are known. */
  async function recentRuns() {
    const found = [];
    for (let page = {}; page.next !== null && !found.some((run) => turns.has(run.id));) {
      page = await get("runs", { conversation_id, limit: turns.size ? NEWEST : 100, cursor: page.next }, signal);
      found.push(...page.items);
      page.next ??= null;
    }
    return found.reverse();
  }

  async function read() {
    const runs = await recentRuns();
    for (const run of runs.filter((each) => !turns.has(each.id))) {
      turns.set(run.id, new Turn(turns.size + 1));
      list.append(turns.get(run.id).node);
    }
    for (const run of runs) await turns.get(run.id).update(run, signal);
    latest = runs.at(-1);
    const about = [latest.agent, latest.user, latest.business_id, plural(turns.size, "run")].filter(Boolean);
    refill(subtitle, about, () => about.join(" · "));
    refill(held, latest.waiting_for, () => waits(latest));
    message.update();
    await board.update(latest.reviews);
  }

  // One at a time, so that an older answer cannot overwrite a newer one.
  const refresh = () => (reading = reading.then(read, read));
  const message = composer(() => latest, refresh, { stay: true });
  await refresh();
  poll(2, signal, refresh);
  return h(
    "div.page.narrow.conversation",
    heading("Conversation", subtitle),
    list,
    held,
    board.node,
    dismiss,
    message.node,
  );
}
