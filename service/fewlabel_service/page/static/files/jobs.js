// Following the work that the server does in a process of its own.

import { get, here, plain, post } from "../api.js";
import { button, fill, h, sleep } from "../dom.js";

const POLL_SECONDS = 0.4;

/** A title over a bar. @param {HTMLElement} element @param {Child} [tool] */
export function progressIn(element, tool) {
  const [title, bar] = [h("p", { role: "status" }), h("progress", { "aria-label": "Progress" })];
  fill(element, h("div.working", null, title, bar, tool));
  return (/** @type {string} */ text, /** @type {number | null} */ share = null) => {
    fill(title, `${text}…`);
    if (share === null) bar.removeAttribute("value");
    else bar.value = share;
  };
}

/**
 * Shows the job in `element` until it is done. It throws if the job fails or is cancelled.
 * @param {HTMLElement} element @param {Sent<"/jobs"> | string} wanted A new job, or one's id.
 * @param {(job: Job) => void} [onNews]
 */
export async function run(element, wanted, onNews) {
  let id = typeof wanted === "string" ? wanted : "";
  let cancelled = false;
  const tell = progressIn(
    element,
    button("Cancel", () => (cancelled = true)),
  );
  tell("Starting");
  if (typeof wanted !== "string") ({ id } = await post("/jobs", wanted));
  for (;;) {
    await sleep(POLL_SECONDS);
    const asked = cancelled ? post("/jobs/cancel", { id }) : get("/jobs", { query: { id } });
    const job = await asked.catch((error) => {
      if (error.status === 404) throw error;
    });
    if (!job) continue;
    onNews?.(job);
    if (job.state === "done") return job;
    if (job.state === "cancelled") throw new Error("It was cancelled.");
    if (job.state === "failed")
      throw new Error(plain(job.error ?? "") || "It stopped before it was done.");
    tell(job.stage ?? "Starting", job.share);
  }
}

/** @param {Job} job @param {string} text */
export const downloadLink = ({ id }, text) =>
  h(
    "a.button.plain",
    { href: here(`/jobs/download?${new URLSearchParams({ id })}`), download: true },
    text,
  );

/** @param {string[]} notes */
export const noteList = (notes) =>
  h(
    "ul.notes",
    null,
    notes
      .map(plain)
      .filter(Boolean)
      .map((note) => h("li", null, note)),
  );

/** @param {Error} error */
export const problem = (error) => h("p.problem", { role: "alert" }, error.message);
