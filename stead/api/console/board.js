// A list of reviews that keeps still: new ones join at the end, and settled ones stay until they are cleared.

import { h } from "./dom.js";
import { filesOf } from "./files.js";
import { ReviewCard } from "./review-card.js";

export class Board {
  /** `runOf(review)` finds a card's context. `onChange` is called when a card is added, settled or cleared. */
  constructor(signal, runOf, onChange) {
    Object.assign(this, { runOf, onChange, cards: new Map(), seen: new Set(), node: h("div.board") });
    const ticking = setInterval(() => this.cards.forEach((card) => card.tick()), 1000);
    // Opening or closing a form moves other cards. A card's first measurement is only its arrival.
    const measured = new WeakSet();
    this.sizes = new ResizeObserver((changes) => {
      if (changes.some(({ target }) => measured.has(target))) this.cards.forEach((card) => card.steady());
      changes.forEach(({ target }) => measured.add(target));
    });
    signal.addEventListener("abort", () => {
      clearInterval(ticking);
      this.sizes.disconnect();
    });
  }

  get open() {
    return [...this.cards.values()].filter((card) => card.open);
  }

  get settled() {
    return [...this.cards.values()].filter((card) => !card.open);
  }

  async update(reviews) {
    const listed = new Set(reviews.map((review) => review.id));
    const fresh = reviews.filter((review) => !this.seen.has(review.id));
    const [runs, files] = await Promise.all([this.runOf, filesOf].map((find) => Promise.all(fresh.map(find))));
    for (const [place, review] of fresh.entries()) {
      if (this.seen.has(review.id)) continue;
      const card = new ReviewCard(review, runs[place], this.onChange, files[place]);
      this.seen.add(review.id);
      this.cards.set(review.id, card);
      this.node.append(card.node);
      this.sizes.observe(card.node);
      card.steady();
    }
    for (const review of reviews) this.cards.get(review.id)?.update(review);
    await Promise.all(this.open.filter((card) => !listed.has(card.review.id)).map((card) => card.reload()));
    await Promise.all(this.settled.map((card) => card.follow()));
    this.onChange();
  }

  clear() {
    for (const card of this.settled) {
      this.cards.delete(card.review.id);
      this.sizes.unobserve(card.node);
      card.node.remove();
    }
    this.cards.forEach((card) => card.steady());
    this.onChange();
  }
}
