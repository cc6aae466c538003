// Starting, following and cancelling the training.

import { button, fill, h } from "../dom.js";
import { project } from "../project.js";
import { noteList, problem, run } from "./jobs.js";

export function trainingPanel() {
  const [state, notes] = [h("div.stack"), h("div")];

  function idle(/** @type {Child} */ outcome) {
    const again = Boolean(project.status.model_version);
    const text = again
      ? "Labels need no training. Train again once you have added many items of a new kind."
      : "This needs no labels, and takes some minutes. You can start labeling before it ends.";
    fill(
      state,
      outcome,
      h("p.soft", null, text),
      h(
        "div",
        null,
        button(again ? "Train again" : "Start training", () => follow({ kind: "train" }), {
          kind: again ? "plain" : "primary",
        }),
      ),
    );
  }

  async function follow(/** @type {Sent<"/jobs"> | string} */ job) {
    let outcome;
    try {
      await run(state, job, ({ id, notes: said }) => {
        project.training = id;
        fill(notes, noteList(said.filter((note) => note.startsWith("Downloading"))));
      });
      outcome = h("p", { role: "status" }, "Training is done.");
    } catch (error) {
      outcome = problem(error);
    }
    project.training = null;
    await project.refresh();
    fill(notes);
    idle(outcome);
  }

  if (!project.canTrain)
    fill(
      state,
      h(
        "p",
        null,
        "This copy of fewlabel cannot train. Whoever installed it can add that, by running this in its folder and starting it again:",
      ),
      h("code", null, 'pip install ".[train]"'),
    );
  else if (project.training) follow(project.training);
  else idle(null);
  return h("div", null, state, notes);
}
