// A board whose answers are saved at once, and can be undone one step at a time.

import { Board } from "./board.js";
import { button, h } from "./dom.js";
import { labelName } from "./item.js";
import { outbox } from "./outbox.js";

/** An item gets `answer: {label}` once it is answered here. */
export class AnswerBoard extends Board {
  #undoSteps = [];

  /** `settle` overrules other people's opinions. `onChange` follows every answer and undo. */
  constructor({ settle = false, onChange, hints, commands, tools, ...options }) {
    const undo = () => this.#undo();
    super({
      ...options,
      // A stray Enter must not turn a person's answer back into the first hint.
      hints: (items) =>
        hints(items).map((hint) => (items[0].answer ? { ...hint, passive: true } : hint)),
      onPick: (items, label) => this.save(items, () => label),
      commands: { "Ctrl+z": undo, ...commands },
      tools: [button("Undo", undo, { key: "Ctrl+Z" }), tools],
    });
    Object.assign(this, { settle, onChange });
  }

  /** Store `labelOf(item)` for each item, as one step. Undoing it also calls `onUndo`. */
  save(items, labelOf, onUndo) {
    // The server ignores a repeated answer, so undoing one would take back the first.
    const held = (item) =>
      item.answer ? item.answer.label : this.settle ? undefined : (item.label ?? undefined);
    const changes = items
      .filter((item) => held(item) !== labelOf(item))
      .map((item) => [item, item.answer]);
    for (const [item] of changes) item.answer = { label: labelOf(item) };
    if (changes.length)
      outbox.label(
        changes.map(([{ id, answer }]) => ({ id, label: answer.label })),
        { settle: this.settle },
      );
    else if (!onUndo) return;
    this.remember(() => {
      onUndo?.();
      for (const [item, before] of changes) {
        if (!item.deleted) outbox.undo(item.id);
        item.answer = before;
      }
      this.redraw(changes.map(([item]) => item));
      this.pointAt(changes[0]?.[0]);
    });
    this.onChange?.(changes.map(([item]) => item));
  }

  remember(undoStep) {
    this.#undoSteps.push(undoStep);
  }

  forgetSteps() {
    this.#undoSteps = [];
  }

  #undo() {
    this.#undoSteps.pop()?.();
    this.onChange?.([]);
  }
}

export const answerChip = (item) =>
  h("span.chip.good", { title: item.answer.label }, `✓ ${labelName(item.answer.label)}`);
