// The panels beside a run's timeline.

import { now, query } from "./api.js";
import { columns, meter } from "./charts.js";
import { h } from "./dom.js";
import { compact, count, duration, moment, percent, usd } from "./format.js";
import { markdown } from "./markdown.js";
import { tokensOf } from "./timeline.js";
import { signature, value } from "./value.js";
import { callout, facts, panel, runLink, since, status } from "./widgets.js";

const CLOSINGS = ["review_decided", "review_expired", "review_withdrawn", "wait_closed", "run_ended"];

const MOST_COLUMNS = 40;
export const AWAITED = {
  review: "a person",
  callback: "a callback",
  sleep: "the end of a sleep",
  queue: "its turn",
  pause: "the end of a pause",
  model: "the model",
  worker: "a worker",
  tool: "a tool",
  retry: "a retry",
};

/** What the panels need from the events. */
export class Tally {
  costs = new Map();
  agents = new Map();
  step = 0;
  open = new Set();
  waited = 0;
  waitingSince = null;

  add(event) {
    if (event.type === "model_reply" && event.usage) {
      this.costs.set(event.step, (this.costs.get(event.step) ?? 0) + Number(event.usage.usd));
      this.step = Math.max(this.step, event.step);
    } else if (event.type === "child_started") {
      this.agents.set(event.run_id, `${event.agent}, step ${event.step}`);
    } else if (event.type === "review_opened" || event.type === "wait_opened") {
      this.open.add(event.review_id ?? event.wait_id);
      this.waitingSince ??= Date.parse(event.at);
    } else if (CLOSINGS.includes(event.type)) {
      if (event.type === "run_ended") this.open.clear();
      this.open.delete(event.review_id ?? event.wait_id);
      if (this.open.size || this.waitingSince === null) return;
      this.waited += Date.parse(event.at) - this.waitingSince;
      this.waitingSince = null;
    }
  }

  /** The time budget stands still while the run waits for a person, a callback or the end of a sleep. */
  workedSeconds(run) {
    const until = this.waitingSince ?? (run.ended_at ? Date.parse(run.ended_at) : now());
    return Math.max(0, until - Date.parse(run.created_at) - this.waited) / 1000;
  }
}

export function budget(run, tally) {
  if (run.gateway && !run.children.length) return null;
  const { usage, budget } = run;
  return panel(
    "Budget",
    meter("Cost", usage.usd, budget.usd, usd),
    meter("Steps", usage.steps, budget.steps, count),
    meter("Tool calls", usage.tool_calls, budget.tool_calls, count),
    meter("Tokens", tokensOf(usage), budget.tokens, compact),
    !run.erased_at && meter("Working time", tally.workedSeconds(run), budget.seconds, duration),
  );
}

export function costByStep(run, tally) {
  const steps = [...tally.costs];
  if (!steps.length) return null;
  const sum = (some) => some.reduce((total, [, cost]) => total + cost, 0);
  const size = Math.ceil(steps.length / MOST_COLUMNS);
  const points = Array.from({ length: Math.ceil(steps.length / size) }, (_, place) => {
    const some = steps.slice(place * size, (place + 1) * size);
    return { label: some.length > 1 ? `${some[0][0]}–${some.at(-1)[0]}` : String(some[0][0]), values: [sum(some)] };
  });
  const rest = run.usage.usd - sum(steps);
  const chart = columns({
    title: "Cost by step",
    axis: "Step",
    series: [["Cost", "accent"]],
    points,
    format: usd,
    height: 96,
  });
  return panel(
    "Cost by step",
    chart,
    run.children.length > 0 && rest > 1e-6 && h("p.hint", `Sub-agents cost ${usd(rest)} more.`),
  );
}

export function effects(run) {
  const left = new Map(run.undo?.not_undone.map((each) => [each.effect_id, each.why]));
  const item = (effect) =>
    h(
      "li",
      h(
        "details",
        h("summary", signature(effect.tool, effect.arguments), status(effect.outcome)),
        value(effect.arguments),
      ),
      effect.run_id !== run.id && h("p.hint", "Made by ", runLink(effect.run_id)),
      effect.detail && h("p.hint", effect.detail),
      left.has(effect.id) && h("p.hint", `Not undone: ${left.get(effect.id)}`),
    );
  const list = run.effects.length
    ? h("ul.effects", run.effects.map(item))
    : h("p.muted", "This run has changed nothing.");
  return panel("Effects", list, run.undo?.status === "running" && h("p.hint", "Undoing…"));
}

/** What holds the run up. Its reviews have cards of their own. */
export function waits(run) {
  const shown = run.waiting_for.filter((wait) => wait.kind !== "review");
  const note = (wait) =>
    callout(
      "warn",
      "clock",
      h("b", `Waiting for ${AWAITED[wait.kind] ?? wait.kind}`),
      h("p.text", wait.summary),
      h("p.hint", "Began ", since(wait.since), wait.until && `. Waits until ${moment(wait.until)} at the latest`, "."),
    );
  return shown.length > 0 && h("div.stack.waits", { role: "status" }, shown.map(note));
}

export function handoff(given) {
  const list = (items) =>
    items.length > 0 &&
    h(
      "ul",
      items.map((item) => h("li", item)),
    );
  const node = panel(
    "Handoff",
    h("p.lead", given.summary),
    facts(
      ["To decide", given.decision_needed],
      ["Unfinished", list(given.unfinished)],
      ["Changed", list(given.changed)],
      ["Failed", list(given.failed)],
      ["Tried", given.tried.join(", ")],
      ["The agent's account", given.account && h("blockquote", markdown(given.account))],
    ),
  );
  node.classList.add("handoff");
  return node;
}

export function about(run, tally) {
  const search = (name, text) =>
    run[name] && h("a", { href: `#/runs?${query({ [name]: run[name] })}` }, text ?? run[name]);
  return panel(
    "Details",
    facts(
      [run.gateway ? "Gateway" : "Agent", [search("agent"), " ", run.version && h("code.muted", run.version)]],
      ["Business id", search("business_id")],
      ["User", search("user")],
      ["Concurrency key", run.concurrency_key],
      ["Tenant", run.tenant],
      ["Conversation", !run.parent_id && !run.gateway && search("conversation_id", "All its runs")],
      ["Parent", run.parent_id && runLink(run.parent_id)],
      ["Sub-agents", run.children.length > 0 && run.children.map((id) => h("div", runLink(id, tally.agents.get(id))))],
      ["Resumed from", run.resumed_from && runLink(run.resumed_from)],
      ["Resumed by", run.resumed_by && runLink(run.resumed_by)],
      ["Forked from", run.forked_from && runLink(run.forked_from)],
      ["Tainted by", run.taint],
      ["Started", moment(run.created_at)],
      ["Ended", run.ended_at && moment(run.ended_at)],
      ["Cache hits", run.ended_at && !run.gateway && percent(run.usage.cache_hit_rate)],
      ["On hold", run.held && "Yes"],
      ["Notes", run.notes && h("p.text", run.notes)],
    ),
    run.input !== null && h("div", h("h3", "Input"), value(run.input)),
  );
}
