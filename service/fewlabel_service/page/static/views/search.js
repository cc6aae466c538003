// Hunting for items by meaning or by example, and labeling them where they are found.

import { AnswerBoard, answerChip } from "../labeling/answers.js";
import { post } from "../api.js";
import { ask } from "../dialogs.js";
import { button, failure, fill, h, heading, notice, waiting } from "../dom.js";
import { givenLabel, labelName, metadata } from "../item.js";
import { lineForm, modality } from "../modalities.js";
import { outbox } from "../labeling/outbox.js";
import { project } from "../project.js";

const SHOWN = 48;
const ANY = "",
  UNLABELED = " "; // No class has these names.

const memory = () => `fewlabel.search.${project.id}.${project.status.task}`;
/** The address that this tab's search was left at. */
export const lastSearch = () => sessionStorage.getItem(memory());
/** A picture or a sound is too long for an address. @type {Input | undefined} */
let lastFile;

/** @param {URLSearchParams} params @returns {Sent<"/search"> | null} */
function queryIn(params) {
  const [like, words] = [params.get("like"), params.get("q")];
  if (like) return { ids: [like] };
  if (words) return modality().isWords ? { inputs: [words] } : { texts: [words] };
  return params.has("file") && lastFile ? { inputs: [lastFile] } : null;
}

/** The address holds all of it: the query, the filters, the page and the outlined item. @type {View} */
export function searchView(root, params, signal) {
  let latest = {};
  const [filters, pages] = [h("div.row.filters"), h("div.row.pages")];
  const columns = () => params.getAll("column").map((rule) => JSON.parse(rule));
  /** With many classes, those used here get the number keys. @type {Set<string>} */
  const used = new Set();
  const board = new AnswerBoard({
    signal,
    caption,
    hints: () => [...used].map((label) => ({ label, passive: true })),
    onChange: ([hit]) => [hit?.answer?.label ?? []].flat().forEach((label) => used.add(label)),
    onPoint: ({ id }) => keep({ at: id }),
  });

  /** An empty value takes its name out of the address. @param {Record<string, string>} changes */
  function keep(changes) {
    for (const [name, value] of Object.entries(changes))
      value ? params.set(name, value) : params.delete(name);
    if (signal.aborted) return;
    history.replaceState(null, "", `#/search?${params}`);
    sessionStorage.setItem(memory(), location.hash);
  }

  function change(/** @type {Record<string, string>} */ changes = {}) {
    keep({ at: "", page: "", ...changes });
    run();
  }

  const byText = (/** @type {Input} */ words) => change({ q: String(words), like: "", file: "" });
  const labelFilter = h(
    "select",
    { "aria-label": "Label filter" },
    h("option", { value: ANY }, "Any label"),
    h("option", { value: UNLABELED }, "Unlabeled only"),
    h(
      "optgroup",
      { label: "Labeled as" },
      project.classes.sort().map((value) => h("option", { value }, value)),
    ),
  );
  labelFilter.value = params.get("label") ?? ANY;
  labelFilter.onchange = () => change({ label: labelFilter.value });
  const predictedFilter = h(
    "select",
    { "aria-label": "Prediction filter", hidden: !project.status.promise },
    h("option", { value: ANY }, "Any prediction"),
    project.classes.sort().map((value) => h("option", { value }, value)),
  );
  predictedFilter.value = params.get("predicted") ?? ANY;
  predictedFilter.onchange = () => change({ predicted: predictedFilter.value });
  const asked = { action: "Search", value: params.get("q") };
  const form = modality().form({
    ...asked,
    placeholder: "Describe what you are looking for",
    onInput(input) {
      if (modality().isWords) return byText(input);
      lastFile = input;
      change({ q: "", like: "", file: "1" });
    },
  });
  const byWords =
    project.searchesWords &&
    !modality().isWords &&
    lineForm(
      { ...asked, placeholder: "Or describe what you are looking for", onInput: byText },
      (line) => line,
    );

  function caption(/** @type {Tile & Schema["Hit"]} */ hit) {
    const given = givenLabel(hit);
    const label = hit.answer
      ? answerChip(hit.answer)
      : given !== undefined && h("span.chip.train", null, labelName(given));
    return [
      label,
      metadata(hit, filterBy),
      h("span.soft.small.score", { title: "Cosine similarity" }, hit.score?.toFixed(2)),
    ];
  }

  function filterBy(/** @type {string} */ name, /** @type {unknown} */ value) {
    const others = columns().filter(([other]) => other !== name);
    params.delete("column");
    for (const rule of value === undefined ? others : [...others, [name, value]])
      params.append("column", JSON.stringify(rule));
    change();
  }

  function askFilter() {
    ask({
      title: "Filter by a column",
      text: "Keep the items whose column has exactly this value. Clicking a value under a result does the same.",
      field: { label: "Column = value", placeholder: "channel = web", pattern: "[^=]+=.+" },
      action: "Filter",
      submit(rule) {
        const [name, value] = rule.split(/\s*=\s*(.*)/);
        filterBy(name, value);
      },
    });
  }

  function drawFilters(/** @type {Sent<"/search"> | null} */ query) {
    const [input] = query?.inputs ?? [];
    const chips = columns().map(([name, value]) =>
      button(`${name} = ${value} ×`, () => filterBy(name, undefined), { kind: "chip" }),
    );
    fill(
      filters,
      query?.ids && h("span.chip.train", null, `Like ${query.ids[0]}`),
      input && modality().example?.(input),
      chips,
    );
  }

  async function run() {
    const [query, page] = [queryIn(params), Math.max(0, Number(params.get("page")) || 0)];
    drawFilters(query);
    board.forgetSteps();
    fill(pages);
    latest = {};
    if (!query && !["label", "predicted", "column"].some((name) => params.has(name)))
      return board.show([], introduction());
    board.show([], waiting("Searching…"));
    /** @type {Sent<"/search">} */
    const request = (latest = {
      ...query,
      k: SHOWN,
      offset: page * SHOWN,
      label: labelFilter.value.trim() || null,
      answered: labelFilter.value === UNLABELED ? false : null,
      predicted: predictedFilter.value || null,
      metadata: Object.fromEntries(columns()),
    });
    try {
      await outbox.emptied();
      const { results, total } = await post("/search", request);
      if (request !== latest) return;
      const turn = (/** @type {number} */ to) => () => change({ page: String(to || "") });
      board.show(results[0], notice("Nothing found", "No item passes these filters."));
      fill(
        pages,
        page > 0 && button("Previous page", turn(page - 1)),
        (page + 1) * SHOWN < total && button("Next page", turn(page + 1)),
      );
      board.pointAt(board.items.find((hit) => hit.id === params.get("at")));
      if (board.items.length && !signal.aborted) board.picker.focus();
    } catch (error) {
      if (request === latest) board.show([], failure(error));
    }
  }

  fill(
    root,
    heading("Search", "Find examples of a rare class, and label them on the spot."),
    h(
      "div.row.toolbar",
      null,
      form,
      byWords,
      labelFilter,
      predictedFilter,
      button("Column filter…", askFilter),
    ),
    filters,
    board.element,
    pages,
  );
  keep({});
  run();
  if (!queryIn(params)) form.querySelector("input")?.focus();
}

function introduction() {
  return notice(
    "What are you looking for?",
    `${modality().howToSearch}, or use “Find similar” on any item, or click a point on the map.`,
  );
}
