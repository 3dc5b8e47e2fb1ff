// What a settled review approved, and what came of it.

import { plural } from "./format.js";
import { entries, object, stringify } from "./json.js";
import { callText } from "./value.js";

const OUTCOMES = {
  pending: ["busy", "It is running."],
  accepted: ["warn", "It was accepted, and has not finished."],
  done: ["good", "It ran."],
  partial: ["warn", "It ran in part."],
  failed: ["bad", "It was tried, and failed."],
  unknown: ["warn", "Nobody knows whether it ran."],
  undone: ["plain", "It ran, and was undone."],
};

const same = (one, other) => stringify(one) === stringify(other);
const without = (defaults, given) => object(entries(defaults).filter(([name]) => !(name in given)));

function stepAsEdited(shown, before, { tool, arguments: given }) {
  if (same(before.arguments, given)) return shown;
  return { ...shown, summary: callText(tool, given), preview: null, defaults: without(shown.defaults, given) };
}

/** The review with its decision's arguments. The tool wrote the summary and the preview for others, so they go. */
export function asApproved(review) {
  const edit = review.decision?.arguments;
  if (!edit || same(edit, review.arguments)) return review;
  const edited = { ...review, arguments: edit, asked: review.summary, unvouched: [] };
  if (review.kind === "plan") {
    const steps = review.steps.map((shown, at) => stepAsEdited(shown, review.arguments.steps[at], edit.steps[at]));
    return { ...edited, steps };
  }
  if (review.kind === "budget") {
    const caps = entries(edit).map(([cap, amount]) => `${cap} to ${amount}`);
    return { ...edited, summary: `Set the budget for ${caps.join(", ")}` };
  }
  const kept = review.untrusted_arguments.filter((path) => {
    const [name] = path.split(/[.[]/);
    return name in edit && (path !== name || same(edit[name], review.arguments[name]));
  });
  const defaults = without(review.defaults, edit);
  return { ...edited, summary: callText(review.tool, edit), preview: null, defaults, untrusted_arguments: kept };
}

/** A tone and a sentence for what the calls of an approved review have done. */
export function whetherItRan(review, { calls, settled }) {
  if (review.link) return ["good", "They have signed in."];
  if (review.kind === "plan") {
    const total = review.steps.filter((step) => step.covered).length;
    const done = calls.filter((call) => call.outcome === "done").length;
    if (!total) return ["good", "Its gated steps ask on their own."];
    const tone = done === total ? "good" : settled ? "warn" : "busy";
    return [tone, `${done} of ${plural(total, "approved step")} ran${settled ? "" : " so far"}.`];
  }
  if (!calls.length) return ["warn", "It did not run on this approval, and was put to a new review."];
  return OUTCOMES[calls[0].outcome] ?? (settled ? ["warn", "It did not run."] : ["busy", "It has not run yet."]);
}
