// Telling the annotator whether their answers have reached the server.

import { button, counted, fill, h } from "../dom.js";
import { outbox } from "./outbox.js";
import { project } from "../project.js";

/** @param {Entry} entry */
const ids = ({ path, body }) =>
  path === "/labels" ? body.labels.map(({ id }) => id) : path === "/skip" ? body.ids : [body.id];

function describe(/** @type {Entry} */ entry) {
  const { path, body } = entry;
  if (path !== "/labels") return `${path.slice(1)} of ${ids(entry)}`;
  return body.labels.map(({ id, label }) => `${id} as ${String(label ?? "") || "none of these"}`).join(", ");
}

function delay() {
  if (!outbox.error)
    return (
      !project.reachable && h("div.banner", null, "The server cannot be reached. Trying again…")
    );
  const unsent = counted(outbox.waiting.flatMap(ids).length, "answer");
  return h(
    "div.banner",
    null,
    h("b", null, `${unsent} not saved yet.`),
    `${outbox.error.message} This browser keeps your work and is trying again.`,
  );
}

const refusals = () =>
  outbox.refused.length > 0 &&
  h(
    "div.banner.bad",
    null,
    h("b", null, `The server refused ${counted(outbox.refused.length, "answer")}.`),
    h(
      "ul",
      null,
      outbox.refused.map((entry) => h("li", null, `${describe(entry)}: ${entry.reason}`)),
    ),
    button("Try again", () => outbox.retryRefused()),
    button("Discard", () => outbox.discardRefused()),
  );

/** @param {HTMLElement} indicator @param {HTMLElement} banners */
export function watchSaving(indicator, banners) {
  const draw = () => {
    const state =
      outbox.error || outbox.refused.length
        ? "Not saved"
        : outbox.waiting.length
          ? "Saving"
          : "Saved";
    indicator.dataset.state = state;
    if (project.id) fill(indicator, state);
    fill(banners, delay(), refusals());
  };
  outbox.addEventListener("change", draw);
  project.addEventListener("change", draw);
  addEventListener("beforeunload", (event) => outbox.waiting.length && event.preventDefault());
}
