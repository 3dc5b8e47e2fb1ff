// What a person can do to a run.

import { at, can, post } from "./api.js";
import { resumeButton } from "./bulk.js";
import { fill, h } from "./dom.js";
import { filePicker } from "./files.js";
import { icon } from "./icons.js";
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

export function runActions(run, lastStep, refresh) {
  const asks = (verb, words) => () =>
    dialog({ ...words, kind: "danger", action: () => post(at`runs/${run.id}/${verb}`).then(refresh) });
  const cancel = asks("cancel", {
    title: "Cancel this run?",
    text: "Nothing new starts, and its open reviews are withdrawn. A write that is under way finishes.",
    confirm: "Cancel the run",
  });
  const undo = asks("undo", {
    title: "Undo this run's effects?",
    text: "Each tool's undo hook runs, newest effect first. An effect whose tool has no such hook stays, and is listed.",
    confirm: "Undo the effects",
  });
  const whole = can("review") && !run.parent_id && !run.erased_at;
  const undoable =
    run.ended_at &&
    run.undo?.status !== "running" &&
    run.effects.some(({ outcome }) => ["done", "partial"].includes(outcome));
  const temporal = /^https?:\/\//i.test(run.temporal_url) && {
    href: run.temporal_url,
    target: "_blank",
    rel: "noreferrer",
  };
  return h(
    "div.row",
    temporal && h("a.button.plain", temporal, icon("external"), "Temporal"),
    resumeButton(run),
    whole && button("Fork", () => fork(run, lastStep()), { glyph: "fork" }),
    whole && undoable && button("Undo", undo, { glyph: "undo" }),
    can("submit") && !run.ended_at && button("Cancel", cancel, { glyph: "cross" }),
  );
}

/** The box that steers a live run, or goes on from an ended one. */
export function composer(current, refresh) {
  const text = h("textarea", { rows: 2, required: true, maxlength: 100000 });
  const [label, hint] = [h("span"), h("span")];
  const files = filePicker();
  const send = async () => {
    const message = { text: text.value, attachments: await files.read() };
    const receiver = await post(at`runs/${current().id}/messages`, message);
    text.value = "";
    files.clear();
    return receiver.id === current().id ? refresh() : go(receiver);
  };
  const fields = [labelled(label, text, hint), files.node, h("div.row", submit("Send", "plain"))];
  const node = h("div.composer", form(send, ...fields));
  const update = () => {
    const run = current();
    const [name, note] = run.ended_at
      ? ["Continue the conversation", "This starts the conversation's next run."]
      : run.reviews.some((review) => review.kind === "question" && !review.staff)
        ? ["Steer the run", "A question is open, so this is taken as its answer."]
        : ["Steer the run", "The agent reads this before its next step."];
    node.hidden = !can("submit") || Boolean(run.erased_at || run.parent_id);
    if (hint.textContent === note) return;
    fill(label, name);
    fill(hint, note);
  };
  return { node, update };
}
