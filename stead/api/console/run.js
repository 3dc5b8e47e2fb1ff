// One run, live.

import { at, get, poll } from "./api.js";
import { Board } from "./board.js";
import { h, refill, spelled } from "./dom.js";
import { filesPanel } from "./files.js";
import { Follower } from "./follow.js";
import { clip, words } from "./format.js";
import { composer, isSuperseded, runActions, undoable } from "./run-actions.js";
import { about, budget, costByStep, effects, handoff, Tally, waits } from "./run-panels.js";
import { Timeline } from "./timeline.js";
import { button, callout, panel, runLink, since, status } from "./widgets.js";

export async function run({ main, id, signal }) {
  let run = await get(at`runs/${id}`, {}, signal);
  let stale = false;
  let asked = 0;
  let undoableIds = [];
  let superseded = false;
  const [state, actions, held, ending, meters, costs, changes, details] = Array.from({ length: 8 }, () => h("div"));
  const files = h("div");
  const tally = new Tally();
  const timeline = new Timeline(id, signal, () => run.effects);
  const onEvent = (event) => {
    tally.add(event);
    timeline.add(event);
    stale = true;
  };
  const follower = new Follower(id, signal, onEvent, (frame) => timeline.preview(frame));
  const clear = () => {
    if ([board.node, dismiss].some((node) => node.contains(document.activeElement)))
      main.focus({ preventScroll: true });
    board.clear();
  };
  const dismiss = h("div.row.end", { hidden: true }, button("Clear settled", clear));
  // With nothing left to decide, nothing can slide under the pointer, and the timeline has the reader's own decisions.
  const tidy = () => {
    dismiss.hidden = !board.settled.length;
    if (!board.open.length && board.settled.length && board.settled.every((card) => card.mine)) clear();
  };
  const board = new Board(signal, (review) => (review.run_id === id ? { here: true } : null), tidy);
  const message = composer(() => run, refresh);
  const whole = (text) => h("a", { href: at`#/conversations/${run.conversation_id}` }, text);
  const later = callout(
    "plain",
    "message",
    "A later run has followed this one. ",
    whole("Read or continue the conversation"),
  );

  function draw() {
    const reason = run.reason && h("span", words(run.reason));
    refill(state, [run.status, run.reason], () =>
      h("div.row.muted", status(run.status), reason, h("span", run.agent), since(run.created_at)),
    );
    const offered = [run.ended_at, undoableIds, superseded, run.effects.map((effect) => effect.outcome), tally.step > 0];
    refill(actions, offered, () => runActions(run, () => tally.step, refresh, { undoableIds, superseded }));
    refill(held, run.waiting_for, () => waits(run));
    refill(ending, run.handoff, () => run.handoff && handoff(run.handoff));
    refill(meters, [run.usage, run.budget, Math.round(tally.workedSeconds(run))], () => budget(run, tally));
    refill(costs, [[...tally.costs], run.usage.usd], () => costByStep(run, tally));
    refill(changes, [run.effects, run.undo], () => effects(run));
    refill(files, run.files, () => filesPanel(run));
    refill(details, [run.version, run.taint, run.children, run.notes, run.ended_at, run.held, tally.agents.size], () =>
      about(run, tally),
    );
    message.update(superseded);
    later.hidden = !superseded;
  }

  async function refresh() {
    const mine = ++asked;
    stale = false;
    try {
      const found = await get(at`runs/${id}`, {}, signal);
      if (follower.ended) await follower.catchUp();
      const offers = await Promise.all([undoable(found, signal), superseded || isSuperseded(found, signal)]);
      await timeline.unredact();
      if (mine !== asked) return;
      [undoableIds, superseded] = offers;
      // The page only grows, so it is built anew without what was erased.
      if (found.erased_at && !run.erased_at) return dispatchEvent(new Event("hashchange"));
      run = found;
      draw();
      await board.update(run.reviews);
    } catch (error) {
      stale = true;
      throw error;
    }
  }

  await follower.catchUp();
  await refresh();
  follower.listen();
  poll(0.4, signal, () => (stale ? refresh() : draw()));
  // A sub-agent's spending changes the run with nothing on its stream. So does all that follows the ending: an undo,
  // a late outcome, an erasure. So does a running run's wait for a worker, the model or a retry.
  poll(3, signal, () => (stale ||= run.status !== "waiting" || run.children.length > 0 || board.settled.length > 0));

  const goal = run.erased_at ? "Erased run" : clip(run.goal, 300);
  document.title = `${spelled(clip(goal, 60))} · Stead`;
  const parent = run.parent_id ? runLink(run.parent_id, "Parent") : run.gateway ? "Gateway call" : whole("Conversation");
  const crumbs = h("p.crumbs", h("a", { href: "#/runs" }, "Runs"), " / ", parent, " / ", h("code", run.id));
  return h(
    "div.page.run",
    h("header.run-heading", h("div.run-top", crumbs, actions), h("h1.clamp", goal), state),
    board.node,
    dismiss,
    held,
    ending,
    h(
      "div.run-columns",
      panel("Timeline", timeline.node, later, message.node),
      h("aside.stack", meters, costs, changes, files, details),
    ),
  );
}
