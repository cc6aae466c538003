// A board whose answers are saved at once, and can be undone one step at a time.

import { Board } from "./board.js";
import { button, h } from "../dom.js";
import { givenLabel, labelName, sameLabel } from "../item.js";
import { outbox } from "./outbox.js";

const shown = (/** @type {Tile} */ item) => (item.answer ? item.answer.label : givenLabel(item));

/** Tags given to many items at once join those that each has. */
const beside = (/** @type {Label} */ label, /** @type {Label | undefined} */ held) =>
  Array.isArray(label) && Array.isArray(held) ? [...new Set([...held, ...label])] : label;

/** An item gets its `answer` here. @template {Tile} T @extends {Board<T>} */
export class AnswerBoard extends Board {
  /** @type {(() => void)[]} */ #undoSteps = [];
  /** From the review that the items came with. @type {string | undefined} */ seen;

  /**
   * `settle` overrules other people's opinions. `onChange` follows every answer and undo.
   * @param {BoardOptions<T> & {settle?: boolean, onChange?: (items: T[]) => void}} options
   */
  constructor({ settle = false, onChange, hints, commands, tools, ...options }) {
    const undo = () => this.#undo();
    super({
      ...options,
      // A stray Enter must not turn a person's answer back into the first hint.
      hints: (items) => [
        ...(items.length === 1 && Array.isArray(shown(items[0]))
          ? [{ label: shown(items[0]) ?? null, passive: !settle || Boolean(items[0].answer) }]
          : []),
        ...hints(items).map((hint) => (items[0].answer ? { ...hint, passive: true } : hint)),
      ],
      onPick: (items, label) =>
        this.save(items, (item) => (items.length > 1 ? beside(label, shown(item)) : label)),
      commands: { "Ctrl+z": undo, ...commands },
      tools: [button("Undo", undo, { key: "Ctrl+Z", repeats: true }), tools],
    });
    this.settle = settle;
    this.onChange = onChange;
    const { signal } = options;
    outbox.addEventListener("outranked", (event) => this.#showStored(event, true), { signal });
    outbox.addEventListener("refused", (event) => this.#showStored(event, false), { signal });
  }

  /**
   * Store `labelOf(item)` for each item, as one step. Undoing it also calls `onUndo`.
   * @param {T[]} items @param {(item: T) => Label} labelOf @param {() => void} [onUndo]
   */
  save(items, labelOf, onUndo) {
    // The server ignores a repeated answer, so undoing one would take back the first.
    const held = (/** @type {T} */ item) =>
      item.answer ? item.answer.label : this.settle ? undefined : givenLabel(item);
    const changed = items.filter((item) => !sameLabel(held(item), labelOf(item)));
    const before = changed.map((item) => item.answer);
    const labels = changed.map((item) => ({ id: item.id, label: labelOf(item) }));
    changed.forEach((item, at) => Object.assign(item, { answer: labels[at], repeated: false }));
    if (changed.length) outbox.label(labels, { settle: this.settle, seen: this.seen });
    else if (!onUndo) return;
    this.remember(() => {
      onUndo?.();
      for (const [at, item] of changed.entries()) {
        if (!item.deleted && !item.repeated) outbox.undo(item.id);
        item.answer = before[at];
      }
      this.redraw(changed);
      this.pointAt(changed[0]);
    });
    this.onChange?.(changed);
  }

  remember(/** @type {() => void} */ undoStep) {
    this.#undoSteps.push(undoStep);
  }

  forgetSteps() {
    this.#undoSteps = [];
  }

  /** Take away the tick of answers that do not stand. @param {Event} event @param {boolean} told */
  #showStored(event, told) {
    for (const { id, label, stored } of /** @type {CustomEvent} */ (event).detail) {
      const item = this.items.find((each) => each.id === id);
      if (!item) continue;
      Object.assign(
        item,
        { answer: undefined, repeated: !stored },
        told && { label, answered: true },
      );
      this.redraw([item]);
    }
  }

  #undo() {
    this.#undoSteps.pop()?.();
    this.onChange?.([]);
  }
}

export const answerChip = (/** @type {{label: Label}} */ { label }) =>
  h("span.chip.good", { title: labelName(label) }, `✓ ${labelName(label)}`);
