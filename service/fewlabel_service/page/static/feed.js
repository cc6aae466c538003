// The items leased to this annotator and not yet shown.

import { post } from "./api.js";
import { outbox } from "./outbox.js";
import { project } from "./project.js";

const STALE_SECONDS = 15; // How long an item may wait once a newer model is being served.

export class Feed {
  /** Why there is no item: "loading", "all_leased", "finished" or "failed" (see `error`). */
  state = "loading";
  error = null;
  #ready = [];
  #held = new Set(); // Leased and unanswered, whether shown or not.
  #seen = new Set();
  #fetching = false;
  #statusSeen = null;
  #annotator = project.annotator;

  /** Fetches `count` at a time, calls `onChange` after each try, and lets go when `signal` aborts. */
  constructor({ purpose, count, imageUrl, signal, onChange }) {
    Object.assign(this, { purpose, count, imageUrl, signal, onChange });
    const leave = () => this.release([...this.#held]);
    signal.addEventListener("abort", leave);
    addEventListener("pagehide", leave, { signal });
    project.addEventListener("change", () => this.#lookAgain(), { signal });
  }

  /** Up to `count` items, at once. More are fetched while the annotator looks at these. */
  take(count) {
    this.#drop((item) => age(item) > project.leaseSeconds);
    const taken = this.#ready.splice(0, count);
    const fresh = this.#ready.filter((item) => !isStale(item)).length;
    if (this.state === "loading" && fresh < Math.max(count, this.count / 2)) this.#fetch();
    return taken;
  }

  answered(items) {
    for (const { id } of items) this.#held.delete(id);
    this.state = "loading"; // "All leased" may have meant these.
  }

  /** After an undo: these come first again. */
  putBack(items) {
    for (const item of items) this.#held.add(item.id);
    this.#ready.unshift(...items.map((item) => ({ ...item, undone: true, leasedAt: Date.now() })));
  }

  release(ids) {
    if (!ids.length) return;
    for (const id of ids) {
      this.#held.delete(id);
      this.#seen.delete(id);
    }
    // A lease that cannot be released runs out by itself.
    post("/release", { annotator: this.#annotator, ids }, { keepalive: true }).catch(() => {});
  }

  /** A finished queue reopens only when the project changes; the other waits may end at any time. */
  #lookAgain() {
    const [before, now] = [this.#statusSeen, JSON.stringify(project.status)];
    this.#statusSeen = now;
    const settled = this.state === "loading" || (this.state === "finished" && now === before);
    if (!settled && !this.#ready.length) this.#fetch();
  }

  #drop(unwanted) {
    const dropped = this.#ready.filter(unwanted);
    this.#ready = this.#ready.filter((item) => !dropped.includes(item));
    this.release(dropped.map((item) => item.id));
  }

  async #fetch() {
    if (this.#fetching || this.signal.aborted) return;
    this.#fetching = true;
    try {
      let reply = await this.#lease();
      if (reply.state === "all_leased" && !this.#held.size) {
        // Unsent answers, or a tab that crashed, may be what holds the rest.
        await outbox.emptied();
        await post("/release", { annotator: this.#annotator });
        reply = await this.#lease();
      }
      this.#accept(reply);
    } catch (error) {
      Object.assign(this, { state: "failed", error });
    }
    this.#fetching = false;
    if (this.signal.aborted) this.release([...this.#held]);
    else this.onChange();
  }

  #lease() {
    return post("/next-to-label", {
      annotator: this.#annotator,
      count: this.count,
      purpose: this.purpose,
    });
  }

  #accept({ items, state, model_version: version }) {
    this.state = state === "ready" ? "loading" : state;
    const unseen = items.filter((item) => !this.#seen.has(item.id));
    if (unseen.length) this.#drop(isStale);
    for (const item of unseen) {
      this.#seen.add(item.id);
      this.#held.add(item.id);
      this.#ready.push({ ...item, version, leasedAt: Date.now() });
      if (item.url) new Image().src = this.imageUrl(item);
    }
  }
}

const age = (item) => (Date.now() - item.leasedAt) / 1000;

function isStale(item) {
  const superseded = !item.undone && item.version !== project.status.model_version;
  return (superseded && age(item) > STALE_SECONDS) || age(item) > project.leaseSeconds / 2;
}
