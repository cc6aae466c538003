// Settling disagreements, and checking the labels that the other labels contradict.

import { AnswerBoard, answerChip } from "../labeling/answers.js";
import { get } from "../api.js";
import { button, failure, fill, h, heading, notice, percent, waiting } from "../dom.js";
import { labelName, sameLabel } from "../item.js";
import { outbox } from "../labeling/outbox.js";

/** @typedef {Tile & Reply<"/review">["disputes" | "mistakes" | "none_mistakes"][number]} Doubt */

/** @type {View} */
export function reviewView(root, _params, signal) {
  const board = new AnswerBoard({ signal, caption, hints, settle: true });

  async function load() {
    board.forgetSteps();
    board.show([], waiting("Checking each label against the others…"));
    try {
      await outbox.emptied();
      const { disputes, mistakes, none_mistakes, seen } = await get("/review");
      board.seen = seen;
      const empty = notice(
        "Nothing to review",
        "Nobody disagrees, and no label contradicts the others.",
      );
      board.show([...disputes, ...mistakes, ...none_mistakes], empty);
    } catch (error) {
      board.show([], failure(error));
    }
  }

  board.element.classList.add("wide");
  const text =
    "Your answer here settles the item and overrules earlier ones. Enter keeps its present label.";
  fill(root, heading("Review", text, button("Check again", load)), board.element);
  board.picker.focus();
  load();
}

/** The present label comes first. @param {Doubt[]} items */
function hints([item, ...others]) {
  if (others.length) return [];
  if (!("opinions" in item)) return [{ label: item.label, note: item.annotator }, item.suggestion];
  const holders = (/** @type {Label} */ label) =>
    Object.keys(item.opinions)
      .filter((who) => sameLabel(item.opinions[who], label))
      .join(", ");
  const labels = new Set([item.label, ...Object.values(item.opinions)]);
  return [...labels].map((label) => ({ label, note: holders(label) }));
}

function caption(/** @type {Doubt} */ item) {
  const disputed = "opinions" in item;
  /** @type {[string, Label][]} */
  const opinions = disputed
    ? Object.entries(item.opinions)
    : [
        [item.annotator, item.label],
        [`model, ${percent(item.suggestion.confidence)}`, item.suggestion.label],
      ];
  const doubt = disputed
    ? h("span.chip.bad", null, "Disagreement")
    : h("span.chip.audit", null, "Likely mistake");
  const rows = opinions.map(([who, label]) => [
    h("dt", null, who),
    h("dd", null, labelName(label)),
  ]);
  return [item.answer ? answerChip(item.answer) : doubt, h("dl.columns", null, rows)];
}
