// The ways to decide a review.

import { can, session } from "./api.js";
import { fill, h } from "./dom.js";
import { editor } from "./editor.js";
import { entries, object, stringify } from "./json.js";
import { button, checkbox, form, labelled, submit } from "./widgets.js";

const EDITORS = {
  call: (review) => editor(review.input_schema, review.arguments, "arguments"),

  // A cap that is left out stays as it is, so the schema's defaults would mislead.
  budget({ input_schema: schema, arguments: caps }) {
    const properties = entries(schema.properties).map(([name, each]) => [name, { ...each, default: null }]);
    const fields = editor({ ...schema, properties: Object.fromEntries(properties) }, caps, "budget");
    return { ...fields, node: h("div.stack", h("p.hint", "A cap that is not set stays as it is."), fields.node) };
  },

  // Only a step's arguments can change.
  plan({ input_schema: schema, arguments: { steps } }) {
    const each = steps.map((step, place) =>
      editor(schema.properties.steps.prefixItems[place].properties.arguments, step.arguments, "arguments"),
    );
    const group = ({ node }, place) =>
      h("fieldset", h("legend", `Step ${place + 1}: `, h("code", steps[place].tool)), node);
    const read = () => ({
      steps: steps.map((step, place) =>
        object(entries(step).map(([key, was]) => [key, key === "arguments" ? each[place].read() : was])),
      ),
    });
    return { node: h("div.stack", each.map(group)), read };
  },
};

const isMember = (group) => session.caller.groups.includes(group);
const isEscalatedToMe = (review) => Boolean(review.reminded_at) && isMember(review.escalate_to) && can("review");

function obstacle(review) {
  if (isEscalatedToMe(review)) return null;
  if (review.user) return can("submit") ? null : "This waits for the conversation's own user.";
  if (!(review.kind === "question" && !review.staff ? can("submit", "review") : can("review")))
    return "This needs a key with the role review.";
  if (review.reviewers && !isMember(review.reviewers)) {
    return `Only someone in the group ${review.reviewers} may decide this.`;
  }
  return null;
}

/** `decide(ruling)` rejects with what the person should be told. Every view ends in one `.bar` of buttons. */
export function reviewActions(review, decide) {
  const node = h("div");
  const bar = (...buttons) => h("div.bar", buttons);
  const comment = (label, hint, required = false) => {
    const input = h("textarea", { rows: 2, maxlength: 100000, required });
    return [labelled(label, input, hint), () => (input.value.trim() ? input.value : undefined)];
  };
  const open = (view, opener) => {
    const back = () => fill(node, first) && opener.focus();
    const shown = view(button("Back", back));
    shown.addEventListener("keydown", (event) => event.key === "Escape" && back());
    fill(node, shown).querySelector("input:not([readonly]), textarea, select:not(.mode)")?.focus();
  };
  const opens = (label, view, glyph) => {
    let kept; // What was typed is still there after Back.
    const opener = button(label, () => open((back) => (kept ??= view(back)), opener), { glyph });
    return opener;
  };

  function editing(back) {
    const fields = (EDITORS[review.kind] ?? EDITORS.call)(review);
    const anew = review.count > 1 ? " After an edit, the others must approve again." : "";
    const [note, text] = comment("Comment", `Optional. The agent reads it, and is told of your edits.${anew}`);
    const send = () => {
      const edited = fields.read();
      const changed = stringify(edited) !== stringify(review.arguments);
      return decide({ verdict: "approve", arguments: changed ? edited : undefined, text: text() });
    };
    return form(send, h("div.editor", fields.node), note, bar(submit("Approve with edits"), back));
  }

  function rejecting(back) {
    const [note, text] = comment("Comment", "Say why, or what to do instead. The agent reads it.");
    const stop = h("input", { type: "checkbox" });
    const ends =
      review.kind === "budget" ? h("p.hint", "The run ends, and is handed over.") : checkbox("Also stop the run", stop);
    return form(
      () => decide({ verdict: "reject", text: text(), stop: stop.checked }),
      note,
      ends,
      bar(submit("Reject", "danger"), back),
    );
  }

  function answering() {
    const hint = review.staff ? "The agent reads it. The user sees neither the question nor your answer." : null;
    const [note, text] = comment("Your answer", hint, true);
    return form(() => decide({ verdict: "answer", text: text() }), note, bar(submit("Send answer")));
  }

  function settling() {
    const [note, text] = comment("What you found", "Optional. Check the outside system first.");
    let verdict;
    const says = (label, which) => button(label, () => (verdict = which), { type: "submit" });
    return form(
      () => decide({ verdict, text: text() }),
      note,
      bar(says("It happened", "happened"), says("It did not happen", "not_happened")),
    );
  }

  function approving() {
    const approved = review.approvals.some((approval) => approval.key_id === session.caller.key_id);
    const approve = approved
      ? h("p.muted", "You have approved.")
      : button("Approve", null, { kind: "primary", type: "submit", glyph: "check" });
    const mayEdit = review.input_schema && (!review.user || isEscalatedToMe(review));
    const edit = mayEdit && opens("Edit", editing, "edit");
    return form(() => decide({ verdict: "approve" }), bar(approve, edit, opens("Reject", rejecting, "cross")));
  }

  const barred = obstacle(review);
  const first = barred
    ? bar(h("p.muted", barred))
    : ({ question: answering, outcome: settling }[review.kind] ?? approving)();
  return fill(node, first);
}
