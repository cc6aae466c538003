// Which classes a picker lists, in which order and under which keys.

import { classKey, project } from "../project.js";

const DIGITS = [..."1234567890"];
export const NONE_KEY = "-";

const initials = () => new Set(project.classes.map((name) => name[0]));

/** @param {Hint[]} hints */
export const noneRow = (hints) => ({
  ...(hints.find((hint) => hint.label === null) ?? { label: null }),
  key: initials().has(NONE_KEY) ? undefined : NONE_KEY,
});

/**
 * Up to ten classes keep their keys from item to item. With more, the keys go to the hints, and
 * the other classes follow in the order of their names.
 * A digit that begins a class's name is left for typing that name.
 */
export function shortlist(/** @type {Hint[]} */ hints) {
  const names = project.classes;
  const few = names.length <= DIGITS.length;
  const taken = initials();
  const free = DIGITS.filter((digit) => !taken.has(digit));
  const isOwnKey = (/** @type {string} */ label) =>
    DIGITS.includes(label) && names.every((name) => name === label || name[0] !== label);
  const rows = few
    ? names.map((label) => hints.find((hint) => hint.label === label) ?? { label })
    : hints;
  const keyed = rows.map((row) => ({
    ...row,
    key: typeof row.label === "string" && isOwnKey(row.label) ? row.label : free.shift(),
  }));
  const others = names.filter((name) => !rows.some((row) => row.label === name));
  return [...keyed, ...others.sort((a, b) => a.localeCompare(b)).map((label) => ({ label }))];
}

const words = (/** @type {string} */ text) =>
  text
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .split(/[\s_/.-]+/)
    .filter(Boolean);

/** The classes that hold every typed word: the exact name, then by how early they match, then hints. */
export function matches(/** @type {string} */ typed, /** @type {Hint[]} */ hints) {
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
