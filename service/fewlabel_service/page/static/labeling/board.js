// Many items at once, with a cursor, a selection and a class picker beside them.

import { button, counted, fill, h } from "../dom.js";
import { confirmDelete, similarLink } from "../item.js";
import { modality } from "../modalities.js";
import { Picker } from "./picker.js";
import { project } from "../project.js";

/** @template {Tile} T */
export class Board {
  /** @type {T[]} */ items = [];
  #cursor = 0;
  /** @type {Set<T>} */ #selected = new Set();
  /** @type {Map<T, HTMLElement>} */ #tiles = new Map();
  #area = h("div.tiles", {
    role: "listbox",
    "aria-label": "Items",
    "aria-multiselectable": "true",
    "data-compact": modality().compact,
  });
  #title = h("h2");

  /** @param {BoardOptions<T> & {onPick: (items: T[], label: Label) => void}} options */
  constructor(options) {
    const { commands, tools, signal } = (this.options = options);
    /** @type {(distance: () => number) => Commands[string]} */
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
    /** @param {(item: T) => unknown} action */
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

  /** `empty` is shown when there are no items. @param {T[]} items @param {Child} [empty] */
  show(items, empty) {
    this.items = items;
    this.empty = empty;
    this.#cursor = 0;
    this.#selected.clear();
    this.#tiles = new Map(items.map((item) => [item, this.#tile(item)]));
    fill(this.#area, items.length ? [...this.#tiles.values()] : empty);
    this.redraw(items);
    this.#retarget(true);
  }

  redraw(/** @type {T[]} */ items) {
    for (const item of items)
      this.#tiles.get(item)?.lastChild?.replaceWith(h("footer", null, this.options.caption(item)));
  }

  remove(/** @type {T[]} */ items) {
    const next = this.items.slice(this.#cursor).find((item) => !items.includes(item));
    this.show(
      this.items.filter((item) => !items.includes(item)),
      this.empty,
    );
    this.pointAt(next);
    this.options.onRemove?.(items);
  }

  pointAt(/** @type {T | undefined} */ item) {
    if (item && this.#tiles.has(item)) this.#moveTo(this.items.indexOf(item));
  }

  get targets() {
    return this.#selected.size
      ? this.items.filter((item) => this.#selected.has(item))
      : this.items.slice(this.#cursor, this.#cursor + 1);
  }

  get #columns() {
    return getComputedStyle(this.#area).gridTemplateColumns.split(" ").length;
  }

  #tile(/** @type {T} */ item) {
    const onclick = (/** @type {MouseEvent & {target: Element}} */ event) => {
      if (event.target.closest("button")) return;
      if (event.ctrlKey || event.metaKey) this.#toggle(item);
      else if (!event.shiftKey) this.#selected.clear();
      this.#moveTo(this.items.indexOf(item), event.shiftKey);
      this.picker.focus();
    };
    return h(
      "article.tile",
      { role: "option", "data-id": item.id, onclick },
      modality().content(item, "small"),
      h("footer"),
    );
  }

  #moveTo(/** @type {number} */ position, extend = false) {
    if (!this.items[position]) return;
    const [from, to] = [this.#cursor, position].sort((a, b) => a - b);
    if (extend) for (const item of this.items.slice(from, to + 1)) this.#selected.add(item);
    this.#cursor = position;
    this.#retarget();
    this.#tiles.get(this.items[position])?.scrollIntoView({ block: "nearest" });
  }

  #toggle(/** @type {T | undefined} */ item) {
    if (item && !this.#selected.delete(item)) this.#selected.add(item);
    this.#retarget();
  }

  #select(/** @type {T[]} */ items) {
    this.#selected = new Set(items);
    this.#retarget();
  }

  #retarget(sudden = false) {
    for (const [item, tile] of this.#tiles) {
      tile.classList.toggle("cursor", item === this.items[this.#cursor]);
      tile.setAttribute("aria-selected", String(this.#selected.has(item)));
    }
    const targets = this.targets;
    const asked = project.takesTags ? "Tags" : "Class";
    fill(
      this.#title,
      this.#selected.size
        ? `${asked} of ${counted(targets.length, "selected item")}`
        : `${asked} of the outlined item`,
    );
    this.picker.offer(targets.length ? this.options.hints(targets) : null, { sudden });
  }

  #answer(/** @type {Label} */ label) {
    const targets = this.targets;
    this.options.onPick(targets, label);
    this.redraw(targets);
    this.#selected.clear();
    this.#moveTo(
      Math.min(this.items.indexOf(targets[targets.length - 1]) + 1, this.items.length - 1),
    );
  }

  async #delete(/** @type {T} */ item) {
    item.deleted = await confirmDelete(item);
    if (item.deleted) this.remove([item]);
  }
}
