// A run's events as a story. It only grows, so what the reader has opened stays open.

import { at, get, now, poll } from "./api.js";
import { add, exact, fill, h } from "./dom.js";
import { Follower } from "./follow.js";
import { clip, clock, compact, day, duration, moment, plural, usd, verdict, words } from "./format.js";
import { icon } from "./icons.js";
import { speech } from "./markdown.js";
import { result, signature, value } from "./value.js";
import { badge, runLink, status, toneOf } from "./widgets.js";

const PURPOSES = { summary: "Summary", critic: "Critic", closing: "Closing account" };
const OUTCOMES = { failed: "failed", partial: "ran in part", unknown: "may or may not have run" };
const WAITS = { callback: "Began to wait for a callback", sleep: "Went to sleep", pause: "Held by a pause" };

export const tokensOf = (usage) =>
  usage.input_tokens + usage.output_tokens + usage.cache_read_tokens + usage.cache_write_tokens;

const text = (content) => content && h("p.text", content);

/** What spared a tainted call its review. */
const vouched = ({ values }) =>
  h(
    "p.hint",
    "Did not ask. Vouched for: ",
    values.map((each, place) => [place > 0 && ", ", h("code", exact(clip(each.value, 200))), ` by ${each.source}`]),
  );

/** A proposed plan on one line. */
const outline = ({ tool, arguments: { steps } }) =>
  h("code.signature", h("b", tool), `: ${clip(steps.map((step) => step?.tool).join(" → "), 300)}`);

/** Builds its content when it is first opened. */
function disclosure(summary, content) {
  const node = h("details", h("summary", summary));
  node.addEventListener("toggle", async () => add(node, h("div.stack", await content())), { once: true });
  return node;
}

// Events that are one entry each: [icon, tone, title, content].
const NOTES = {
  tainted: (e) => ["shield", "warn", "Read untrusted content", text(`From ${e.source}. Writes ask from here on, unless vouched for.`)],
  review_opened: (e) => [
    "person",
    "warn",
    h("a", { href: at`#/reviews/${e.review_id}` }, "Asked a person"),
    text(e.summary),
  ],
  review_approved: (e) => [
    "person",
    "warn",
    `Approval ${e.approvals} of ${e.count}${e.arguments ? ", with edits," : ""} by ${e.by}`,
    [e.arguments && value(e.arguments), text(e.text)],
  ],
  review_reminder: (e) => [
    "clock",
    "warn",
    e.escalate_to ? `Escalated to the group ${e.escalate_to}` : "Sent a reminder",
  ],
  review_decided: (e) => [
    "person",
    e.verdict === "reject" ? "bad" : "good",
    verdict(e),
    [e.arguments && value(e.arguments), text(e.text)],
  ],
  review_expired: () => ["clock", "bad", "The review expired"],
  review_withdrawn: () => ["cross", "plain", "The review was withdrawn"],
  wait_opened: (e) => ["clock", "warn", WAITS[e.kind] ?? `Began to wait: ${e.kind}`, text(e.summary)],
  wait_closed: (e) => e.kind === "callback" && e.how === "timed_out" && ["clock", "bad", "No callback came in time"],
  callback: (e) => [
    "message",
    e.failed ? "bad" : "good",
    [e.via === "poll" ? "A poll found " : "A callback reported ", h("code", e.tool), e.failed ? " failed" : " done"],
  ],
  signal_refused: (e) => ["warning", "warn", "A signal was refused", text(e.why)],
  effect: (e, write) =>
    !["accepted", "done"].includes(e.outcome) && [
      "warning",
      toneOf(e.outcome),
      [h("code", e.tool), ` ${OUTCOMES[e.outcome] ?? `is ${e.outcome}`}`],
      [write, text(e.detail)],
    ],
  repeat_held: (e) => [
    "shield",
    "warn",
    ["Held back a repeat of ", h("code", e.tool)],
    text("The identical call had just succeeded, so the agent got that result again."),
  ],
  attempt: (e) => e.number > 1 && ["undo", "warn", [`Attempt ${e.number} of `, h("code", e.tool)]],
  model_failed: (e) => ["warning", "bad", "The model call failed", text(e.error)],
  model_fallback: (e) => [
    "fork",
    "warn",
    ["Fell back from ", h("code", e.from_model), " to ", h("code", e.to_model)],
    text(e.why),
  ],
  model_interrupted: (e) => ["warning", "warn", `A model call was interrupted, and charged ${usd(e.charged.usd)}`],
  answer_refused: (e) => ["cross", "warn", "The answer failed its check", text(e.why)],
  loop_warning: (e) => ["warning", "warn", "Warned of a loop", text(e.tools)],
  file_abridged: (e) => ["book", "warn", `The model got ${e.shown} in place of ${e.file}`, text(e.why)],
  tools_withheld: (e) => ["warning", "warn", `Went on without the tools of ${e.server}`, text(e.why)],
  compacted: (e) => ["book", "plain", `Summarised ${plural(e.messages, "message")}`],
  recalled: (e) => e.memories.length > 0 && ["memory", "plain", `Recalled ${plural(e.memories.length, "memory item")}`],
  resumed: (e) => ["play", "plain", [`Resumed by ${e.by} from `, runLink(e.run_id)]],
  forked: (e) => ["fork", "plain", [`Forked by ${e.by} after step ${e.step} of `, runLink(e.run_id)]],
  undo_requested: (e) => ["undo", "plain", `Undo asked for by ${e.by}`],
  undo: (e, write) => [
    "undo",
    toneOf(e.outcome),
    ["Undoing ", h("code", e.tool), `: ${e.outcome}`],
    [write, text(e.detail)],
  ],
  undo_finished: (e) => [
    "undo",
    e.not_undone || !e.undone ? "warn" : "good",
    `Undo finished: ${e.undone || "nothing"} undone${e.not_undone ? `, and ${plural(e.not_undone, "write")} left` : ""}`,
  ],
  hold: (e) => ["shield", "plain", `${e.held ? "Put on hold" : "Released"} by ${e.by}`],
  erased: (e) => ["cross", "plain", `Erased by ${e.by}`],
  run_started: () => null,
  run_ended: (e) => [
    "flag",
    toneOf(e.status),
    words(e.status) + (e.reason ? `: ${words(e.reason).toLowerCase()}` : ""),
    text(e.detail),
  ],
};

export class Timeline {
  /** `effects()` gives the run's writes, so that an entry can say which one it is about. */
  constructor(runId, signal, effects) {
    Object.assign(this, {
      runId,
      signal,
      effects,
      day: day(now()),
      redacted: new Map(),
      pending: new Map(),
      list: h("ol.timeline"),
      draft: h("ol.timeline"),
      reply: null,
      written: null,
      reviewNote: null,
    });
    this.node = h("div", this.list, this.draft);
  }

  entry(event, glyph, tone, title, content, list = this.list) {
    const dated = event.at && (day(event.at) !== this.day || event.type === "review_decided");
    if (event.at) this.day = day(event.at);
    const when = event.at && [dated && `${this.day}, `, clock(event.at)];
    const time = event.at && h("time", { datetime: event.at, title: moment(event.at) }, when);
    const body = h("div.entry", h("div.entry-top", h("div", title), time), content);
    list.append(h("li", h(`span.marker.${tone}`, icon(glyph)), body));
    return body;
  }

  add(event) {
    const call = this.pending.get(`${event.step}.${event.index}`);
    if (event.type === "review_opened") this.pending.forEach((each) => (each.reviewed = each.editable));
    if (event.type === "repeat_held" && call) call.held = true;
    if (event.type === "message") this.message(event);
    else if (event.type === "model_reply") this.step(event);
    else if (event.type === "tool_call") this.call(event);
    else if (event.type === "tool_result") this.result(event, call);
    else if (event.type === "approval_waived") call?.more.append(h("p.hint", `Approval waived. ${event.why}`));
    else if (event.type === "targets_vouched") call?.more.append(vouched(event));
    else if (event.type === "child_started") this.child(event, call);
    else {
      const effect = event.effect_id && this.effects().find(({ id }) => id === event.effect_id);
      const write = effect && signature(effect.tool, effect.arguments);
      const note = Object.hasOwn(NOTES, event.type)
        ? NOTES[event.type](event, write)
        : ["info", "plain", words(event.type)];
      const entry = note && this.entry(event, ...note);
      if (event.type === "review_opened" || event.type === "review_decided") this.reviewNote = entry;
    }
  }

  message(event) {
    const user = event.role === "user";
    // The user's question or answer is shown once, as a message. One for staff has no message, so its note keeps it.
    if (event.review_id) this.reviewNote?.querySelector("p.text")?.remove();
    if (!user && this.reply?.text === event.text) this.reply.node?.remove(); // The answer is shown once.
    const bubble = h("div.bubble", speech(event));
    this.redacted.set(event.seq, { bubble, text: event.text });
    this.entry(event, user ? "person" : "message", user ? "plain" : "accent", user ? "User" : "Agent", bubble);
  }

  /** The trace is redacted. This puts the exact words into the messages that have come since it last ran. */
  async unredact() {
    if (!this.redacted.size) return;
    const [first] = this.redacted.keys();
    const asked = [...this.redacted.keys()];
    for (let page = { next: first - 1 || "0" }; page.next;) {
      page = await get(at`runs/${this.runId}/events`, { view: "messages", cursor: page.next }, this.signal);
      for (const event of page.items) {
        const shown = this.redacted.get(event.seq);
        if (shown && event.text && shown.text !== event.text) fill(shown.bubble, speech(event));
      }
    }
    asked.forEach((seq) => this.redacted.delete(seq));
  }

  step(event) {
    const figures = event.usage && [
      `${compact(tokensOf(event.usage))} tokens`,
      usd(event.usage.usd),
      duration(event.seconds),
    ];
    const purpose = Object.hasOwn(PURPOSES, event.purpose) && badge(PURPOSES[event.purpose]);
    this.reply = { text: event.text, node: event.text ? text(event.text) : null };
    this.entry(
      event,
      "agent",
      "plain",
      [`Step ${event.step} `, purpose, h("span.figures", figures?.join(" · "))],
      this.reply.node,
    );
  }

  row(line, state, inside) {
    const node = h("div.call", disclosure([line, state], inside));
    this.list.append(h("li.tight", h("span.marker.plain", icon("tool")), node));
  }

  call(event) {
    const editable = !["delegate", "ask_user"].includes(event.tool); // These run, and wait for a person meanwhile.
    const call = { state: h("span", badge("Pending")), more: h("div.stack"), reviewed: false, editable, event };
    const planned = event.tool === "propose_plan" && Array.isArray(event.arguments.steps);
    const inside = () => [h("div", h("h3", "Arguments"), value(event.arguments, { planned })), call.more];
    this.row(planned ? outline(event) : signature(event.tool, event.arguments), call.state, inside);
    this.pending.set(`${event.step}.${event.index}`, call);
  }

  /** After a review a result gets a row of its own: beside the proposed arguments, it would hide an edit. */
  result(event, call) {
    const success = call?.held ? badge("Not run again", "warn") : badge("Done", "good");
    const state = event.error ? badge(words(event.error), "bad") : success;
    const shown = h("div", h("h3", "Result"), result(event.result));
    this.pending.delete(`${event.step}.${event.index}`);
    if (call && !call.reviewed) {
      fill(call.state, state);
      add(call.more, shown);
      return;
    }
    if (call) fill(call.state, badge("Proposed"));
    this.row(h("code.signature", h("b", event.tool), " → ", clip(event.result, 300)), state, () => shown);
  }

  child(event, call) {
    // It polls, since a stream for each sub-agent would use up the browser's connections.
    const story = async () => {
      const inner = new Timeline(event.run_id, this.signal, this.effects);
      let ended = false;
      const take = (each) => {
        ended ||= each.type === "run_ended";
        inner.add(each);
      };
      const follower = new Follower(event.run_id, this.signal, take);
      const read = () => follower.catchUp().then(() => inner.unredact());
      poll(2, this.signal, () => details.open && !ended && read());
      await read().catch(() => {}); // The poll tries again, and reports it.
      return inner.node;
    };
    const details = disclosure("Its timeline", story);
    const goal = text(clip(String(call?.event.arguments.goal ?? ""), 300));
    this.entry(event, "fork", "accent", ["Delegated to ", runLink(event.run_id, event.agent)], [goal, details]);
  }

  /** Text as the model writes it. A stored event replaces it. */
  preview(frame) {
    if (frame.type === "reset") {
      this.written = null;
      return fill(this.draft);
    }
    if (frame.type !== "delta" && frame.type !== "narration") return;
    if (!this.written) {
      this.written = { narration: h("p.text.muted"), delta: h("p.text") };
      this.entry(
        {},
        "agent",
        "busy",
        [`Step ${frame.step} `, status("running")],
        Object.values(this.written),
        this.draft,
      );
    }
    add(this.written[frame.type], frame.text);
  }
}
