// An item as the views show it, and what can be done with any item.

import { post } from "./api.js";
import { ask } from "./dialogs.js";
import { h, press } from "./dom.js";

export const labelName = (/** @type {Label} */ label) =>
  Array.isArray(label) ? label.join(", ") || "No tag" : (label ?? "None of these");

/** @param {Label | undefined} a @param {Label | undefined} b */
export const sameLabel = (a, b) =>
  Array.isArray(a) && Array.isArray(b)
    ? a.length === b.length && a.every((tag) => b.includes(tag))
    : a === b;

/** What a person said, as the server holds it, or undefined. @param {Tile} item */
export const givenLabel = (item) => item.label ?? (item.answered ? null : undefined);

/**
 * The classes with "none of these" among them, the likeliest first. A class wins a tie.
 * @param {Guess[]} classes @param {number | null} [none]
 */
export const ranked = (classes, none) =>
  classes
    .concat(none ? { label: null, confidence: none } : [])
    .sort((a, b) => b.confidence - a.confidence);

/** A name such as `card_not_working`, free to wrap after underscores. @param {Label} label */
export const breakable = (label) =>
  labelName(label)
    .split(/(?<=_)/)
    .map((part) => [part, h("wbr")]);

export const columnsOf = (/** @type {Item} */ item) =>
  Object.entries(item.metadata).filter(([, value]) => value != null && value !== "");

/**
 * The user's other columns. With `onPick`, each is a button.
 * @param {Item} item @param {(name: string, value: any) => void} [onPick]
 */
export function metadata(item, onPick) {
  return columnsOf(item).map(([name, value]) => {
    const parts = [h("span.soft", null, name), ` ${value}`];
    if (!onPick) return h("span.chip", { title: String(value) }, parts);
    return h(
      "button.chip",
      { title: "Show only items with this value", ...press(() => onPick(name, value)) },
      parts,
    );
  });
}

/** @param {Item} item */
export const similarLink = (item) => `#/search?${new URLSearchParams({ like: item.id })}`;

/** Resolves to whether the items were deleted. @param {Item[]} items */
export function confirmDelete(items) {
  const names = items
    .slice(0, 5)
    .map(({ id, text }) => (text ? `“${text.slice(0, 60)}” (${id})` : id));
  const more = items.length > 5 ? ` and ${items.length - 5} more` : "";
  const [title, action] =
    items.length > 1
      ? [`these ${items.length} items`, "Delete items"]
      : ["this item", "Delete item"];
  return ask({
    title: `Delete ${title}?`,
    text: `This erases ${names.join(", ")}${more}, with all labels, for everyone. It cannot be undone.`,
    action,
    danger: true,
    submit: () => post("/items/delete", { ids: items.map(({ id }) => id) }),
  });
}
