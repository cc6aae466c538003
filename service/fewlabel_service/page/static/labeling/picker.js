// Choosing a class from the keyboard: number keys, type-ahead, and a new class inline.
//
// A key acts on what is on the screen when it is pressed. Nothing is buffered, a held key counts
// once, and a key keeps its meaning for as long as its item is shown.
//
// With tags, choosing a row ticks or unticks it, and the last row saves what is ticked.

import { counted, fill, h, meter, percent, press } from "../dom.js";
import { breakable } from "../item.js";
import { matches, noneRow, shortlist } from "./choices.js";
import { outbox } from "./outbox.js";
import { classKey, project } from "../project.js";

const READING_MS = 300; // A key pressed sooner than this after a wait was meant for something else.

export class Picker {
  /** @type {Hint[] | null} */ #hints = null; // Null while there is nothing to label.
  /** @type {Choice[]} */ #shortlist = [];
  /** @type {Choice[]} */ #rows = [];
  /** @type {Set<string>} */ #ticks = new Set();
  #touched = false;
  #active = -1;
  #deafUntil = 0;
  #input = h("input", {
    role: "combobox",
    placeholder: `Type to find or add a ${project.takesTags ? "tag" : "class"}`,
    "aria-label": "Class",
    "aria-controls": "choices",
    "aria-expanded": "true",
    autocomplete: "off",
    spellcheck: "false",
    maxlength: 200,
    oninput: () => this.#filter(),
  });
  #list = h("div.choices", {
    id: "choices",
    role: "listbox",
    "aria-label": "Classes",
    tabindex: 0,
  });
  #help = h("p.soft.small");

  /**
   * `commands` maps keys such as "Ctrl+z" to actions, which apply while nothing is typed.
   * @param {{onPick: (label: Label) => void, commands: Commands, signal: AbortSignal}} options
   */
  constructor({ onPick, commands, signal }) {
    this.onPick = onPick;
    this.commands = commands;
    this.element = h("div.picker", null, this.#input, this.#help, this.#list);
    document.addEventListener("keydown", (event) => this.#onKey(event), { signal });
  }

  /**
   * Offer the classes for a new target, or none with null. Enter takes the first hint unless it is
   * passive. `sudden` says that the target came by itself, not in answer to a key.
   * @param {Hint[] | null} hints
   */
  offer(hints, { sudden = false } = {}) {
    this.#hints = hints;
    const first = hints?.[0]?.label;
    this.#ticks = new Set(Array.isArray(first) ? first : []);
    this.#touched = false;
    const named = (hints ?? []).flatMap((hint) =>
      Array.isArray(hint.label) || hint.label === null ? [] : hint,
    );
    for (const label of (hints ?? []).flatMap((hint) =>
      Array.isArray(hint.label) ? hint.label : [],
    ))
      if (!named.some((hint) => hint.label === label)) named.push({ label });
    this.#shortlist = hints ? [...shortlist(named), noneRow(hints)] : [];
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
      this.#rows = names.map((label) => ({ label }));
      if (
        !project.status.classes_locked &&
        !names.some((name) => classKey(name) === classKey(typed))
      )
        this.#rows.push({ label: typed, isNew: true });
      this.#active = names.length ? 0 : -1; // A typing slip must not become a class.
    } else {
      this.#rows = this.#shortlist;
      const first = this.#hints?.[0];
      const ready = this.#touched || (Array.isArray(first?.label) && !first.passive);
      this.#active = this.#rows.findIndex((row) =>
        project.takesTags
          ? ready && row.label === null
          : row.label === first?.label && !row.passive,
      );
    }
    this.#list.scrollTop = 0;
    this.#draw();
  }

  #draw() {
    const rows = this.#rows.map((row, at) => this.#row(row, at));
    const help = !project.classes.length
      ? "There are no classes yet. Type a name to add the first."
      : !rows.length && "No class has that name, and the list is locked.";
    fill(this.#list, rows).hidden = !rows.length;
    fill(this.#help, this.#hints && help);
    this.#input.setAttribute("aria-expanded", String(rows.length > 0));
    this.#input.setAttribute(
      "aria-activedescendant",
      this.#active < 0 ? "" : `choice-${this.#active}`,
    );
    // The last row sticks to the bottom. Scrolling to its place would hide the suggestions.
    if (this.#rows[this.#active]?.label !== null)
      rows[this.#active]?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Choice} choice @param {number} at */
  #row({ label, key, confidence, note, isNew }, at) {
    const active = at === this.#active;
    const isTag = project.takesTags && typeof label === "string" && !isNew;
    const saves = project.takesTags && label === null;
    const saving = this.#ticks.size
      ? `Save ${counted(this.#ticks.size, "tag")}`
      : "Save with no tag";
    return h(
      isNew ? "div.choice.new" : label === null ? "div.choice.none" : "div.choice",
      {
        id: `choice-${at}`,
        role: "option",
        "aria-selected": String(active),
        "aria-checked": isTag && String(this.#ticks.has(label)),
        ...press(() => this.#pick(label, isNew, true)),
      },
      key && !(saves && this.#ticks.size) && h("kbd", null, key),
      isTag && h("span.tick"),
      h(
        "span.name",
        null,
        isNew
          ? `Add ${project.takesTags ? "tag" : "class"} “${label}”`
          : saves
            ? saving
            : breakable(label),
      ),
      active ? h("kbd.enter", null, "Enter") : isNew && h("kbd", null, "Shift+Enter"),
      note && h("span.soft.small", null, note),
      confidence != null && h("span.confidence", null, meter(confidence), percent(confidence)),
    );
  }

  /** A click is aimed at what is on the screen, so it counts at once. @param {Label} label */
  async #pick(label, isNew = false, clicked = false) {
    if (clicked ? !this.#hints : !this.listening) return;
    if (project.takesTags && typeof label === "string") return this.#toggle(label);
    const answer = project.takesTags ? [...this.#ticks] : label;
    const fresh = project.takesTags
      ? [...this.#ticks].filter((name) => !project.classes.includes(name))
      : isNew
        ? [String(label)]
        : [];
    for (const name of fresh) project.expectedClasses.add(name);
    this.onPick(answer);
    if (!fresh.length) return;
    await outbox.emptied();
    await project.refresh();
    for (const name of fresh) project.expectedClasses.delete(name);
  }

  #toggle(/** @type {string} */ label) {
    if (!this.#ticks.delete(label)) this.#ticks.add(label);
    if (!this.#shortlist.some((row) => row.label === label))
      this.#shortlist.splice(-1, 0, { label });
    this.#touched = true;
    const top = this.#input.value ? 0 : this.#list.scrollTop;
    this.#clear();
    this.#list.scrollTop = top;
  }

  #onKey(/** @type {KeyboardEvent} */ event) {
    const [key, target] = [event.key, /** @type {Element} */ (event.target)];
    const elsewhere = target !== this.#input && target.closest("input, textarea, select");
    const activates = (key === "Enter" || key === " ") && target.closest("button, a, summary");
    if (
      elsewhere ||
      activates ||
      event.isComposing ||
      event.altKey ||
      document.querySelector("dialog[open]")
    )
      return;
    const control = event.ctrlKey || event.metaKey;
    const name = control ? `Ctrl+${key}` : key === " " && event.shiftKey ? "Shift+Space" : key;
    const action = this.#actionFor(name, event.shiftKey);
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
    if (row?.label === null && this.#ticks.size) return null; // Its key means "no tag".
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
