// Telling the annotator whether their answers have reached the server.

import { plain } from "../api.js";
import { button, counted, fill, h } from "../dom.js";
import { outbox } from "./outbox.js";
import { project } from "../project.js";

/** @param {Entry} entry */
const ids = ({ path, body }) =>
  path === "/labels" ? body.labels.map(({ id }) => id) : path === "/skip" ? body.ids : [body.id];

function describe(/** @type {Entry} */ entry) {
  const { path, body } = entry;
  if (path !== "/labels") return `${path.slice(1)} of ${ids(entry)}`;
  return body.labels
    .map(({ id, label }) => `${id} as ${String(label ?? "") || "none of these"}`)
    .join(", ");
}

function delay() {
  if (!outbox.error) return project.trouble && h("div.banner", null, project.trouble);
  const unsent = counted(outbox.waiting.flatMap(ids).length, "answer");
  return h(
    "div.banner",
    null,
    h("b", null, `${unsent} not saved yet.`),
    `${outbox.error.message} This browser keeps your work and is trying again.`,
  );
}

let dismissed = "";

function turnedDown(/** @type {() => void} */ redraw) {
  const { turned_down: reason, rollback_held: held } = project.status;
  if (!reason || held || reason === dismissed) return null;
  const dismiss = () => {
    dismissed = reason;
    redraw();
  };
  const title = h("b", null, "The newest model was turned down.");
  return h("div.banner", null, title, plain(reason), button("Dismiss", dismiss));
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
  let drawn = "";
  const draw = () => {
    const state =
      outbox.error || outbox.refused.length
        ? "Not saved"
        : outbox.waiting.length
          ? "Saving"
          : "Saved";
    indicator.dataset.state = state;
    if (project.id) fill(indicator, state);
    const now = [delay(), refusals(), turnedDown(draw)];
    // A button that is replaced while it is pressed loses the click.
    const text = now.map((each) => each && each.textContent).join();
    if (text !== drawn) fill(banners, now);
    drawn = text;
  };
  outbox.addEventListener("change", draw);
  project.addEventListener("change", draw);
  addEventListener("beforeunload", (event) => outbox.waiting.length && event.preventDefault());
}
