// From a dropped file to a job that reads it: the upload, a preview, and the choice of columns.

import { plain } from "../api.js";
import { button, choiceOf, fill, h, number, scrolling, table } from "../dom.js";
import { noteList, problem, progressIn, run } from "./jobs.js";
import { dropZone, upload } from "./uploading.js";

/**
 * @typedef {{columns: string[], rows: string[][], kind: string | null, total: number | null,
 *   items: {where: string, input: string, label: string}[], notes: string[], problem: string | null}} Preview
 * @typedef {Schema["Reading"]} Reading
 */

/** @type {[string, string][]} */
const SEPARATORS = [
  ["", "Find out"],
  ["none", "One label"],
  ["|", "Tags, with | between"],
  [",", "Tags, with , between"],
  [";", "Tags, with ; between"],
];
/** @type {[string, string][]} */
const ENCODINGS = [
  ["", "Find out"],
  ["utf-8", "Unicode"],
  ["cp1252", "Western"],
  ["cp1250", "Central European"],
  ["cp1251", "Cyrillic"],
  ["cp1254", "Turkish"],
  ["gb18030", "Chinese"],
  ["cp932", "Japanese"],
  ["cp949", "Korean"],
];

/**
 * @param {"add" | "predict"} kind
 * @param {(job: Job) => Child} showDone
 * @param {() => Sent<"/jobs">["format"]} [format]
 */
export function intake(kind, showDone, format) {
  const element = h("div.stack");
  const adding = kind === "add";
  const start = (/** @type {Child} */ outcome) =>
    fill(
      element,
      outcome,
      dropZone("a table, a folder of pictures, sounds or texts, or a zip file", receive),
    );

  async function receive(/** @type {Named[]} */ files) {
    const tell = progressIn(element);
    tell("Uploading", 0);
    try {
      await look(await upload(files, (share) => tell("Uploading", share)), {}, true);
    } catch (error) {
      start(problem(error));
    }
  }

  /** @param {string} id @param {Reading} reading @returns {Promise<void>} */
  async function look(id, reading, first = false) {
    const found = /** @type {Preview} */ (
      (
        await run(element, {
          kind: "preview",
          upload: id,
          reading: adding ? reading : { ...reading, label_separator: "none" },
        })
      ).result
    );
    if (first && found.problem && found.columns.length)
      return look(id, { text_column: [wordiest(found)] });
    const change = (/** @type {Reading} */ more) =>
      look(id, { ...reading, ...more }).catch((error) => start(problem(error)));
    const go = button(
      adding ? `Add ${found.total ? `${number(found.total)} ` : "the "}items` : "Classify them",
      () => finish(id, reading),
      { kind: "primary" },
    );
    go.disabled = Boolean(found.problem);
    fill(
      element,
      found.columns.length > 0 && [
        h("h3", null, "Your file"),
        scrolling(table(found.columns, found.rows.map(cells), false)),
      ],
      h("div.row.fields", null, choices(found, reading, change)),
      found.problem
        ? problem(new Error(plain(found.problem) || "It cannot be read this way."))
        : [
            h("h3", null, "How it will be read"),
            scrolling(asRead(found)),
            adding && noteList(found.notes),
          ],
      h(
        "div.row",
        null,
        go,
        button("Choose another", () => start(null)),
      ),
    );
  }

  /** @param {Preview} found @param {Reading} reading @param {(more: Reading) => void} change */
  function choices({ columns, kind: held, problem: failed }, reading, change) {
    if (!columns.length && !failed) return null;
    const named = (/** @type {string} */ blank) =>
      /** @type {[string, string][]} */ ([["", blank], ...columns.map((name) => [name, name])]);
    const [text = "", second = ""] = reading.text_column ?? [];
    const texts = (/** @type {string[]} */ ...names) =>
      change({ text_column: [...new Set(names.filter(Boolean))] });
    return [
      columns.length > 0 && [
        (!held || held === "text") &&
          choiceOf("Text column", named("Find out"), text, (name) => texts(name, second)),
        text && choiceOf("More text from", named("Nothing"), second, (name) => texts(text, name)),
        choiceOf(
          "Id column",
          [...named("Find out"), ["none", "No ids"]],
          reading.id_column ?? "",
          (name) => change({ id_column: name }),
        ),
      ],
      adding &&
        columns.length > 0 && [
          choiceOf("Label column", named("Find out"), reading.label_column?.[0] ?? "", (name) =>
            change({ label_column: [name] }),
          ),
          choiceOf("A label cell holds", SEPARATORS, reading.label_separator ?? "", (value) =>
            change({ label_separator: value }),
          ),
          choiceOf(
            "The labels are",
            [
              ["", "People's"],
              ["replace", "Corrections to an earlier file"],
              ["machine", "A machine's"],
            ],
            reading.machine ? "machine" : reading.replace ? "replace" : "",
            (value) =>
              change({
                replace: value === "replace",
                machine: value === "machine" ? "file" : null,
              }),
          ),
        ],
      choiceOf("Alphabet", ENCODINGS, reading.encoding ?? "", (value) =>
        change({ encoding: value }),
      ),
    ];
  }

  /** @param {Preview} found */
  const asRead = ({ items }) =>
    table(
      ["Where", "Item", adding && "Label"].filter(Boolean),
      items.map(({ where, input, label }) =>
        cells(adding ? [where, input, label] : [where, input]),
      ),
      false,
    );

  /** @param {string} id @param {Reading} reading */
  async function finish(id, reading) {
    try {
      start(showDone(await run(element, { kind, upload: id, reading, format: format?.() })));
    } catch (error) {
      start(problem(error));
    }
  }

  start(null);
  return element;
}

const cells = (/** @type {string[]} */ row) =>
  row.map((cell) => h("td.cell", { dir: "auto" }, cell));

/** The column with the most words, as a first guess. @param {Preview} found */
function wordiest({ columns, rows }) {
  const sizes = columns.map((_, at) =>
    rows.reduce((sum, row) => sum + row[at].replace(/\P{L}/gu, "").length, 0),
  );
  return columns[sizes.indexOf(Math.max(...sizes))];
}
