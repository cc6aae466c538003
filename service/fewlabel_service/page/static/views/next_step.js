// The one thing most worth doing now.

import { counted, fill, h } from "../dom.js";
import { project } from "../project.js";

const LABELS_PER_CLASS = 8,
  FEWEST_LABELS = 40;

/** What to do, the button's text, and where it leads. @returns {[string, string, string]} */
function advice() {
  const { classes, promise, disputed, training_labels: labels, labeled, items } = project.status;
  const wanted = Math.max(FEWEST_LABELS, LABELS_PER_CLASS * classes.length);
  if (!classes.length)
    return [
      "Say which classes there are, or look at the topics in your items.",
      "Name the classes",
      "classes",
    ];
  if (disputed)
    return [`People disagree on ${counted(disputed, "item")}.`, "Settle them", "review"];
  if (labeled < items && (!promise || labels < wanted))
    return [
      `The first labels teach the most. Give about ${Math.max(2, wanted - labels)} more.`,
      "Start labeling",
      "label",
    ];
  if (labeled < items && promise?.verdict === "unproven")
    return [
      "Label some random items, so that the model can be measured.",
      "Measure the model",
      "label?purpose=audit",
    ];
  if (labeled < items && promise?.verdict === "broken")
    return ["Too many accepted answers are wrong. More labels will help.", "Label more", "label"];
  return [
    "The model is ready. Take your labeled table, or classify a new file.",
    "Go to the files",
    "files",
  ];
}

/** @param {AbortSignal} signal */
export function nextStepCard(signal) {
  const card = h("section.card.next");
  let drawn = "";
  function draw() {
    const [text, action, view] = advice();
    if (drawn === text) return;
    drawn = text;
    fill(
      card,
      h("div", null, h("h2", null, "What should I do next?"), h("p", null, text)),
      h("a.button.primary", { href: `#/${view}` }, action),
    );
  }
  project.addEventListener("change", draw, { signal });
  draw();
  return card;
}
