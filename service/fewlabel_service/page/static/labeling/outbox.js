// Answers on their way to the server, in order. Each stays in the browser's storage until the
// server has acknowledged it, so neither an outage nor a closed tab loses one.

import { post, task } from "../api.js";
import { sleep } from "../dom.js";
import { project } from "../project.js";

const LONGEST_PAUSE = 5;
const REFUSALS = [400, 404, 409, 413, 422]; // Anything else may pass by itself.

/** It makes a repeated request act once. Pages on plain HTTP have no `crypto.randomUUID`. */
const requestId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

class Outbox extends EventTarget {
  /** @type {Entry[]} */ waiting = [];
  /** @type {Entry[]} */ refused = [];
  /** @type {Error | null} */ error = null; // Why the first one waiting has not gone yet.
  /** @type {Promise<void> | null} */ #sending = null;
  #serial = 0;

  /** Take up what an earlier visit left unsent. */
  resume() {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(this.#prefix));
    this.waiting.push(...keys.sort().map((key) => ({ key, ...JSON.parse(localStorage[key]) })));
    this.#start();
  }

  /** @param {{id: string, label: Label}[]} labels @param {{settle?: boolean, seen?: string}} how */
  label(labels, how = {}) {
    this.#add({ path: "/labels", body: { labels, ...how } });
  }

  skip(/** @type {string[]} */ ids) {
    this.#add({ path: "/skip", body: { ids, request_id: requestId() } });
  }

  undo(/** @type {string} */ id) {
    this.#add({ path: "/undo", body: { id, request_id: requestId() } });
  }

  async emptied() {
    await this.#sending;
  }

  retryRefused() {
    this.waiting.push(...this.refused.splice(0));
    this.#start();
  }

  discardRefused() {
    for (const { key } of this.refused.splice(0)) localStorage.removeItem(key);
    this.#announce();
  }

  get #prefix() {
    return `fewlabel.outbox.${project.id}.`;
  }

  #add(/** @type {Action} */ action) {
    const key = `${this.#prefix}${Date.now()}.${String(this.#serial++).padStart(8, "0")}`;
    Object.assign(action.body, { annotator: project.annotator, task });
    this.waiting.push(this.#kept({ key, ...action }));
    this.#start();
  }

  #kept(/** @type {Entry} */ entry) {
    try {
      localStorage.setItem(entry.key, JSON.stringify({ path: entry.path, body: entry.body }));
    } catch {
      // Storage is full. The answer still goes, and the page objects to closing until it has.
    }
    return entry;
  }

  #start() {
    this.#announce();
    this.#sending ??= this.#sendAll().finally(() => (this.#sending = null));
  }

  async #sendAll() {
    for (let pause = 0.5; this.waiting.length;) {
      const entry = this.waiting[0];
      try {
        const reply = await post(entry.path, { task: null, ...entry.body }, { seconds: 30 });
        localStorage.removeItem(entry.key);
        if ("outranked" in reply)
          this.dispatchEvent(new CustomEvent("outranked", { detail: reply.outranked }));
      } catch (error) {
        if (!REFUSALS.includes(error.status) || error.code === "other_project") {
          this.error = error;
          this.#announce();
          await sleep((pause = Math.min(2 * pause, LONGEST_PAUSE)));
          continue;
        }
        this.#refuse(entry, error);
      }
      this.waiting.shift();
      this.error = null;
      this.#announce();
    }
  }

  /** @param {Entry} entry @param {Error & {status: number}} error */
  #refuse(entry, error) {
    const { key, path, body } = entry;
    if (path === "/undo" && error.status === 409) return localStorage.removeItem(key); // It is undone.
    if (path !== "/labels" || body.labels.length < 2) {
      if (path === "/labels")
        this.dispatchEvent(new CustomEvent("refused", { detail: body.labels }));
      return this.refused.push({ ...entry, reason: error.message });
    }
    // The server takes all of a batch or none, so one deleted item would cost the others.
    const singles = body.labels.map((each, at) => ({
      key: `${key}.${at}`,
      path,
      body: { ...body, labels: [each] },
    }));
    this.waiting.splice(1, 0, ...singles.map((each) => this.#kept(each)));
    localStorage.removeItem(key);
  }

  #announce() {
    this.dispatchEvent(new Event("change"));
  }
}

export const outbox = new Outbox();
