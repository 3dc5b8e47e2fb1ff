// One review. Once it is on the page, nothing but its reader changes its height.

import { at, get, post, session } from "./api.js";
import { exact, fill, h, newId } from "./dom.js";
import { clip, clock, duration, moment, plural, secondsUntil, verdict, words } from "./format.js";
import { icon } from "./icons.js";
import { reviewActions } from "./review-actions.js";
import { reviewBody } from "./review-body.js";
import { bounded } from "./value.js";
import { badge, runLink } from "./widgets.js";

const KINDS = { call: "Approval", plan: "Plan", question: "Question", outcome: "Unknown outcome", budget: "Budget" };
const CLOSED = {
  expired: "Expired before anyone decided",
  withdrawn: "Withdrawn, because its run stopped",
  gone: "Erased",
};
const SETTLING_MS = 500;

export class ReviewCard {
  /** `run` gives the card its context. It may be null, and is `{here: true}` on the run's own page. */
  constructor(review, run, onSettled) {
    Object.assign(this, { review, onSettled, open: true, mine: false, sending: false });
    const summary = review.kind === "plan" ? `Run a plan of ${plural(review.steps.length, "step")}` : review.summary;
    const title = h("h2.text", { id: newId() }, review.kind === "question" ? summary : exact(summary));
    title.classList.toggle("wordy", summary.length > 160);
    const context =
      run?.agent &&
      [run.agent, run.business_id, run.tenant !== session.caller.tenant && run.tenant].filter(Boolean).join(" · ");
    this.left = h("span");
    this.timer = h("span.timer", { title: `Expires ${moment(review.expires_at)}` }, icon("clock"), this.left);
    this.controls = h(
      "fieldset",
      reviewActions(review, (ruling) => this.decide(ruling)),
    );
    this.outcome = h("div.outcome", { role: "status", tabindex: -1 });
    this.node = h(
      "article.review",
      { "aria-labelledby": title.id, "data-review": review.id },
      h(
        "div.review-main",
        h(
          "div.review-top",
          badge(review.staff ? "Question for staff" : (KINDS[review.kind] ?? words(review.kind)), "accent"),
          h("span.context", context),
          this.timer,
        ),
        h(
          "div",
          bounded(title, summary, 600),
          !run?.here && h("p.goal", "In the run ", runLink(review.run_id, clip(run?.goal ?? "", 300) || undefined)),
        ),
        reviewBody(review),
      ),
      h("footer", this.controls, this.outcome),
    );
    this.tick();
    if (review.status !== "open") this.settle(review);
  }

  tick() {
    if (!this.open) return;
    const seconds = secondsUntil(this.review.expires_at);
    this.left.textContent = seconds > 0 ? `${duration(Math.ceil(seconds))} left` : "Expiring";
    this.timer.classList.toggle("urgent", seconds < 300);
  }

  /** For a card that has just appeared or moved: a click that was aimed at something else must not decide it. */
  steady() {
    this.node.classList.add("moving");
    clearTimeout(this.steadying);
    this.steadying = setTimeout(() => this.node.classList.remove("moving"), SETTLING_MS);
  }

  async decide(ruling) {
    this.sending = true;
    try {
      const decided = await post(at`reviews/${this.review.id}/decision`, ruling);
      this.mine = true;
      this.settle(decided);
    } catch (error) {
      if (error.status !== 409) throw error;
      await this.reload(true);
      if (this.open) throw error;
    } finally {
      this.sending = false;
    }
  }

  /** Finds out what became of a review that is no longer listed as open. */
  async reload(late = false) {
    const review = await get(at`reviews/${this.review.id}`).catch((error) => {
      if (error.status !== 404) throw error;
      return { status: "gone" };
    });
    // While this person's own decision is on its way, its answer says who was first.
    if (review.status !== "open" && (late || !this.sending)) this.settle(review, late);
  }

  settle({ status, decision }, late = false) {
    if (!this.open) return;
    const focused = this.node.contains(document.activeElement);
    const tone = late ? "warn" : !decision ? "plain" : decision.verdict === "reject" ? "bad" : "good";
    const told = decision ? `${verdict(decision)} at ${clock(decision.at)}` : (CLOSED[status] ?? words(status));
    const lost =
      late &&
      (decision
        ? `${decision.by ?? "Someone else"} was first. Your decision was not applied.`
        : "Your decision was not applied.");
    const details = [lost && told, decision?.text && `“${decision.text}”`].filter(Boolean).join(": ");
    this.open = false;
    this.controls.disabled = true;
    this.node.classList.add("settled");
    this.left.textContent = "Closed";
    this.timer.classList.remove("urgent");
    this.outcome.classList.add(tone);
    fill(
      this.outcome,
      icon({ good: "check", bad: "cross" }[tone] ?? "info"),
      h("div", h("b", lost || told), details && h("p", details)),
    );
    if (focused) this.outcome.focus({ preventScroll: true });
    this.onSettled?.();
  }
}
