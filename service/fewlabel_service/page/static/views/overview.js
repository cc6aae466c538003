// How the project is doing. Each part appears as soon as its figures arrive.

import { get, here, ofTask } from "../api.js";
import { learningCurve } from "../charts/curve.js";
import { classColours, poolMap } from "../charts/map.js";
import {
  button,
  card,
  counted,
  failure,
  figure,
  fill,
  h,
  heading,
  meter,
  notice,
  number,
  percent,
  scrolling,
  table,
  waiting,
} from "../dom.js";
import { breakable } from "../item.js";
import { project } from "../project.js";
import { nextStepCard } from "./next_step.js";
import { noClassifier } from "./predict.js";
import { promiseCard } from "./promise.js";

const OUTLOOK = {
  paying: "More labels are still paying.",
  not_paying: "More labels have stopped paying.",
  unclear: "It takes more audit labels to tell whether more labels pay.",
};
const DRIFT = { not_enough_data: "Too early", steady: "Steady", drifting: "Drifting" };

/** @typedef {{[P in "/classes" | "/overview" | "/map" | "/drift"]?: Reply<P>}} Found */

/** @type {View} */
export function overviewView(root, _params, signal) {
  const figures = h("div.figures");
  const [curve, classes, map, drift] = [h("div"), scrolling(), h("div"), h("div")];

  async function load() {
    /** @type {Found} */ const found = {};
    const drawFigures = () => fill(figures, tiles(found));
    /**
     * @template {keyof Found} P
     * @param {Element} element @param {P} path @param {string} text
     * @param {(reply: Reply<P>) => Child} draw
     */
    const part = async (element, path, text, draw) => {
      fill(element, waiting(text));
      try {
        const reply = await get(path);
        Object.assign(found, { [path]: reply });
        fill(element, draw(reply));
      } catch (error) {
        fill(element, failure(error));
      }
      drawFigures();
    };
    const drawClasses = () => classTable(found["/classes"]?.classes ?? [], found["/overview"]);
    drawFigures();
    await Promise.all([
      part(classes, "/classes", "Counting…", drawClasses),
      part(curve, "/overview", "Refitting on fewer labels…", curvePanel),
      part(map, "/map", "Laying out the pool…", ({ points }) => poolMap(points, signal)),
      part(drift, "/drift", "Checking…", driftPanel),
    ]);
    if (found["/classes"]) fill(classes, drawClasses());
  }

  const report = h(
    "a.button.plain",
    { href: here(ofTask("/report")), target: "_blank" },
    "Full report",
  );
  fill(
    root,
    heading(
      "Overview",
      "Accuracy is measured on audit labels only.",
      button("Refresh", load),
      report,
    ),
    nextStepCard(signal),
    promiseCard(signal),
    figures,
    encoderLine(),
    h(
      "div.panels",
      null,
      h("div", null, card("Learning curve", curve), card("Map of the pool", map)),
      h("div", null, card("Drift", drift), card("Classes", classes)),
    ),
  );
  load();
}

function encoderLine() {
  const choice = project.status.encoder;
  if (!choice || choice.candidates.length < 2) return null;
  return h("p.soft.encoder", null, `The classifier reads ${choice.backbone}. ${choice.reason}`);
}

function tiles(/** @type {Found} */ { "/overview": report, "/drift": drift }) {
  const { labeled, training_labels, validation_labels, test_labels } = project.status;
  /** @param {string} title @param {Child} value @param {Child} text */
  const tile = (title, value, text) =>
    h(
      "section.card",
      null,
      h("span.soft", null, title),
      h("b", null, value ?? "…"),
      h("span.soft.small", null, text),
    );
  const scores = report?.validation;
  const span =
    scores &&
    `${(scores.micro_f1_interval ?? scores.accuracy_interval).map((end) => percent(end)).join(" to ")}, on ${counted(scores.count, "validation label")}`;
  return [
    tile(
      project.takesTags ? "Validation micro-F1" : "Validation accuracy",
      report && (scores ? percent(scores.micro_f1 ?? scores.accuracy, 1) : "Unmeasured"),
      report && (span ?? "It takes audit labels"),
    ),
    tile(
      "Labels from people",
      number(labeled),
      `${number(training_labels)} training and ${number(validation_labels + test_labels)} audit`,
    ),
    tile(
      "Pool the model is sure of",
      report && percent(report.accepted / Math.max(1, report.unlabeled)),
      report &&
        `${number(report.accepted)} of ${number(report.unlabeled)}; about ${number(Math.round(report.expected_wrong_pseudo_labels))} wrong`,
    ),
    tile(
      "Live traffic",
      drift && DRIFT[drift.state],
      drift && `Over the latest ${counted(drift.window, "prediction")}`,
    ),
  ];
}

function curvePanel(/** @type {Reply<"/overview">} */ report) {
  if (!report.learning) return noClassifier();
  if (!report.learning_curve.length) {
    const audit = h("a.button.primary", { href: "#/label?purpose=audit" }, "Label audit items");
    const text =
      "The model chooses the hard items, so their labels cannot measure it. Label a random sample: 200 audit items pin accuracy to within about 10 points.";
    return notice("Accuracy is unmeasured", text, audit);
  }
  return [
    learningCurve(report.learning_curve),
    h(
      "p.soft.small",
      null,
      `${OUTLOOK[report.more_labels]} Heads refitted on the earliest labels, with 95% intervals; model ${report.model_version}.`,
    ),
  ];
}

/** @param {Schema["ClassSummary"][]} classes @param {Reply<"/overview">} [report] */
function classTable(classes, report) {
  const colour = classColours();
  const predicted = new Map(
    report?.classes.map((each) => [
      each.name,
      percent(each.predicted / Math.max(1, report.unlabeled), 1),
    ]),
  );
  const none = { name: null, labeled: project.status.none_of_these };
  classes.sort((a, b) => b.labeled - a.labeled);
  const answers = none.labeled || predicted.has(null) ? [...classes, none] : classes;
  if (!answers.length) return notice("No classes yet", "They appear as you label.");
  const most = Math.max(1, ...answers.map((each) => each.labeled));
  const rows = answers.map(({ name, labeled }) => [
    h("td", null, h("span.swatch", { style: { background: colour(name) } }), breakable(name)),
    h("td.bar", null, meter(labeled / most)),
    figure(number(labeled)),
    h("td.figure.soft", null, predicted.get(name) ?? "–"),
  ]);
  const ofPool = h("span", { title: "As the model predicts it" }, "Of pool");
  return table(["Class", "", "Labels", ofPool], rows);
}

/** @param {Reply<"/drift">} drift */
function driftPanel({ state, window: seen, estimated_accuracy: accuracy, tests }) {
  if (state === "not_enough_data") {
    return notice(
      "Not enough traffic yet",
      `Drift compares what applications send with the pool. It has seen ${counted(seen, "prediction")} so far.`,
    );
  }
  const rows = tests.map(({ name, value, limit, fired }) => [
    h("td", null, name.replaceAll("_", " ")),
    [value, limit].map((each) => figure(each?.toFixed(3) ?? "–")),
    figure(fired ? h("span.chip.bad", null, "Fired") : h("span.chip.good", null, "Quiet")),
  ]);
  const advice =
    state === "drifting"
      ? "Recent inputs differ from the pool. Add some of them to the project and label them."
      : "Recent inputs look like the pool.";
  return [
    h("p", null, advice),
    table(["Test", "Value", "Limit", ""], rows),
    accuracy != null &&
      h(
        "p.soft.small",
        null,
        `Accuracy on this traffic, estimated without labels: ${percent(accuracy)}.`,
      ),
  ];
}
