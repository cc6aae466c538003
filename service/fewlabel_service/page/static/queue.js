// What the two views of the label queue share.

import { failure, h, notice, waiting } from "./dom.js";

const PURPOSES = {
  "": "Best mix",
  train: "Training only",
  audit: "Audit only",
  review: "Pseudo-labels only",
};

export const purposeIn = (params) => params.get("purpose") || null;

export function purposeChoice(view, params) {
  const chosen = purposeIn(params) ?? "";
  const onchange = ({ target }) =>
    (location.hash = `#/${view}${target.value && `?purpose=${target.value}`}`);
  const options = Object.entries(PURPOSES).map(([value, name]) =>
    h("option", { value, selected: value === chosen }, name),
  );
  return h("select", { "aria-label": "Which items", onchange }, options);
}

/** Why the feed has no item to show. */
export function emptyFeed(feed, view) {
  if (feed.state === "failed") return failure(feed.error);
  if (feed.state === "loading") return waiting("Choosing what to label next…");
  if (feed.state === "all_leased") {
    return notice(
      "Your colleagues have the rest",
      "Every remaining item is with someone else. Any that they hand back will appear here.",
    );
  }
  if (feed.purpose) {
    const others = h("a.button.primary", { href: `#/${view}` }, "Label other items");
    return notice("No more items of this kind", "There may be others to label.", others);
  }
  const overview = h("a.button.primary", { href: "#/overview" }, "See the overview");
  return notice("Finished", "Every item has an answer, or you skipped it.", overview);
}
