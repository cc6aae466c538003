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
const FETCHED_TO_FILTER = 1000;
const ANY = "",
  UNLABELED = " "; // No class has these names.

/** @type {View} */
export function searchView(root, params, signal) {
  const like = params.get("like");
  /** @type {Sent<"/search"> | null} */ let query = like ? { ids: [like] } : null;
  let latest = {};
  const columns = new Map();
  const filters = h("div.row.filters");
  /** With many classes, those used here get the number keys. @type {Set<string>} */
  const used = new Set();
  const board = new AnswerBoard({
    signal,
    caption,
    hints: () => [...used].map((label) => ({ label, passive: true })),
    onChange: ([hit]) => [hit?.answer?.label ?? []].flat().forEach((label) => used.add(label)),
  });
  const labelFilter = h(
    "select",
    { "aria-label": "Label filter", onchange: run },
    h("option", { value: ANY }, "Any label"),
    h("option", { value: UNLABELED }, "Unlabeled only"),
    h(
      "optgroup",
      { label: "Labeled as" },
      project.classes.sort().map((value) => h("option", { value }, value)),
    ),
  );
  const form = modality().form({
    action: "Search",
    placeholder: "Describe what you are looking for",
    onInput(input) {
      query = { inputs: [input] };
      run();
    },
  });
  const byWords =
    project.searchesWords &&
    !modality().isWords &&
    lineForm(
      {
        action: "Search",
        placeholder: "Or describe what you are looking for",
        onInput(words) {
          query = { texts: [String(words)] };
          run();
        },
      },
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
      h("span.soft.small.score", { title: "Cosine similarity" }, hit.score.toFixed(2)),
    ];
  }

  function filterBy(/** @type {string} */ name, /** @type {unknown} */ value) {
    columns.set(name, value);
    run();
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

  function drawFilters() {
    const [input] = query?.inputs ?? [];
    const chips = [...columns].map(([name, value]) =>
      button(`${name} = ${value} ×`, () => columns.delete(name) && run(), { kind: "chip" }),
    );
    fill(
      filters,
      query?.ids && h("span.chip.train", null, `Like ${query.ids[0]}`),
      input && modality().example?.(input),
      chips,
    );
  }

  async function run() {
    drawFilters();
    board.forgetSteps();
    if (!query) return board.show([], introduction());
    board.show([], waiting("Searching…"));
    const unlabeled = labelFilter.value === UNLABELED;
    /** @type {Sent<"/search">} */
    const request = {
      ...query,
      k: unlabeled ? FETCHED_TO_FILTER : SHOWN,
      label: labelFilter.value.trim() || null,
      metadata: Object.fromEntries(columns),
    };
    latest = request;
    try {
      await outbox.emptied();
      const { results } = await post("/search", request);
      if (request !== latest) return;
      const hits = results[0]
        .filter((hit) => !unlabeled || givenLabel(hit) === undefined)
        .slice(0, SHOWN);
      board.show(hits, notice("Nothing found", "No item passes these filters."));
      if (hits.length && !signal.aborted) board.picker.focus();
    } catch (error) {
      if (request === latest) board.show([], failure(error));
    }
  }

  fill(
    root,
    heading("Search", "Find examples of a rare class, and label them on the spot."),
    h("div.row.toolbar", null, form, byWords, labelFilter, button("Column filter…", askFilter)),
    filters,
    board.element,
  );
  run();
  if (!query) form.querySelector("input")?.focus();
}

function introduction() {
  return notice(
    "What are you looking for?",
    `${modality().howToSearch}, or use “Find similar” on any item, or click a point on the map.`,
  );
}
