// The pool as points coloured by class. Pointing at one shows it; clicking finds its like.

import { fill, h, notice, number } from "../dom.js";
import { givenLabel, labelName, similarLink } from "../item.js";
import { modality } from "../modalities.js";
import { project } from "../project.js";

/** @typedef {Schema["MapPoint"]} Point */

const MARGIN = 16;
const REACH = 14; // Pixels from the pointer within which a point is picked.
const MOST_CAPTIONS = 16;
const GOLDEN_ANGLE = 137.508;

const isLabeled = (/** @type {Point} */ point) => givenLabel(point) !== undefined;

/** A person's answer, or else the model's, or undefined. @param {Point} point */
const labelOf = (point) =>
  isLabeled(point)
    ? givenLabel(point)
    : point.predicted_none
      ? null
      : (point.predicted ?? undefined);

/** A function from a class's name to its colour. "None of these" is grey. */
export function classColours() {
  const order = new Map(project.classes.map((name, at) => [name, at]));
  return (/** @type {Label | undefined} */ name) => {
    const at = order.get([name].flat()[0] ?? "");
    return at === undefined
      ? "#8a93a6"
      : `hsl(${(222 + at * GOLDEN_ANGLE) % 360} 68% ${[52, 42, 60][at % 3]}%)`;
  };
}

/** @param {Point[]} points @param {AbortSignal} signal */
export function poolMap(points, signal) {
  if (!points.length) return notice("Nothing to map yet", "Items appear once they are embedded.");
  const canvas = h("canvas", { role: "img", "aria-label": `A map of ${points.length} items` });
  const tip = h("div.tip", { hidden: true });
  /** @type {Point | null} */ let pointed = null;

  function point(/** @type {MouseEvent} */ { offsetX, offsetY }) {
    const distance = (/** @type {Point} */ each) =>
      Math.hypot(place(canvas, each)[0] - offsetX, place(canvas, each)[1] - offsetY);
    const nearest = points.reduce((best, each) => (distance(each) < distance(best) ? each : best));
    const found = distance(nearest) <= REACH ? nearest : null;
    tip.hidden = !found;
    canvas.classList.toggle("pointing", Boolean(found));
    if (found && found !== pointed) {
      const label = labelOf(found);
      const verdict =
        label === undefined
          ? "Unlabeled"
          : `${isLabeled(found) ? "Labeled" : "Predicted"} ${labelName(label)}`;
      fill(tip, modality().content(found, "small"), h("b.small", null, verdict));
      const [left, top] = place(canvas, found);
      const translate = `${found.x > 0.5 ? "calc(-100% - 12px)" : "12px"} ${found.y > 0.5 ? "-100%" : "0"}`;
      Object.assign(tip.style, { left: `${left}px`, top: `${top}px`, translate });
    }
    return (pointed = found);
  }

  canvas.addEventListener("pointermove", point);
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));
  canvas.addEventListener("click", (event) => {
    const found = point(event);
    if (found) location.hash = similarLink(found);
  });
  const observer = new ResizeObserver(() => paint(canvas, points));
  observer.observe(canvas);
  signal.addEventListener("abort", () => observer.disconnect());
  const legend = `${number(points.length)} items, alike ones together. Solid points are labeled, pale ones predicted, and grey ones have no class. Click one to search.`;
  return [h("div.map", null, canvas, tip), h("p.soft.small", null, legend)];
}

/** @type {(canvas: Element, point: {x: number, y: number}) => [number, number]} */
const place = (canvas, { x, y }) => [
  MARGIN + x * (canvas.clientWidth - 2 * MARGIN),
  MARGIN + y * (canvas.clientHeight - 2 * MARGIN),
];

/** @param {HTMLCanvasElement} canvas @param {Point[]} points */
function paint(canvas, points) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  if (!pen) return;
  const colour = classColours();
  pen.scale(devicePixelRatio, devicePixelRatio);
  for (const labeled of [false, true]) {
    pen.globalAlpha = labeled ? 1 : 0.35;
    for (const each of points.filter((point) => isLabeled(point) === labeled)) {
      pen.fillStyle = colour(labelOf(each));
      pen.beginPath();
      pen.arc(...place(canvas, each), points.length < 500 ? 4 : 2.8, 0, 2 * Math.PI);
      pen.fill();
    }
  }
  caption(pen, points);
}

/** Name the largest classes at their medians, where there is room. */
function caption(/** @type {CanvasRenderingContext2D} */ pen, /** @type {Point[]} */ points) {
  const { canvas } = pen;
  const style = getComputedStyle(canvas);
  Object.assign(pen, {
    font: `600 11px ${style.fontFamily}`,
    fillStyle: style.color,
    strokeStyle: style.backgroundColor,
    lineWidth: 3,
    lineJoin: "round",
  });
  /** @param {number[]} values */
  const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];
  const groups = [...Map.groupBy(points, (point) => [labelOf(point)].flat()[0])];
  /** @type {{left: number, right: number, y: number}[]} */ const taken = [];
  for (const [name, members] of groups.sort((a, b) => b[1].length - a[1].length)) {
    if (!name) continue;
    const [x, y] = place(canvas, {
      x: median(members.map((each) => each.x)),
      y: median(members.map((each) => each.y)),
    });
    const { width } = pen.measureText(name);
    const left = Math.max(2, Math.min(x - width / 2, canvas.clientWidth - width - 2));
    if (
      taken.some(
        (box) => Math.abs(box.y - y) < 26 && left < box.right + 16 && box.left < left + width + 16,
      )
    )
      continue;
    pen.strokeText(name, left, y);
    pen.fillText(name, left, y);
    if (taken.push({ left, right: left + width, y }) === MOST_CAPTIONS) return;
  }
}
