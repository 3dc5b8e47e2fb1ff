// The ways to decide a review.

import { can, session } from "./api.js";
import { fill, h } from "./dom.js";
import { drafted, forget, kept } from "./drafts.js";
import { editor } from "./editor.js";
import { blame } from "./field-problems.js";
import { entries, object, stringify } from "./json.js";
import { value } from "./value.js";
import { button, callout, checkbox, form, labelled, submit } from "./widgets.js";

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
    const each = steps.map(({ arguments: given }, place) => {
      const own = schema.properties.steps.prefixItems[place].properties.arguments;
      if (!("const" in own)) return editor(own, given, "arguments");
      const node = h("div", value(given, { planned: true }), h("p.hint", "This step cannot be edited."));
      return { node, read: () => given, find: () => undefined };
    });
    const group = ({ node }, place) =>
      h("fieldset", h("legend", `Step ${place + 1}: `, h("code", steps[place].tool)), node);
    const read = () => ({
      steps: steps.map((step, place) =>
        object(entries(step).map(([key, was]) => [key, key === "arguments" ? each[place].read() : was])),
      ),
    });
    const find = ([, place, , ...path]) => each[place]?.find(path);
    return { node: h("div.stack", each.map(group)), read, find };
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

/** Whether a form holds an edit, and those of its arguments that differ, if they can be read. */
function unsentEdit(fields, original) {
  try {
    const edited = fields.read();
    if (stringify(edited) === stringify(original)) return null;
    const differs = ([name, item]) => stringify(item) !== stringify(original[name]);
    return { changed: object(entries(edited).filter(differs)) };
  } catch {
    return { changed: object([]) };
  }
}

/**
 * `decide(ruling)` rejects with what the person should be told. `refusal` is the server's reason why this person may
 * not decide, if it was asked. Every view ends in one `.bar` of buttons.
 */
export function reviewActions(review, decide, refusal) {
  const node = h("div");
  const draft = (name) => `review:${review.id}:${name}`;
  const editDraft = draft(`edit:${review.revision}:`);
  const bar = (...buttons) => h("div.bar", buttons);
  const comment = (name, label, hint, required = false) => {
    const input = drafted(name, h("textarea", { rows: 2, maxlength: 100000, required }));
    return [labelled(label, input, hint), () => (input.value.trim() ? input.value : undefined)];
  };
  const goBack = (opener) => fill(node, approving()).querySelector(`[name=${opener}]`).focus();
  const opens = (label, view, glyph) => {
    const open = () => {
      const shown = view(button("Back", () => goBack(label)));
      shown.addEventListener("keydown", (event) => event.key === "Escape" && goBack(label));
      fill(node, shown).querySelector("input:not([readonly]), textarea, select:not(.mode)")?.focus();
    };
    return button(label, open, { glyph, name: label });
  };

  function editing(back) {
    const fields = kept(editDraft, () => (EDITORS[review.kind] ?? EDITORS.call)(review));
    const anew = review.count > 1 ? " After an edit, the others must approve again." : "";
    const hint = `Optional. The agent reads it, and is told of your edits.${anew}`;
    const [note, text] = comment(`${editDraft}comment`, "Comment", hint);
    const send = () => {
      const edited = fields.read();
      const changed = stringify(edited) !== stringify(review.arguments);
      return decide({ verdict: "approve", arguments: changed ? edited : undefined, text: text() }).catch((error) => {
        throw blame(error, fields.find);
      });
    };
    return form(send, h("div.editor", fields.node), note, bar(submit("Approve with edits"), back));
  }

  function rejecting(back) {
    const [note, text] = comment(draft("rejection"), "Comment", "Say why, or what to do instead. The agent reads it.");
    const stop = drafted(draft("stop"), h("input", { type: "checkbox" }));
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
    const [note, text] = comment(draft("answer"), "Your answer", hint, true);
    return form(() => decide({ verdict: "answer", text: text() }), note, bar(submit("Send answer")));
  }

  function settling() {
    const [note, text] = comment(draft("found"), "What you found", "Optional. Check the outside system first.");
    let verdict;
    const says = (label, which) => button(label, () => (verdict = which), { type: "submit" });
    return form(
      () => decide({ verdict, text: text() }),
      note,
      bar(says("It happened", "happened"), says("It did not happen", "not_happened")),
    );
  }

  function approving() {
    if (review.link) return bar(h("p.muted", "The run goes on when the user signs in."), opens("Reject", rejecting, "cross"));
    const approved = review.approvals.some((approval) => approval.key_id === session.caller.key_id);
    const unsent = kept(editDraft) && unsentEdit(kept(editDraft), review.arguments);
    let approve = button("Approve", null, { kind: "primary", type: "submit", glyph: "check" });
    if (unsent) approve = submit("Approve without my edit", "plain");
    if (approved) approve = h("p.muted", "You have approved.");
    const mayEdit = review.input_schema && (!review.user || isEscalatedToMe(review));
    const edit = mayEdit && opens("Edit", editing, "edit");
    const buttons = [approve, edit, opens("Reject", rejecting, "cross")];
    // Approving moves away from where Approve was, so that a habit does not send the original.
    if (unsent) buttons.unshift(...buttons.splice(1));
    return form(() => decide({ verdict: "approve" }), unsent && warning(unsent), bar(buttons));
  }

  function warning({ changed }) {
    const discard = () => {
      forget(editDraft);
      goBack("Edit");
    };
    const shown = review.kind !== "plan" && entries(changed).length > 0 && value(changed);
    const told = h("p", h("b", "Your edit has not been sent."), " Press Edit to finish it.");
    return h(
      "div.unsent.stack",
      callout("warn", "edit", told, shown),
      h("div.row", button("Discard the edit", discard)),
    );
  }

  const barred = obstacle(review) ?? refusal;
  const first = barred
    ? bar(h("p.muted", barred))
    : ({ question: answering, outcome: settling }[review.kind] ?? approving)();
  return fill(node, first);
}
