// The class list: add, describe, rename, merge, delete and lock.

import { get, post } from "../api.js";
import { ask } from "../dialogs.js";
import {
  button,
  counted,
  failure,
  figure,
  fill,
  h,
  heading,
  meter,
  notice,
  number,
  table,
  waiting,
} from "../dom.js";
import { labelName } from "../item.js";
import { outbox } from "../labeling/outbox.js";
import { classKey, project } from "../project.js";
import { sourcesCard } from "./sources.js";
import { topicsCard } from "./topics.js";

/** @typedef {Schema["ClassSummary"]} Summary */

/** @type {View} */
export function classesView(root) {
  /** @type {Summary[]} */ let classes = [];
  const card = h("section.card", null, waiting("Loading…"));
  const filter = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter classes",
    oninput: draw,
  });

  async function show(/** @type {Promise<Reply<"/classes">>} */ reply) {
    ({ classes } = await reply);
    await project.refresh();
    draw();
  }

  const add = () =>
    ask({
      title: "Add a class",
      text: "Everyone can use it at once.",
      field: { label: "Name", maxlength: 200 },
      action: "Add",
      submit: (name) => show(post("/classes", { name })),
    });

  const describe = (/** @type {Summary} */ { name, description }) =>
    ask({
      title: `Describe ${name}`,
      text: "Say what belongs in it. A text model reads this too, and finds examples before any is labeled.",
      field: { label: "Description", value: description, required: false },
      action: "Save",
      submit: (text) => show(post("/classes/describe", { name, description: text })),
    });

  const rename = (/** @type {Summary} */ { name }) =>
    ask({
      title: `Rename ${name}`,
      text: "Its labels follow it. Predictions use the new name from the next model version on.",
      field: { label: "New name", value: name, maxlength: 200 },
      action: "Rename",
      submit: (to) => show(post("/classes/rename", { name, to })),
    });

  const merge = (/** @type {Summary} */ { name, labeled }) =>
    ask({
      title: `Merge ${name}`,
      text: `The class goes, and the one you choose gets its ${counted(labeled, "label")}. This cannot be undone.`,
      field: {
        label: "Merge into",
        options: classes.map((each) => each.name).filter((other) => other !== name),
      },
      action: "Merge",
      danger: true,
      submit: (into) => show(post("/classes/merge", { name, into })),
    });

  const remove = (/** @type {Summary} */ { name, labeled }) =>
    ask({
      title: `Delete ${name}`,
      text: `Its ${counted(labeled, "label")} will be taken off. The items stay.`,
      action: "Delete class",
      danger: true,
      submit: () => show(post("/classes/delete", { name })),
    });

  const lock = h("input", { type: "checkbox", checked: project.status.classes_locked });
  lock.onchange = () =>
    show(post("/classes/lock", { locked: lock.checked })).catch((error) =>
      fill(card, failure(error)),
    );

  function draw() {
    const none = project.status.none_of_these;
    if (!classes.length && !none)
      return fill(
        card,
        notice("No classes yet", "Add them here, or type a new name while you label."),
      );
    classes.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
    const most = Math.max(1, none, ...classes.map((each) => each.labeled));
    const actions = Object.entries({
      Describe: describe,
      Rename: rename,
      Merge: merge,
      Delete: remove,
    });
    const shown = classes.filter((each) => classKey(each.name).includes(classKey(filter.value)));
    const rows = shown.map((each) => [
      h("td", null, h("b", null, each.name), h("div.soft.small", null, each.description)),
      h("td.bar", null, meter(each.labeled / most)),
      figure(number(each.labeled)),
      h(
        "td.actions",
        null,
        actions.map(([text, action]) => button(text, () => action(each), { kind: "quiet" })),
      ),
    ]);
    if (none && classKey(labelName(null)).includes(classKey(filter.value)))
      rows.push([
        h("td", null, h("i", null, labelName(null))),
        h("td.bar", null, meter(none / most)),
        figure(number(none)),
        figure(),
      ]);
    fill(card, table(["Class", "", "Labels", ""], rows));
  }

  fill(
    root,
    heading(
      "Classes",
      "Renaming and merging keep every label.",
      h(
        "label.row",
        { title: "Typing a new name while labeling then makes no class" },
        lock,
        "Lock the list",
      ),
      filter,
      button("Add class", add, { kind: "primary" }),
    ),
    h("div.stack", null, card, topicsCard(show), sourcesCard()),
  );
  show(outbox.emptied().then(() => get("/classes"))).catch((error) => fill(card, failure(error)));
}
