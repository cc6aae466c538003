// The items leased to this annotator and not yet shown.

import { post } from "../api.js";
import { ranked } from "../item.js";
import { modality } from "../modalities.js";
import { outbox } from "./outbox.js";
import { project } from "../project.js";

const STALE_SECONDS = 15; // How long an item may wait once a newer model is being served.

export class Feed {
  /** Why there is no item. @type {"loading" | "all_leased" | "finished" | Error} */
  state = "loading";
  /** @type {Leased[]} */ #ready = [];
  /** @type {Set<string>} */ #held = new Set(); // Leased and unanswered, whether shown or not.
  /** @type {Set<string>} */ #seen = new Set();
  #renewedAt = 0;
  #fetching = false;
  #behind = false; // Whether what is fetched must wait for a model that knows the latest answers.
  #statusSeen = "";
  #annotator = project.annotator;

  /**
   * Fetches `count` at a time, calls `onChange` after each try, and lets go when `signal` aborts.
   * @param {{purpose: Purpose | null, count: number, size: Size, signal: AbortSignal,
   *   onChange: () => void}} options
   */
  constructor(options) {
    const { signal } = (this.options = options);
    const leave = () => this.release([...this.#held]);
    signal.addEventListener("abort", leave);
    addEventListener("pagehide", leave, { signal });
    project.addEventListener("change", () => this.#lookAgain(), { signal });
    const renewing = setInterval(() => this.#renew(), (1000 * project.leaseSeconds) / 3);
    signal.addEventListener("abort", () => clearInterval(renewing));
  }

  /** Up to `count` items, at once. More are fetched while the annotator looks at these. */
  take(/** @type {number} */ count) {
    const lapsed = Date.now() - this.#renewedAt > 1000 * project.leaseSeconds; // As after a sleep.
    this.#drop((item) => lapsed && age(item) > project.leaseSeconds);
    const taken = this.#ready.splice(0, count);
    const fresh = this.#ready.filter((item) => !isStale(item)).length;
    if (this.state === "loading" && fresh < Math.max(count, this.options.count / 2)) this.#fetch();
    return taken;
  }

  answered(/** @type {Item[]} */ items) {
    for (const { id } of items) this.#held.delete(id);
    this.state = "loading"; // "All leased" may have meant these.
  }

  /** Let go of what was fetched before there was a model to suggest anything. */
  catchUp() {
    this.#behind = this.#fetching || this.#ready.some(lacksSuggestion);
    this.#drop(lacksSuggestion);
  }

  #renew() {
    const ids = [...this.#held];
    if (ids.length)
      post("/renew", { annotator: this.#annotator, ids }).then(
        ({ count }) => (this.#renewedAt = count === ids.length ? Date.now() : this.#renewedAt),
        () => {},
      );
  }

  /** After an undo: these come first again. @param {Leased[]} items */
  putBack(items) {
    for (const item of items) this.#held.add(item.id);
    this.#ready.unshift(...items.map((item) => ({ ...item, undone: true, leasedAt: Date.now() })));
  }

  release(/** @type {string[]} */ ids) {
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

  #drop(/** @type {(item: Leased) => boolean} */ unwanted) {
    const dropped = this.#ready.filter(unwanted);
    this.#ready = this.#ready.filter((item) => !dropped.includes(item));
    this.release(dropped.map((item) => item.id));
  }

  async #fetch() {
    if (this.#fetching || this.options.signal.aborted) return;
    this.#fetching = true;
    try {
      let reply = await this.#lease();
      if (this.#behind) {
        this.release(reply.items.map((item) => item.id)); // It was under way already.
        reply = await this.#lease();
      }
      if (reply.state === "all_leased" && !this.#held.size) {
        // Unsent answers, or a tab that crashed, may be what holds the rest.
        await outbox.emptied();
        await post("/release", { annotator: this.#annotator });
        reply = await this.#lease();
      }
      this.#accept(reply);
    } catch (error) {
      this.state = /** @type {Error} */ (error);
    }
    this.#fetching = false;
    if (this.options.signal.aborted) this.release([...this.#held]);
    else this.options.onChange();
  }

  async #lease() {
    const { count, purpose } = this.options;
    if (this.#behind) {
      this.#behind = false;
      await outbox.emptied();
      await post("/refit", {}, { seconds: 30 }).catch(() => {});
    }
    return post("/next-to-label", { annotator: this.#annotator, count, purpose });
  }

  #accept(/** @type {Schema["Offers"]} */ { items, state, model_version: version }) {
    this.state = state === "ready" ? "loading" : state;
    const unseen = items.filter((item) => !this.#seen.has(item.id));
    if (unseen.length) this.#drop(isStale);
    for (const item of unseen) {
      this.#seen.add(item.id);
      this.#held.add(item.id);
      const hints = item.labels
        ? [{ label: item.labels }, ...item.suggestions]
        : ranked(item.suggestions, item.none);
      this.#ready.push({ ...item, hints, version, leasedAt: Date.now() });
      modality().preload?.(item, this.options.size);
    }
  }
}

const lacksSuggestion = (/** @type {Leased} */ item) =>
  item.purpose !== "audit" && !item.hints.length;

const age = (/** @type {Leased} */ item) => (Date.now() - item.leasedAt) / 1000;

function isStale(/** @type {Leased} */ item) {
  const superseded = !item.undone && item.version !== project.status.model_version;
  return (superseded && age(item) > STALE_SECONDS) || age(item) > project.leaseSeconds / 2;
}
