// A page of items from the queue, sorted by suggestion: correct the wrong ones, confirm the rest.

import { Board } from "../board.js";
import { button, counted, fill, h, heading, percent } from "../dom.js";
import { Feed } from "../feed.js";
import { labelName, smallImage } from "../item.js";
import { outbox } from "../outbox.js";
import { project } from "../project.js";
import { emptyFeed, purposeChoice, purposeIn } from "../queue.js";

const PAGE = { image: 24, text: 12, vector: 12 };

/** What confirming would store, as `{label}`. An audit item has nothing until a person chooses. */
const proposal = (item) => item.answer ?? item.suggestions[0];

export function gridView(root, params, signal) {
  const size = PAGE[project.status.kind];
  const history = []; // The items of each confirmed page.
  const confirmButton = button("", confirm, { kind: "primary" });
  const onChange = () => board.items.length || turnPage([]);
  const feed = new Feed({ purpose: purposeIn(params), count: size, imageUrl: smallImage, signal, onChange });
  const board = new Board({
    signal,
    caption,
    hints: (item) => item.suggestions,
    onPick(items, label) {
      for (const item of items) item.answer = { label };
      drawButton();
    },
    commands: { "Ctrl+Enter": confirm, "Ctrl+z": undo },
    tools: [confirmButton, h("div.row.even", null, button("Undo page", undo, { key: "Ctrl+Z" }), button("Skip item", skip))],
  });

  function confirm() {
    const ready = board.items.filter(proposal);
    if (!board.picker.listening || !ready.length) return;
    outbox.label(ready.map((item) => ({ id: item.id, label: proposal(item).label })));
    feed.answered(ready);
    history.push(ready);
    turnPage(board.items.filter((item) => !proposal(item)));
  }

  function skip() {
    if (!board.picker.listening) return;
    outbox.skip(board.targets.map((item) => item.id));
    board.remove(board.targets);
  }

  function undo() {
    if (!history.length) return;
    const undone = history.pop();
    for (const { id } of undone) outbox.undo(id);
    feed.putBack([...undone, ...board.items]);
    turnPage([], undone.length);
  }

  function turnPage(kept, count = size) {
    const group = (item) => item.suggestions[0]?.label ?? "";
    const items = [...kept, ...feed.take(count - kept.length)].sort((a, b) => group(a).localeCompare(group(b)));
    board.show(items, { empty: emptyFeed(feed, "grid") });
    drawButton();
  }

  function drawButton() {
    const count = board.items.filter(proposal).length;
    fill(confirmButton, `Confirm ${counted(count, "label")}`, h("kbd", null, "Ctrl+Enter")).disabled = !count;
  }

  // What a person chose is an answer, even if they leave before confirming the model's part.
  function saveChoices() {
    const chosen = board.items.filter((item) => item.answer);
    if (chosen.length) outbox.label(chosen.map(({ id, answer }) => ({ id, label: answer.label })));
  }

  signal.addEventListener("abort", saveChoices);
  addEventListener("pagehide", saveChoices, { signal });
  board.element.addEventListener("removed", ({ detail }) => {
    feed.answered(detail);
    if (board.items.length) drawButton();
    else turnPage([]);
  });
  const text = "Correct the suggestions that are wrong, then confirm the page.";
  fill(root, heading("Grid", text, purposeChoice("grid", params)), board.element);
  turnPage([]);
  board.picker.focus();
}

function caption(item) {
  const [best] = item.suggestions;
  if (item.answer) return h("span.chip.good", null, labelName(item.answer.label));
  if (!best) return h("span.chip.audit", null, item.purpose === "audit" ? "Audit: you choose" : "You choose");
  return [h("span.guess", { title: best.label }, best.label), h("span.soft.small", null, percent(best.confidence))];
}
