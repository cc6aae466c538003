// A page of items from the queue, sorted by suggestion: correct the wrong ones, confirm the rest.

import { AnswerBoard, answerChip } from "../labeling/answers.js";
import { button, counted, fill, h, heading, percent } from "../dom.js";
import { Feed } from "../labeling/feed.js";
import { breakable, labelName } from "../item.js";
import { modality } from "../modalities.js";
import { outbox } from "../labeling/outbox.js";
import { emptyFeed, purposeChoice, purposeIn } from "../labeling/queue.js";

const isSuggested = (/** @type {Leased} */ item) =>
  !item.answer && !item.answered && item.hints.length > 0;
/** Audit items wait for a person. @param {Leased} item */
const isOpen = (item) => !item.answer && !item.hints.length;

/** @type {View} */
export function gridView(root, params, signal) {
  const perPage = modality().compact ? 24 : 12;
  const confirmButton = button("", confirm, { kind: "primary" });
  const onChange = () => board.items.length || turnPage([]);
  const feed = new Feed({
    purpose: purposeIn(params),
    count: perPage,
    size: "small",
    signal,
    onChange,
  });
  const board = new AnswerBoard({
    signal,
    caption,
    hints: (items) => (items.length === 1 ? items[0].hints : []),
    onChange: drawButton,
    onRemove(items) {
      feed.answered(items);
      if (board.items.length) drawButton();
      else turnPage([]);
    },
    commands: { "Ctrl+Enter": confirm },
    tools: [button("Skip", skip, { repeats: true }), confirmButton],
  });

  function confirm() {
    const page = board.items;
    if (!board.picker.listening || page.every(isOpen)) return;
    board.save(
      page.filter((item) => isSuggested(item) && board.isSeen(item)),
      (item) => item.hints[0].label,
      () => returnTo(page),
    );
    feed.answered(page.filter((item) => item.answer));
    feed.catchUp();
    turnPage(page.filter((item) => !item.answer && !item.answered));
  }

  function skip() {
    const [page, skipped] = [board.items, board.targets.filter((item) => !item.answer)];
    if (!skipped.length) return;
    outbox.skip(skipped.map((item) => item.id));
    board.remember(() => {
      for (const { id } of skipped) outbox.undo(id);
      returnTo(page);
    });
    board.remove(skipped);
  }

  function returnTo(/** @type {Leased[]} */ page) {
    const ids = new Set(page.map((item) => item.id));
    feed.putBack(board.items.filter((item) => !ids.has(item.id) && !item.answer));
    board.show(page.filter((item) => !item.deleted));
  }

  function turnPage(/** @type {Leased[]} */ kept) {
    const items = [...kept, ...feed.take(perPage - kept.length)].sort(bySuggestion);
    board.show(items, emptyFeed(feed, "grid"));
    drawButton();
    scrollTo(0, 0);
  }

  function drawButton() {
    const count = board.items.filter(isSuggested).length;
    fill(
      confirmButton,
      count ? `Confirm ${counted(count, "suggestion")}` : "Next page",
      h("kbd", null, "Ctrl+Enter"),
    );
    confirmButton.disabled = board.items.every(isOpen);
  }

  board.element.classList.add("page");
  const text = "Correct the suggestions that are wrong, then confirm the rest.";
  fill(root, heading("Grid", text, purposeChoice("grid", params)), board.element);
  turnPage([]);
  board.picker.focus();
}

/** Items with no suggestion, then class by class, then "none of these". */
function bySuggestion(/** @type {Leased} */ a, /** @type {Leased} */ b) {
  const [first, second] = [a.hints[0]?.label, b.hints[0]?.label];
  return (
    Number(first === null) - Number(second === null) ||
    String(first ?? "").localeCompare(String(second ?? ""))
  );
}

function caption(/** @type {Leased} */ item) {
  const [best] = item.hints;
  if (item.answer) return answerChip(item.answer);
  if (item.answered) return h("span.chip.train", null, labelName(item.label ?? null));
  if (!best)
    return h("span.chip.audit", null, item.purpose === "audit" ? "Audit item" : "You choose");
  return [
    h("span.guess", null, breakable(best.label)),
    best.confidence != null && h("span.soft.small", null, percent(best.confidence)),
  ];
}
