// Trying the served model on one input. All that a server with only a bundle can show.

import { post } from "../api.js";
import { failure, fill, h, heading, meter, notice, percent, waiting } from "../dom.js";
import { labelName, ranked } from "../item.js";
import { modality } from "../modalities.js";
import { answerRow } from "./label.js";
import { project } from "../project.js";

/** @type {View} */
export function predictView(root) {
  const known = `The model knows ${project.status.classes.length} ${project.takesTags ? "tags" : "classes"}.`;
  const result = h(
    "section.card",
    null,
    project.id && !project.status.promise
      ? noClassifier()
      : notice("The prediction will appear here", known),
  );

  async function onInput(/** @type {Input} */ input) {
    fill(result, waiting("Predicting…"));
    try {
      const { predictions, model_version: version } = await post("/predict", {
        inputs: [input],
        top_k: 8,
        reasons: true,
      });
      fill(result, modality().example?.(input), verdict(predictions[0], version));
    } catch (error) {
      fill(result, error.status === 409 ? noClassifier() : failure(error));
    }
  }

  const text = project.id
    ? "See what an application would get, and why."
    : "This server has a model but no project, so it only predicts.";
  const form = modality().form({
    action: "Predict",
    placeholder: "Write or paste a text",
    onInput,
  });
  root.classList.add("narrow");
  fill(root, heading("Try the model", text), h("div.row.toolbar", null, form), result);
  form.querySelector("input")?.focus();
}

/** @param {Schema["Prediction" | "TagPrediction" | "Explained" | "ExplainedTags"]} prediction @param {string} version */
function verdict(prediction, version) {
  const { confidence, probabilities, accepted, unfamiliar, truncated } = prediction;
  const none = "none" in prediction ? prediction.none : 0;
  const answer = "labels" in prediction ? prediction.labels : prediction.label;
  const classes = Object.entries(probabilities).map(([name, p]) => ({
    label: name,
    confidence: p,
  }));
  return [
    h(
      "div.row",
      null,
      h("h1", null, labelName(none > confidence ? null : answer)),
      accepted ? h("span.chip.good", null, "Accepted") : h("span.chip.audit", null, "Not accepted"),
      unfamiliar && h("span.chip.bad", null, "Unlike anything in the pool"),
      truncated && h("span.chip", null, "Only the start was read"),
      h("span.chip", null, `Model ${version}`),
    ),
    h(
      "table",
      null,
      ranked(classes, none).map((each) =>
        h(
          "tr",
          null,
          h("td", null, labelName(each.label)),
          h("td.bar", null, meter(each.confidence)),
          h("td.figure", null, percent(each.confidence, 1)),
        ),
      ),
    ),
    "reasons" in prediction && why(prediction.reasons),
  ];
}

/** @param {Schema["Reasons"]} reasons */
function why({ words = [], nearest = [] }) {
  const telling = words.filter((each) => each.weight > 0);
  return h(
    "div.stack",
    null,
    telling.length > 0 &&
      h(
        "div.row",
        null,
        h("h2", null, "Telling words"),
        telling.map(({ word }) => h("span.chip.train", null, word)),
      ),
    nearest.length > 0 &&
      h(
        "div",
        null,
        h("h2", null, "The nearest labeled items"),
        nearest.map((item) => answerRow({ item, outcome: labelName(item.label) })),
      ),
  );
}

export const noClassifier = () =>
  notice(
    "There is no classifier yet",
    "First name two classes, or label an item of each. One class and “None of these” will do.",
    h("a.button.plain", { href: "#/classes" }, "Name the classes"),
    h("a.button.primary", { href: "#/label" }, "Start labeling"),
  );
