// What a person can do to a run.

import { at, can, get, post } from "./api.js";
import { resumeButton } from "./bulk.js";
import { fill, h } from "./dom.js";
import { filePicker } from "./files.js";
import { drafted, kept } from "./drafts.js";
import { icon } from "./icons.js";
import { signature } from "./value.js";
import { button, dialog, form, labelled, submit } from "./widgets.js";

const go = (run) => (location.hash = at`#/runs/${run.id}`);

function fork(run, lastStep) {
  const first = run.forked_at ?? 0;
  const last = Math.max(first, lastStep);
  const step = h("input", { type: "number", min: first, max: last, value: Math.max(first, last - 1), required: true });
  const text = h("textarea", { rows: 3 });
  dialog({
    title: "Fork this run",
    text: "A new live run goes on from a step of this one, on the current agent. Every write in it asks first.",
    fields: [
      labelled("Last step to keep", step, `From ${first} to ${last}. Step 0 keeps only the goal.`),
      labelled("New message", text, "Optional. The agent reads it first."),
    ],
    confirm: "Start the fork",
    action: async () =>
      go(await post(at`runs/${run.id}/fork`, { step: step.valueAsNumber, text: text.value.trim() || undefined })),
  });
}

/** The ids of the writes that an undo by this person would try to reverse. */
export async function undoable(run, signal) {
  const changed = run.effects.some(({ outcome }) => ["done", "partial"].includes(outcome));
  if (!changed || !run.ended_at || run.undo?.status === "running" || !can("review")) return [];
  return (await get(at`console/runs/${run.id}/undoable`, {}, signal)).effect_ids;
}

/** Whether a later run of the conversation has begun. That is the one that a message would reach. */
export async function isSuperseded(run, signal) {
  if (!run.ended_at || run.parent_id) return false;
  const { items } = await get("runs", { conversation_id: run.conversation_id, limit: 1 }, signal);
  return items.some(({ id }) => id !== run.id);
}

function undoList(run, ids) {
  const part = (title, effects) => {
    const items = effects.map((effect) => h("li", signature(effect.tool, effect.arguments)));
    return items.length > 0 && h("div", h("h3", title), h("ul.undo-list.scroll", items));
  };
  const standing = run.effects.filter(({ outcome }) => !["failed", "undone"].includes(outcome));
  return [
    part("To undo", standing.filter(({ id }) => ids.includes(id)).reverse()),
    part(
      "These stay",
      standing.filter(({ id }) => !ids.includes(id)),
    ),
  ];
}

export function runActions(run, lastStep, refresh, { undoableIds, superseded }) {
  const asks = (verb, words) => () =>
    dialog({ ...words, kind: "danger", action: () => post(at`runs/${run.id}/${verb}`).then(refresh) });
  const cancel = asks("cancel", {
    title: "Cancel this run?",
    text: "Nothing new starts, and its open reviews are withdrawn. A write that is under way finishes.",
    confirm: "Cancel the run",
  });
  const undo = asks("undo", {
    title: "Undo this run's effects?",
    text: "Each tool's undo hook runs, newest effect first.",
    fields: undoList(run, undoableIds),
    confirm: "Undo the effects",
  });
  const whole = can("review") && !run.parent_id && !run.gateway && !run.erased_at;
  const temporal = /^https?:\/\//i.test(run.temporal_url) && {
    href: run.temporal_url,
    target: "_blank",
    rel: "noreferrer",
  };
  return h(
    "div.row",
    temporal && h("a.button.plain", temporal, icon("external"), "Temporal"),
    !superseded && resumeButton(run),
    whole && button("Fork", () => fork(run, lastStep()), { glyph: "fork" }),
    undoableIds.length > 0 && button("Undo", undo, { glyph: "undo" }),
    can("submit") && !run.ended_at && button("Cancel", cancel, { glyph: "cross" }),
  );
}

/** The box that steers a live run, or goes on from an ended one. With `stay`, the page does not follow to the next run. */
export function composer(current, refresh, { stay = false } = {}) {
  const draft = `message:${current().conversation_id}:`;
  const text = drafted(draft, h("textarea", { rows: 2, required: true, maxlength: 100000 }));
  const [label, hint] = [h("span"), h("span")];
  const files = kept(`${draft}files`, filePicker);
  const send = async () => {
    if (await isSuperseded(current())) {
      await refresh();
      throw new Error("The conversation has gone on, so this was not sent. Read what is new first.");
    }
    const message = { text: text.value, attachments: await files.read() };
    const receiver = await post(at`runs/${current().id}/messages`, message);
    text.value = "";
    text.dispatchEvent(new Event("input")); // The draft goes too.
    files.clear();
    return stay || receiver.id === current().id ? refresh() : go(receiver);
  };
  const fields = [labelled(label, text, hint), files.node, h("div.row", submit("Send", "plain"))];
  const node = h("div.composer", form(send, ...fields));
  const update = (superseded = false) => {
    const run = current();
    const [name, note] = run.ended_at
      ? ["Continue the conversation", "This starts the conversation's next run."]
      : run.reviews.some((review) => review.kind === "question" && !review.staff)
        ? ["Steer the run", "A question is open, so this is taken as its answer."]
        : ["Steer the run", "The agent reads this before its next step."];
    node.hidden = superseded || !can("submit") || Boolean(run.erased_at || run.parent_id || run.gateway);
    if (hint.textContent === note) return;
    fill(label, name);
    fill(hint, note);
  };
  return { node, update };
}
