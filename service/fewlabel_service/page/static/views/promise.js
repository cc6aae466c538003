// The overview's verdict on whether accepted answers are right as often as the target asks.

import { plain, post } from "../api.js";
import { ask } from "../dialogs.js";
import { button, counted, figure, fill, h, number, percent, scrolling, table } from "../dom.js";
import { breakable } from "../item.js";
import { project } from "../project.js";

/** @typedef {NonNullable<Reply<"/status">["promise"]>} Promised */

const VERDICTS = {
  holds: "The promise holds",
  unproven: "The promise is unproven",
  broken: "The promise is broken",
};

/** It follows the served model, and is hidden with no classifier. @param {AbortSignal} signal */
export function promiseCard(signal) {
  const card = h("section.card.promise");
  let drawn = "";
  function draw() {
    const { promise } = project.status;
    if (drawn === JSON.stringify(promise)) return; // Leave its scrolling and focus alone.
    drawn = JSON.stringify(promise);
    card.dataset.verdict = promise?.verdict;
    fill(card, promise && [verdict(promise), shares(promise)]).hidden = !promise;
  }
  project.addEventListener("change", draw, { signal });
  draw();
  return card;
}

function verdict(/** @type {Promised} */ { target, verdict, summary, audited, skipped }) {
  const percentage = Number((100 * target).toFixed(4));
  const basis = `From ${counted(audited, "audit answer")}${skipped ? ` (${number(skipped)} skipped)` : ""}.`;
  const audit = h("a.button.primary", { href: "#/label?purpose=audit" }, "Label audit items");
  return h(
    "div",
    null,
    h("span.soft", null, `Target: at least ${percentage}% of accepted answers are right`),
    h("h2", null, VERDICTS[verdict]),
    h("p", null, plain(summary)),
    h(
      "p.soft.small",
      null,
      `${basis} Coverage is the share of a class's items that get a right, accepted answer.`,
    ),
    h(
      "div.row",
      null,
      verdict === "unproven" && audit,
      button("Change target", () => askTarget(percentage)),
    ),
  );
}

function shares(/** @type {Promised} */ { overall, by_class }) {
  /** @param {number | null} share @param {number[] | null} interval */
  const estimate = (share, interval) => [
    figure(share === null ? "–" : percent(share, 1)),
    h("td.figure.soft.small", null, interval?.map((end) => percent(end)).join(" to ")),
  ];
  const rows = [{ name: "All classes", ...overall }, ...by_class].map((each) => [
    h("td", null, breakable(each.name)),
    figure(number(each.accepted)),
    estimate(each.precision, each.precision_interval),
    estimate(each.coverage, each.coverage_interval),
  ]);
  const titles = ["Class", "Accepted", "Precision", "95% interval", "Coverage", "95% interval"];
  return scrolling(table(titles, rows));
}

const askTarget = (/** @type {number} */ value) =>
  ask({
    title: "Change the precision target",
    text: "With a higher target, the model accepts fewer answers. It is refitted in a moment.",
    field: { label: "Target, in percent", type: "number", value, min: 50, max: 99.99, step: "any" },
    action: "Change",
    async submit(typed) {
      await post("/tasks/set", { target_precision: Number((Number(typed) / 100).toFixed(6)) });
      await project.refresh();
    },
  });
