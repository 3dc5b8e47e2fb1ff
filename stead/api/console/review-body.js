// What a review's card says.

import { exact, h } from "./dom.js";
import { clip, moment } from "./format.js";
import { icon } from "./icons.js";
import { bounded, preview, value } from "./value.js";
import { badge, callout } from "./widgets.js";

const part = (title, ...content) => h("section.part", h("h3", title), content);
const note = (glyph, title, ...content) => h("section.note", icon(glyph), h("div", h("h3", title), content));

function planSteps(review) {
  const step = (shown, place) => {
    const { tool, arguments: given } = review.arguments.steps[place];
    const schema = review.input_schema?.properties.steps.prefixItems[place].properties?.arguments;
    const path = `steps[${place}].arguments`;
    const options = { marked: review.untrusted_arguments, defaults: shown.defaults, schema, path, planned: true };
    const mark = shown.covered ? badge("You approve this", "warn") : shown.why && badge("May ask later");
    const top = h("div.row", h("code", h("b", exact(tool))), shown.covered && h("span", exact(shown.summary)), mark);
    return h("li", top, value(given, options), shown.preview && h("div.preview", preview(shown.preview)));
  };
  return part("Steps", h("ol.plan", review.steps.map(step)));
}

function action(review) {
  if (review.kind === "plan") return [planSteps(review)];
  // Not a link to press: the account of whoever signs in there becomes the user's.
  if (review.link) return [part("The link, for the user alone", h("div.preview", preview(review.link)))];
  const options = { marked: review.untrusted_arguments, defaults: review.defaults, schema: review.input_schema };
  const title = review.tool ? ["Arguments of ", h("code", exact(review.tool))] : "New budget";
  const previewed = { budget: "The agent's notes", outcome: "To look it up" }[review.kind] ?? "Preview";
  return [
    review.arguments && part(title, value(review.arguments, options)),
    review.preview && part(previewed, h("div.preview", preview(review.preview))),
  ].filter(Boolean);
}

/** Who has approved a review that needs several, and how many more must. */
export function tally({ approvals, count, kind, status }) {
  const missing = count - approvals.length;
  const names = approvals.map((approval, place) => [place > 0 && ", ", exact(approval.by ?? "")]);
  return [
    badge(`${approvals.length} of ${count}`, missing ? "warn" : "good"),
    status === "open" && h("b", `${missing} more needed`),
    names.length > 0 && h("span.names", kind === "outcome" ? "Did not happen, say " : "Approved by ", names),
  ];
}

export function reviewBody(review) {
  const paths = review.untrusted_arguments.map((path, place) => [place > 0 && ", ", h("code", exact(path))]);
  const taint = [
    h("b", "Untrusted content"),
    " came from ",
    review.taint,
    ". ",
    paths.length > 0 && ["Found only there: ", paths, "."],
  ];
  const unvouched = review.unvouched.map(({ path, value }, place) => [
    place > 0 && ", ",
    h("code", h("bdi", exact(clip(value, 200)))),
    " in ",
    h("code", exact(path)),
  ]);
  const cautions = [
    review.taint && callout("warn", "shield", taint),
    unvouched.length > 0 && callout("warn", "shield", [h("b", "Nothing vouches for"), " ", unvouched, "."]),
    review.warnings.map((text) => callout("warn", "warning", text)),
  ];
  const deciders = [
    review.user && "The conversation's own user.",
    review.reviewers && `${review.escalate_to ? "The" : "Only the"} group ${review.reviewers}.`,
    review.escalate_to && review.remind_at && `From ${moment(review.remind_at)}, also the group ${review.escalate_to}.`,
    review.count > 1 && review.kind !== "outcome" && `${review.count} different people must approve.`,
    review.count > 1 && review.kind === "outcome" && `${review.count} must agree that it did not happen.`,
    review.four_eyes && "Not whoever submitted the run.",
  ];
  const reasoning = review.reasoning && bounded(h("blockquote.text", review.reasoning), review.reasoning, 600);
  const notes = h(
    "div.notes",
    note("info", "Why it asks", h("p", review.why)),
    review.risk && note("warning", "Risk", h("p", review.risk)),
    reasoning && note("message", "The agent's reasoning, unchecked", reasoning),
    deciders.some(Boolean) && note("person", "Who may decide", h("p", deciders.filter(Boolean).join(" "))),
  );
  const parts = action(review);
  if (review.asked) parts.push(h("p.hint.clamp", "Edited. The agent had asked for: ", h("s", exact(review.asked))));
  return [cautions, parts.length ? h("div.review-columns", h("div.stack", parts), notes) : notes];
}
