// Accuracy against labels spent, on a logarithmic axis.

import { number, percent, svg } from "../dom.js";

const [WIDTH, HEIGHT] = [640, 280];
const [LEFT, RIGHT, TOP, BOTTOM] = [46, WIDTH - 24, 18, HEIGHT - 44];

/** @typedef {Schema["Step"]} Step */

/** @param {Step[]} steps By rising labels. */
export function learningCurve(steps) {
  const position = (/** @type {Step} */ step) => Math.log2(step.labels + 1);
  const [first, last] = [position(steps[0]), position(steps[steps.length - 1])];
  const x = (/** @type {Step} */ step) =>
    LEFT +
    20 +
    (RIGHT - LEFT - 20) * (last > first ? (position(step) - first) / (last - first) : 0.5);
  const floor =
    Math.min(8, Math.floor(10 * Math.min(...steps.map((step) => step.interval[0])))) / 10;
  /** @param {number} share */
  const y = (share) => BOTTOM - ((BOTTOM - TOP) * (share - floor)) / (1 - floor);
  /** @param {(step: Step) => number} share */
  const line = (share) => steps.map((step) => `${x(step)},${y(share(step))}`);
  const ticks = Array.from({ length: Math.round(10 * (1 - floor)) + 1 }, (_, at) => 1 - at / 10);
  const summary = steps
    .map((step) => `${percent(step.accuracy)} with ${step.labels} labels`)
    .join(", ");
  return svg(
    "svg",
    {
      class: "curve",
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      role: "img",
      "aria-label": `Learning curve: ${summary}`,
    },
    ticks.map((share) => [
      svg("line", { x1: LEFT, x2: RIGHT, y1: y(share), y2: y(share) }),
      svg("text", { x: LEFT - 8, y: y(share) + 4, "text-anchor": "end" }, percent(Math.abs(share))),
    ]),
    svg("polygon", {
      points: [
        ...line((step) => step.interval[0]),
        ...line((step) => step.interval[1]).reverse(),
      ].join(" "),
    }),
    svg("polyline", { points: line((step) => step.accuracy).join(" ") }),
    steps.map((step) => [
      svg("circle", { cx: x(step), cy: y(step.accuracy), r: 4 }),
      svg(
        "text",
        { class: "value", x: x(step), y: y(step.accuracy) - 9, "text-anchor": "middle" },
        percent(step.accuracy),
      ),
      svg("text", { x: x(step), y: BOTTOM + 18, "text-anchor": "middle" }, number(step.labels)),
    ]),
    svg(
      "text",
      { x: (LEFT + RIGHT) / 2, y: HEIGHT - 6, "text-anchor": "middle" },
      "Training labels",
    ),
  );
}
