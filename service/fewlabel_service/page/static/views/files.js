// Bringing items in, and taking results away. A project with no model yet shows the first part.

import { get, post } from "../api.js";
import { ask } from "../dialogs.js";
import {
  button,
  card,
  choiceOf,
  counted,
  figure,
  fill,
  h,
  heading,
  number,
  scrolling,
  table,
} from "../dom.js";
import { intake } from "../files/intake.js";
import { downloadLink, noteList, problem, run } from "../files/jobs.js";
import { trainingPanel } from "../files/training.js";
import { outbox } from "../labeling/outbox.js";
import { project } from "../project.js";

/** @type {[string, string][]} */
const FORMATS = [
  ["xlsx", "Excel"],
  ["csv", "CSV"],
  ["jsonl", "JSON Lines"],
  ["parquet", "Parquet"],
];

/** @type {View} */
export function welcomeView(root, _params, signal) {
  const training = card("2. Let fewlabel study them", trainingPanel());
  const next = card(
    "3. Name your classes, and label a few items",
    h(
      "div",
      null,
      button("Continue", () => open("classes"), { kind: "primary" }),
    ),
  );
  const draw = () => {
    training.hidden = !project.status.items;
    next.hidden = !project.status.model_version;
  };
  project.addEventListener("change", draw, { signal });
  draw();
  const text = "Bring your texts, pictures or sounds, label a few, and take away a classifier.";
  root.classList.add("middling");
  fill(
    root,
    heading("Welcome to fewlabel", text),
    h("div.stack", null, additions("1. Add your items"), training, next),
  );
}

/** The page starts afresh, since it now has a model to ask. @param {string} view */
function open(view) {
  history.replaceState(null, "", `#/${view}`);
  location.reload();
}

/** @type {View} */
export function filesView(root) {
  /** @type {Sent<"/jobs">["format"]} */ let format = "xlsx";
  const made = h("div");

  /** @param {"export" | "bundle"} kind */
  async function fetchFile(kind) {
    try {
      await outbox.emptied();
      await post("/refit", {}, { seconds: 60 }).catch(() => {});
      fill(made, saved(await run(made, { kind, format })));
    } catch (error) {
      fill(made, problem(error));
    }
  }

  const downloads = card(
    "Take your results",
    h(
      "p.soft",
      null,
      "The table has your own columns, with each label and who or what gave it. The model is for a programmer to serve.",
    ),
    h(
      "div.row.fields",
      null,
      choiceOf(
        "Tables as",
        FORMATS,
        format,
        (value) => (format = /** @type {typeof format} */ (value)),
      ),
      button("Download the labeled table", () => fetchFile("export"), { kind: "primary" }),
      button("Download the model", () => fetchFile("bundle")),
    ),
    made,
  );
  const predictions = card(
    "Classify a new file",
    h(
      "p.soft",
      null,
      "You get the file back with a prediction for each item. It is not added to the project.",
    ),
    intake(
      "predict",
      (job) => [saved(job), noteList(job.notes)],
      () => format,
    ),
  );
  root.classList.add("middling");
  fill(
    root,
    heading("Files", "Bring items in, and take results away."),
    h(
      "div.stack",
      null,
      downloads,
      predictions,
      additions("Add more items"),
      card("Training", trainingPanel()),
    ),
  );
}

/** Starts the download, and leaves a link to repeat it. @param {Job} job */
function saved(job) {
  const link = downloadLink(job, `Save ${job.download} again`);
  link.click();
  return h("div", null, link);
}

/** @param {string} title */
function additions(title) {
  const earlier = h("div");

  /** @param {Schema["Import"]} each */
  function takeBack({ id, name, items, labels }) {
    let force = false;
    ask({
      title: `Take back ${name}`,
      text: `This erases the ${counted(items, "item")} that it added, and undoes its ${counted(labels, "label")}.`,
      action: "Take back",
      danger: true,
      async submit() {
        await post("/imports/undo", { id, force }).catch((error) => {
          force = error.status === 409;
          throw force
            ? new Error(`${error.message.split(". ")[0]}. Press again to go ahead.`)
            : error;
        });
        await list();
      },
    });
  }

  async function list() {
    const { imports } = await get("/imports");
    const rows = imports.map((each) => [
      h("td", null, each.name),
      figure(number(each.items)),
      figure(number(each.labels)),
      figure(button("Take back", () => takeBack(each), { kind: "quiet" })),
    ]);
    fill(
      earlier,
      rows.length > 0 && scrolling(table(["Added so far", "Items", "Labels", ""], rows)),
    );
    await project.refresh();
  }

  function report(/** @type {Job} */ job) {
    const { added, duplicates, rejected, labeled, details } =
      /** @type {Record<string, number>} */ (job.result);
    list().catch((error) => fill(earlier, problem(error)));
    return [
      h(
        "p",
        { role: "status" },
        h("b", null, `${counted(added, "item")} added`),
        `, with ${counted(labeled, "label")}. Already there: ${number(duplicates)}. Rejected: ${number(rejected)}.`,
      ),
      noteList(job.notes),
      Boolean(details) && h("div", null, downloadLink(job, "Save the list of problems")),
    ];
  }

  list().catch((error) => fill(earlier, problem(error)));
  return card(title, intake("add", report), earlier);
}
