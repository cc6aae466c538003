// Choosing a class from the keyboard: number keys, type-ahead, and a new class inline.
//
// A key acts on what is on the screen when it is pressed. Nothing is buffered, a held key counts
// once, and a key keeps its meaning for as long as its item is shown.

import { fill, h, meter, percent, press } from "../dom.js";
import { breakable } from "../item.js";
import { outbox } from "./outbox.js";
import { classKey, project } from "../project.js";

const DIGITS = [..."1234567890"];
const NONE_KEY = "-";
const MOST_SHOWN = 50;
const READING_MS = 300; // A key pressed sooner than this after a wait was meant for something else.

export class Picker {
  /** @type {Hint[] | null} */ #hints = null; // Null while there is nothing to label.
  /** @type {Choice[]} */ #shortlist = [];
  /** @type {Choice[]} */ #rows = [];
  #active = -1;
  #deafUntil = 0;
  #input = h("input", {
    role: "combobox",
    placeholder: "Type to find or add a class",
    "aria-label": "Class",
    "aria-controls": "choices",
    "aria-expanded": "true",
    autocomplete: "off",
    spellcheck: "false",
    maxlength: 200,
    oninput: () => this.#filter(),
  });
  #list = h("div.choices", { id: "choices", role: "listbox", "aria-label": "Classes" });

  /**
   * `commands` maps keys such as "Ctrl+z" to actions, which apply while nothing is typed.
   * @param {{onPick: (label: Label) => void, commands: Commands, signal: AbortSignal}} options
   */
  constructor({ onPick, commands, signal }) {
    this.onPick = onPick;
    this.commands = commands;
    this.element = h("div.picker", null, this.#input, this.#list);
    document.addEventListener("keydown", (event) => this.#onKey(event), { signal });
  }

  /**
   * Offer the classes for a new target, or none with null. Enter takes the first hint unless it is
   * passive. `sudden` says that the target came by itself, not in answer to a key.
   * @param {Hint[] | null} hints
   */
  offer(hints, { sudden = false } = {}) {
    this.#hints = hints;
    this.#shortlist = hints
      ? [...shortlist(hints.filter((hint) => hint.label !== null)), noneRow(hints)]
      : [];
    this.#deafUntil = sudden ? performance.now() + READING_MS : 0;
    this.#input.value = "";
    this.#filter();
    this.element.toggleAttribute("data-deaf", sudden || !hints);
    if (sudden && hints) this.#listenAt(this.#deafUntil);
  }

  focus() {
    const active = document.activeElement;
    if (!matchMedia("(pointer: coarse)").matches) this.#input.focus({ preventScroll: true });
    else if (active instanceof HTMLElement) active.blur(); // No pop-up keyboard.
  }

  get listening() {
    return this.#hints !== null && performance.now() >= this.#deafUntil;
  }

  #listenAt(/** @type {number} */ moment) {
    setTimeout(
      () => moment === this.#deafUntil && this.element.removeAttribute("data-deaf"),
      READING_MS + 5,
    );
  }

  #filter() {
    const typed = this.#input.value.trim().replace(/\s+/g, " ");
    if (typed) {
      const names = matches(typed, this.#hints ?? []);
      this.#rows = names.slice(0, MOST_SHOWN).map((label) => ({ label }));
      if (!names.some((name) => classKey(name) === classKey(typed)))
        this.#rows.push({ label: typed, isNew: true });
      this.#active = names.length ? 0 : -1; // A typing slip must not become a class.
    } else {
      this.#rows = this.#shortlist;
      this.#active = this.#rows.findIndex(
        (row) => row.label === this.#hints?.[0]?.label && !row.passive,
      );
    }
    this.#list.scrollTop = 0;
    this.#draw();
  }

  #draw() {
    const rows = this.#rows.map((row, at) => this.#row(row, at));
    const listed = this.#rows.filter((row) => row.label !== null).length;
    const unlisted = this.#input.value.trim() ? 0 : project.classes.length - listed;
    const help = !project.classes.length
      ? "There are no classes yet. Type a name to add the first."
      : unlisted > 0 && `Type to reach ${unlisted} more.`;
    fill(this.#list, rows, this.#hints && help && h("p.soft.small", null, help));
    this.#input.setAttribute(
      "aria-activedescendant",
      this.#active < 0 ? "" : `choice-${this.#active}`,
    );
    rows[this.#active]?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Choice} choice @param {number} at */
  #row({ label, key, confidence, note, isNew }, at) {
    const active = at === this.#active;
    return h(
      isNew ? "div.choice.new" : label === null ? "div.choice.none" : "div.choice",
      {
        id: `choice-${at}`,
        role: "option",
        "aria-selected": String(active),
        ...press(() => this.#pick(label, isNew)),
      },
      key && h("kbd", null, key),
      h("span.name", null, isNew ? `Add class “${label}”` : breakable(label)),
      active ? h("kbd.enter", null, "Enter") : isNew && h("kbd", null, "Shift+Enter"),
      note && h("span.soft.small", null, note),
      confidence != null && h("span.confidence", null, meter(confidence), percent(confidence)),
    );
  }

  async #pick(/** @type {Label} */ label, isNew = false) {
    if (!this.listening) return;
    if (!isNew || label === null) return this.onPick(label);
    project.expectedClasses.add(label);
    this.onPick(label);
    await outbox.emptied();
    await project.refresh();
    project.expectedClasses.delete(label);
  }

  #onKey(/** @type {KeyboardEvent} */ event) {
    const [key, target] = [event.key, /** @type {Element} */ (event.target)];
    const elsewhere = target !== this.#input && target.closest("input, textarea, select");
    const activates = (key === "Enter" || key === " ") && target.closest("button, a");
    if (
      elsewhere ||
      activates ||
      event.isComposing ||
      event.altKey ||
      document.querySelector("dialog[open]")
    )
      return;
    const control = event.ctrlKey || event.metaKey;
    const action = this.#actionFor(control ? `Ctrl+${key}` : key, event.shiftKey);
    if (action) {
      event.preventDefault();
      if (!event.repeat || key === "ArrowUp" || key === "ArrowDown") action();
    } else if (key.length === 1 && !control) {
      this.#input.focus({ preventScroll: true });
    }
  }

  /** @param {string} key @param {boolean} shift */
  #actionFor(key, shift) {
    const typing = this.#input.value !== "";
    if (!typing && this.commands[key]) return () => this.commands[key](shift);
    if (key === "Enter") return () => this.#enter(shift);
    if (key === "ArrowDown" || key === "ArrowUp")
      return () => this.#move(key === "ArrowDown" ? 1 : -1);
    if (key === "Escape") return () => this.#clear();
    if (typing) return null;
    const row = this.#shortlist.find((each) => each.key === key);
    return row && (() => this.#pick(row.label));
  }

  #enter(/** @type {boolean} */ shift) {
    const fresh = this.#rows.findIndex((row) => row.isNew);
    const row = this.#rows[shift && fresh >= 0 ? fresh : this.#active];
    if (row) this.#pick(row.label, row.isNew);
  }

  #move(/** @type {number} */ step) {
    this.#active = Math.max(0, Math.min(this.#rows.length - 1, this.#active + step));
    this.#draw();
  }

  #clear() {
    this.#input.value = "";
    this.#filter();
  }
}

const initials = () => new Set(project.classes.map((name) => name[0]));

/** @param {Hint[]} hints */
const noneRow = (hints) => ({
  ...(hints.find((hint) => hint.label === null) ?? { label: null }),
  key: initials().has(NONE_KEY) ? undefined : NONE_KEY,
});

/**
 * Up to ten classes keep their keys from item to item. With more, the keys go to the hints.
 * A digit that begins a class's name is left for typing that name.
 */
function shortlist(/** @type {Hint[]} */ hints) {
  const names = project.classes;
  const few = names.length <= DIGITS.length;
  if (!few && !hints.length)
    return [...names]
      .sort((a, b) => a.localeCompare(b))
      .slice(0, MOST_SHOWN)
      .map((label) => ({ label }));
  const taken = initials();
  const free = DIGITS.filter((digit) => !taken.has(digit));
  const isOwnKey = (/** @type {string} */ label) =>
    DIGITS.includes(label) && names.every((name) => name === label || name[0] !== label);
  const rows = few
    ? names.map((label) => hints.find((hint) => hint.label === label) ?? { label })
    : hints;
  return rows.map((row) => ({
    ...row,
    key: row.label && isOwnKey(row.label) ? row.label : free.shift(),
  }));
}

const words = (/** @type {string} */ text) =>
  text
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .split(/[\s_/.-]+/)
    .filter(Boolean);

/** The classes that hold every typed word: the exact name, then by how early they match, then hints. */
function matches(/** @type {string} */ typed, /** @type {Hint[]} */ hints) {
  const wanted = words(typed);
  const rank = (/** @type {string} */ name) => {
    if (classKey(name) === classKey(typed)) return 0;
    const held = words(name);
    if (!wanted.length) return name.includes(typed) ? 3 : Infinity;
    if (held.join(" ").startsWith(wanted.join(" "))) return 1;
    if (wanted.every((word) => held.some((each) => each.startsWith(word)))) return 2;
    return wanted.every((word) => held.join("").includes(word)) ? 3 : Infinity;
  };
  /** @param {string} name */
  const hinted = (name) => hints.findIndex((hint) => hint.label === name) + 1 || hints.length + 1;
  return project.classes
    .map((name) => ({ name, rank: rank(name) }))
    .filter((each) => each.rank < Infinity)
    .sort(
      (a, b) => a.rank - b.rank || hinted(a.name) - hinted(b.name) || a.name.localeCompare(b.name),
    )
    .map((each) => each.name);
}
