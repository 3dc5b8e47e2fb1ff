// One review. Once it is on the page, nothing but its reader changes its height.

import { at, get, post, session } from "./api.js";
import { exact, fill, h, newId, refill } from "./dom.js";
import { forget } from "./drafts.js";
import { cardFiles } from "./files.js";
import { clip, duration, moment, plural, secondsUntil, verdict, words } from "./format.js";
import { icon } from "./icons.js";
import { spans } from "./markdown.js";
import { reviewActions } from "./review-actions.js";
import { reviewBody, tally } from "./review-body.js";
import { asApproved, whetherItRan } from "./review-result.js";
import { bounded } from "./value.js";
import { badge, button, runLink } from "./widgets.js";

const KINDS = { call: "Approval", plan: "Plan", question: "Question", outcome: "Unknown outcome", budget: "Budget" };
const CLOSED = {
  expired: "Expired before anyone decided",
  withdrawn: "Withdrawn, because its run stopped",
  gone: "Erased",
};
const SETTLING_MS = 500;

function kindOf(review) {
  if (review.link) return "The user's sign-in";
  if (review.staff) return "Question for staff";
  if (review.user) return "The user's confirmation";
  return KINDS[review.kind] ?? words(review.kind);
}

export class ReviewCard {
  /** `run` gives the card its context. It may be null, and is `{here: true}` on the run's own page. */
  constructor(review, run, onSettled, files) {
    Object.assign(this, { run, onSettled, files, open: true, mine: false, sending: false });
    this.left = h("span");
    this.timer = h("span.timer", { title: `Expires ${moment(review.expires_at)}` }, icon("clock"), this.left);
    this.tally = review.count > 1 && h("p.tally", { "aria-live": "polite" });
    this.controls = h("fieldset");
    this.outcome = h("div.outcome", { role: "status", tabindex: -1 });
    this.main = h("div.review-main");
    const footer = h("footer", this.controls, this.outcome);
    this.node = h("article.review", { "aria-labelledby": newId(), "data-review": review.id }, this.main, footer);
    this.ran = h("span.ran");
    this.show(review);
    this.tick();
    if (review.status !== "open") this.settle(review);
  }

  /** Draws the review. From now on, a decision is about these arguments. */
  show(review) {
    this.review = review;
    this.drawBody(review);
    this.drawTally(review);
    this.drawControls(review);
    this.controls.disabled = false;
    this.node.classList.remove("edited");
    fill(this.outcome).className = "outcome";
  }

  drawBody(review) {
    const { run } = this;
    const summary = review.kind === "plan" ? `Run a plan of ${plural(review.steps.length, "step")}` : review.summary;
    const id = this.node.getAttribute("aria-labelledby");
    const title = h("h2.text", { id }, review.kind === "question" ? spans(summary) : exact(summary));
    title.classList.toggle("wordy", summary.length > 160);
    const context =
      run?.agent &&
      [run.agent, run.business_id, run.tenant !== session.caller.tenant && run.tenant].filter(Boolean).join(" · ");
    fill(
      this.main,
      h("div.review-top", badge(kindOf(review), "accent"), h("span.context", context), this.timer),
      h(
        "div",
        bounded(title, summary, 600),
        !run?.here && h("p.goal", "In the run ", runLink(review.run_id, clip(run?.goal ?? "", 300) || undefined)),
      ),
      this.tally,
      reviewBody(review),
      cardFiles(this.files),
    );
  }

  drawTally(review) {
    if (this.tally) refill(this.tally, [review.approvals.length, review.revision, review.status], () => tally(review));
  }

  async drawControls(review) {
    let standing;
    // Only the server knows who submitted the run. If it cannot be asked, it still refuses the decision.
    if (review.status === "open" && (review.four_eyes || review.user)) {
      fill(this.controls, h("div.bar"));
      standing = await get(at`console/reviews/${review.id}`).catch(() => null);
    }
    if (!this.open || review.revision !== this.review.revision) return;
    const decide = (ruling) => this.decide(ruling);
    fill(this.controls, reviewActions(review, decide, standing?.obstacle));
  }

  /** Takes news of a review that is still open. The arguments never change under the reader, who asks to see an edit. */
  update(review) {
    const known = this.edit ?? this.review;
    // An answer that was on its way during this person's own approval is behind.
    const ahead = review.revision - known.revision || review.approvals.length - known.approvals.length;
    if (!this.open || this.sending || ahead < 0) return;
    if (review.revision > this.review.revision) return this.offerEdit(review);
    const wasBarred = !this.controls.querySelector("button");
    if (wasBarred && review.reminded_at !== this.review.reminded_at) {
      this.drawControls(review);
      this.steady();
    }
    this.review = review;
    this.drawTally(review);
  }

  offerEdit(review) {
    const isOffered = Boolean(this.edit);
    this.edit = review;
    if (isOffered) return;
    const see = () => {
      this.show(this.edit);
      this.edit = null;
      this.steady();
    };
    this.controls.disabled = true;
    this.node.classList.add("edited");
    this.outcome.classList.add("warn");
    fill(this.outcome, icon("edit"), h("b", `${review.approvals[0].by} edited this`), button("Show the edit", see));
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
      const revision = this.review.count > 1 ? this.review.revision : undefined;
      const decided = await post(at`reviews/${this.review.id}/decision`, { ...ruling, revision });
      this.mine = decided.status !== "open";
      if (this.mine) this.settle(decided);
      else {
        this.show(decided);
        this.steady();
        this.outcome.focus({ preventScroll: true });
      }
    } catch (error) {
      if (error.status !== 409) throw error;
      this.sending = false;
      await this.reload(true);
      if (this.open && !this.edit) throw error;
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
    if (review.status === "open") this.update(review);
    else if (late || !this.sending) this.settle(review, late);
  }

  /** Says whether an approved call has run, until that is final. */
  async follow() {
    if (!this.followed) return;
    const standing = await get(at`console/reviews/${this.review.id}`).catch((error) => {
      if (error.status !== 404) throw error;
    });
    if (!this.followed) return;
    const [tone, told] = standing ? whetherItRan(this.followed, standing) : ["plain", "Its run was erased."];
    if (this.ran.textContent !== told) fill(this.ran, told).className = `ran ${tone}`;
    this.outcome.className = `outcome ${["warn", "bad"].includes(tone) ? tone : this.tone}`;
    if (!standing || standing.settled) this.followed = null;
  }

  settle(review, late = false) {
    if (!this.open) return;
    const { status, decision } = review;
    if (review.approvals) this.drawTally(review);
    const focused = this.node.contains(document.activeElement);
    const tone = late ? "warn" : !decision ? "plain" : decision.verdict === "reject" ? "bad" : "good";
    const agreed = decision && review.count > 1 && review.approvals.length === review.count;
    const by = agreed ? review.approvals.map((approval) => approval.by).join(" and ") : decision?.by;
    const told = decision ? verdict({ ...decision, by }) : (CLOSED[status] ?? words(status));
    const lost =
      late &&
      (decision
        ? `${decision.by ?? "Someone else"} was first. Your decision was not applied.`
        : "Your decision was not applied.");
    const details = [lost && told, decision && moment(decision.at), decision?.text && `“${decision.text}”`];
    this.open = false;
    this.tone = tone;
    // The card keeps its room. A form goes, since what was typed into it is not what was decided.
    if (this.node.isConnected && !this.mine)
      this.node.style.minHeight = `${this.node.getBoundingClientRect().height}px`;
    fill(this.controls, h("div.bar"));
    forget(`review:${this.review.id}:`);
    if (status !== "gone") this.drawBody(asApproved(review));
    const runs = decision?.verdict === "approve" && ["call", "plan"].includes(review.kind);
    this.followed = runs && review;
    this.follow().catch(() => {}); // The page's next refresh tries again, and reports it.
    this.node.classList.add("settled");
    this.left.textContent = "Closed";
    this.timer.classList.remove("urgent");
    this.outcome.className = `outcome ${tone}`;
    fill(
      this.outcome,
      icon({ good: "check", bad: "cross" }[tone] ?? "info"),
      h(
        "div",
        h("b", lost || told),
        (decision || lost) && h("p", runs && [this.ran, " "], details.filter(Boolean).join(" · ")),
      ),
    );
    if (focused) this.outcome.focus({ preventScroll: true });
    this.onSettled?.();
  }
}
