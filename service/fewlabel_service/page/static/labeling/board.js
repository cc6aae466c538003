// Many items at once, with a cursor, a selection and a class picker beside them.

import { button, counted, fill, h, isLoaded } from "../dom.js";
import { confirmDelete, similarLink } from "../item.js";
import { modality, playing } from "../modalities.js";
import { Picker } from "./picker.js";
import { project } from "../project.js";

/** @template {Tile} T */
export class Board {
  /** @type {T[]} */ items = [];
  #cursor = 0;
  /** @type {Set<T>} */ #selected = new Set();
  /** @type {Map<T, HTMLElement>} */ #tiles = new Map();
  #area = h("div.tiles", {
    "aria-label": "Items",
    "data-compact": modality().compact,
  });
  #title = h("h2");
  #pointed = false; // Whether the person put the cursor where it is.
  #several = h("button.quiet", { "aria-pressed": "false" }, "Select several");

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
        "Shift+Space": () => this.#toggle(this.items[this.#cursor]),
        Delete: () => this.#delete(),
        "Ctrl+a": () => this.#select(this.items),
        Escape: () => this.#select([]),
        ...playing(() => this.items[this.#cursor]),
        ...commands,
      },
    });
    this.#several.onclick = () => {
      this.#several.ariaPressed = String(this.#several.ariaPressed !== "true");
      this.#select([]);
      this.picker.focus();
    };
    const similar = () => this.items.length && (location.hash = similarLink(this.targets[0]));
    const keys = h(
      "p.keys",
      null,
      h("kbd", null, "←↑↓→"),
      " move ",
      h("kbd", null, "Shift+Space"),
      " select ",
      h("kbd", null, "Ctrl+A"),
      " all",
    );
    const more = h(
      "div.row",
      null,
      this.#several,
      button("Find similar", similar, { kind: "quiet" }),
      button("Delete", () => this.#delete(), { kind: "quiet" }),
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
    this.#pointed = false;
    this.#selected.clear();
    this.#area.role = items.length ? "grid" : "status";
    this.#area.ariaMultiSelectable = items.length ? "true" : null;
    this.#tiles = new Map(items.map((item) => [item, this.#tile(item)]));
    fill(this.#area, items.length ? [...this.#tiles.values()] : empty);
    this.redraw(items);
    this.#retarget(true);
  }

  redraw(/** @type {T[]} */ items) {
    for (const item of items)
      this.#tiles
        .get(item)
        ?.lastChild?.replaceWith(
          h("div.caption", { role: "gridcell" }, this.options.caption(item)),
        );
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

  /** Nobody can label a picture that has not loaded. @param {T} item */
  isSeen(item) {
    return isLoaded(this.#tiles.get(item));
  }

  get #columns() {
    return getComputedStyle(this.#area).gridTemplateColumns.split(" ").length;
  }

  #tile(/** @type {T} */ item) {
    const onclick = (/** @type {MouseEvent & {target: Element}} */ event) => {
      if (event.target.closest("button")) return;
      const adding = event.ctrlKey || event.metaKey;
      const clicked = this.items[this.#cursor];
      if (adding && this.#pointed && !this.#selected.size && clicked !== item)
        this.#selected.add(clicked);
      if (adding || this.#several.ariaPressed === "true") this.#toggle(item);
      else if (!event.shiftKey) this.#selected.clear();
      this.#moveTo(this.items.indexOf(item), event.shiftKey);
      this.#pointed = !adding;
      this.picker.focus();
    };
    return h(
      "div.tile",
      { role: "row", "data-id": item.id, onclick },
      h("div.body", { role: "gridcell", tabindex: 0 }, modality().content(item, "small")),
      h("div.caption"),
    );
  }

  #moveTo(/** @type {number} */ position, extend = false) {
    if (!this.items[position]) return;
    const [from, to] = [this.#cursor, position].sort((a, b) => a - b);
    if (extend) for (const item of this.items.slice(from, to + 1)) this.#selected.add(item);
    this.#cursor = position;
    this.#pointed = false;
    this.options.onPoint?.(this.items[position]);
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
    const targets = this.targets.filter((item) => this.isSeen(item));
    if (!targets.length) return;
    this.options.onPick(targets, label);
    this.redraw(targets);
    this.#selected.clear();
    this.#moveTo(
      Math.min(this.items.indexOf(targets[targets.length - 1]) + 1, this.items.length - 1),
    );
  }

  async #delete() {
    const doomed = this.targets;
    if (!doomed.length || !(await confirmDelete(doomed))) return;
    for (const item of doomed) item.deleted = true;
    this.remove(doomed);
  }
}
