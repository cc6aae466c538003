// A board whose answers are saved at once and can be undone, for items found outside the queue.

import { Board } from "./board.js";
import { button, h } from "./dom.js";
import { labelName } from "./item.js";
import { outbox } from "./outbox.js";

/** An item gets `answer: {label}` once it is answered here. `settle` overrules other opinions. */
export function relabelingBoard({ settle = false, ...options }) {
  const history = [];

  function onPick(items, label) {
    // The server ignores a repeated answer, so undoing one would take back the first.
    const changed = items.filter((item) => (item.answer ? item.answer.label !== label : settle || label === null || item.label !== label));
    if (!changed.length) return;
    history.push(changed.map((item) => ({ item, before: item.answer })));
    for (const item of changed) item.answer = { label };
    outbox.label(changed.map(({ id }) => ({ id, label })), { settle });
  }

  function undo() {
    const undone = (history.pop() ?? []).filter(({ item }) => !item.deleted);
    for (const { item, before } of undone) {
      outbox.undo(item.id);
      item.answer = before;
    }
    board.redraw(undone.map(({ item }) => item));
    board.pointAt(undone[0]?.item);
  }

  const board = new Board({ ...options, onPick, commands: { "Ctrl+z": undo }, tools: button("Undo", undo, { key: "Ctrl+Z" }) });
  board.forgetHistory = () => history.splice(0);
  return board;
}

export const answerChip = (item) => h("span.chip.good", null, `✓ ${labelName(item.answer.label)}`);
