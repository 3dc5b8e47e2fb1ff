// Follows a run's events: each stored one once and in order, with previews between them.

import { at, get, poll } from "./api.js";
import { parse } from "./json.js";

export class Follower {
  constructor(runId, signal, onEvent, onPreview) {
    Object.assign(this, {
      path: at`runs/${runId}/events`,
      signal,
      onEvent,
      onPreview,
      seq: 0,
      source: null,
      ended: false,
    });
  }

  take(event) {
    if (event.seq <= this.seq) return;
    this.seq = event.seq;
    this.onEvent(event);
  }

  /** Reads the list. An undo, or a late outcome, adds to it after the stream has ended. */
  async catchUp() {
    for (let page = { next: true }; page.next;) {
      page = await get(this.path, { cursor: this.seq }, this.signal);
      page.items.forEach((event) => this.take(event));
    }
  }

  listen() {
    // A browser allows six connections to a host, so tabs in the background give theirs up.
    const onVisibility = () => (document.hidden ? this.close() : this.open());
    document.addEventListener("visibilitychange", onVisibility, { signal: this.signal });
    this.signal.addEventListener("abort", () => this.close());
    this.open();
    // EventSource gives up for good on an error status, and cannot say which. The list can.
    poll(2, this.signal, async () => {
      if (this.ended || this.source?.readyState === EventSource.OPEN) return;
      await this.catchUp();
      this.open();
    });
    // A stream that hangs looks like a run with nothing to say.
    poll(10, this.signal, () => this.ended || this.catchUp());
  }

  open() {
    this.close();
    if (this.ended || this.signal.aborted || document.hidden) return;
    this.source = new EventSource(`v1/${this.path}?cursor=${this.seq}`);
    this.source.onerror = () => this.close();
    this.source.onmessage = ({ data }) => {
      const frame = parse(data);
      if (frame.seq) return this.take(frame);
      if (frame.type !== "end") return this.onPreview(frame);
      this.ended = true;
      this.close();
    };
  }

  close() {
    this.source?.close();
    this.source = null;
    this.onPreview({ type: "reset" });
  }
}
