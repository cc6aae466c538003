// What the two views of the label queue share.

import { failure, h, notice, waiting } from "../dom.js";

const PURPOSES = {
  "": "Best mix",
  train: "Training only",
  audit: "Audit only",
  review: "Pseudo-labels only",
};

/** @param {URLSearchParams} params */
export const purposeIn = (params) => /** @type {Purpose | null} */ (params.get("purpose") || null);

/** @param {string} view @param {URLSearchParams} params */
export function purposeChoice(view, params) {
  const chosen = purposeIn(params) ?? "";
  const options = Object.entries(PURPOSES).map(([value, name]) =>
    h("option", { value, selected: value === chosen }, name),
  );
  const select = h("select", { "aria-label": "Which items" }, options);
  select.onchange = () =>
    (location.hash = `#/${view}${select.value && `?purpose=${select.value}`}`);
  return select;
}

/** Why there is no item. @param {import("./feed.js").Feed} feed @param {string} view */
export function emptyFeed(feed, view) {
  if (feed.state instanceof Error) return failure(feed.state);
  if (feed.state === "loading") return waiting("Choosing what to label next…");
  if (feed.state === "all_leased") {
    return notice(
      "Your colleagues have the rest",
      "Every remaining item is with someone else. Any that they hand back will appear here.",
    );
  }
  if (feed.options.purpose) {
    const others = h("a.button.primary", { href: `#/${view}` }, "Label other items");
    return notice("No more items of this kind", "There may be others to label.", others);
  }
  const overview = h("a.button.primary", { href: "#/overview" }, "See the overview");
  return notice("Finished", "Every item has an answer, or you skipped it.", overview);
}
