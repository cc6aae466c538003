// Many items at once, with a cursor, a selection and a class picker beside them.

import { button, counted, fill, h } from "./dom.js";
import { confirmDelete, content, similarLink, smallImage } from "./item.js";
import { Picker } from "./picker.js";
import { project } from "./project.js";

export class Board {
  items = [];
  #cursor = 0;
  #selected = new Set();
  #tiles = new Map();
  #area = h("div.tiles", {
    role: "listbox",
    "aria-label": "Items",
    "aria-multiselectable": "true",
  });
  #title = h("h2");

  /**
   * `caption(item)` draws what goes under an item, `hints(items)` gives the picker's hints and
   * `onPick(items, label)` takes its answer, for the selection or else the item at the cursor.
   */
  constructor({ caption, hints, onPick, commands, tools, signal }) {
    Object.assign(this, { caption, hints, onPick });
    const step = (distance) => (shift) => this.#moveTo(this.#cursor + distance(), shift);
    this.picker = new Picker({
      signal,
      onPick: (label) => this.#answer(label),
      commands: {
        ArrowLeft: step(() => -1),
        ArrowRight: step(() => 1),
        ArrowUp: step(() => -this.#columns),
        ArrowDown: step(() => this.#columns),
        " ": () => this.#toggle(this.items[this.#cursor]),
        "Ctrl+a": () => this.#select(this.items),
        Escape: () => this.#select([]),
        ...commands,
      },
    });
    const forCursor = (action) => () => this.items.length && action(this.items[this.#cursor]);
    const keys = h(
      "p.keys",
      null,
      h("kbd", null, "←↑↓→"),
      " move ",
      h("kbd", null, "Space"),
      " select ",
      h("kbd", null, "Ctrl+A"),
      " all",
    );
    const more = h(
      "div.row",
      null,
      button(
        "Find similar",
        forCursor((item) => (location.hash = similarLink(item))),
        { kind: "quiet" },
      ),
      button(
        "Delete",
        forCursor((item) => this.#delete(item)),
        { kind: "quiet" },
      ),
    );
    this.#area.dataset.kind = project.status.kind;
    this.element = h(
      "div.workbench.board",
      null,
      this.#area,
      h(
        "aside.card",
        null,
        this.#title,
        this.picker.element,
        h("div.row.even", null, tools),
        keys,
        more,
      ),
    );
  }

  /** `empty` is shown when there are no items. */
  show(items, empty) {
    Object.assign(this, { items, empty });
    this.#cursor = 0;
    this.#selected.clear();
    this.#tiles = new Map(items.map((item) => [item, this.#tile(item)]));
    fill(this.#area, items.length ? [...this.#tiles.values()] : empty);
    this.redraw(items);
    this.#retarget(true);
  }

  redraw(items) {
    for (const item of items)
      if (this.#tiles.has(item)) fill(this.#tiles.get(item).lastChild, this.caption(item));
  }

  /** Take items off the board, and say so with a "removed" event. */
  remove(items) {
    const next = this.items.slice(this.#cursor).find((item) => !items.includes(item));
    this.show(
      this.items.filter((item) => !items.includes(item)),
      this.empty,
    );
    this.pointAt(next);
    this.element.dispatchEvent(new CustomEvent("removed", { detail: items }));
  }

  pointAt(item) {
    if (this.#tiles.has(item)) this.#moveTo(this.items.indexOf(item));
  }

  get targets() {
    return this.#selected.size
      ? this.items.filter((item) => this.#selected.has(item))
      : this.items.slice(this.#cursor, this.#cursor + 1);
  }

  get #columns() {
    return getComputedStyle(this.#area).gridTemplateColumns.split(" ").length;
  }

  #tile(item) {
    const onclick = (event) => {
      if (event.target.closest("button")) return;
      if (event.ctrlKey || event.metaKey) this.#toggle(item);
      else if (!event.shiftKey) this.#selected.clear();
      this.#moveTo(this.items.indexOf(item), event.shiftKey);
      this.picker.focus();
    };
    return h(
      "article.tile",
      { role: "option", "data-id": item.id, onclick },
      content(item, smallImage),
      h("footer"),
    );
  }

  #moveTo(position, extend = false) {
    if (!this.items[position]) return;
    const [from, to] = [this.#cursor, position].sort((a, b) => a - b);
    if (extend) for (const item of this.items.slice(from, to + 1)) this.#selected.add(item);
    this.#cursor = position;
    this.#retarget();
    this.#tiles.get(this.items[position]).scrollIntoView({ block: "nearest" });
  }

  #toggle(item) {
    if (item && !this.#selected.delete(item)) this.#selected.add(item);
    this.#retarget();
  }

  #select(items) {
    this.#selected = new Set(items);
    this.#retarget();
  }

  #retarget(sudden = false) {
    for (const [item, tile] of this.#tiles) {
      tile.classList.toggle("cursor", item === this.items[this.#cursor]);
      tile.setAttribute("aria-selected", String(this.#selected.has(item)));
    }
    const targets = this.targets;
    fill(
      this.#title,
      this.#selected.size
        ? `Class of ${counted(targets.length, "selected item")}`
        : "Class of the outlined item",
    );
    this.picker.offer(targets.length ? this.hints(targets) : null, { sudden });
  }

  #answer(label) {
    const targets = this.targets;
    this.onPick(targets, label);
    this.redraw(targets);
    this.#selected.clear();
    this.#moveTo(Math.min(this.items.indexOf(targets.at(-1)) + 1, this.items.length - 1));
  }

  async #delete(item) {
    item.deleted = await confirmDelete(item);
    if (item.deleted) this.remove([item]);
  }
}
