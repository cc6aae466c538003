// The class list: add, describe, rename and merge.

import { get, post } from "../api.js";
import { ask } from "../dialogs.js";
import {
  button,
  counted,
  failure,
  fill,
  h,
  heading,
  meter,
  notice,
  number,
  waiting,
} from "../dom.js";
import { outbox } from "../outbox.js";
import { classKey, project } from "../project.js";

export function classesView(root) {
  let classes = [];
  const table = h("section.card", null, waiting("Loading…"));
  const filter = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter classes",
    oninput: draw,
  });

  async function change(path, body) {
    ({ classes } = await post(path, body));
    await project.refresh();
    draw();
  }

  const add = () =>
    ask({
      title: "Add a class",
      text: "Everyone can use it at once.",
      field: { label: "Name", maxlength: 200 },
      action: "Add",
      submit: (name) => change("/classes", { name }),
    });

  const describe = ({ name, description }) =>
    ask({
      title: `Describe ${name}`,
      text: "Say what belongs in it. A text model reads this too, and finds examples before any is labeled.",
      field: { label: "Description", value: description },
      action: "Save",
      submit: (text) => change("/classes", { name, description: text }),
    });

  const rename = ({ name }) =>
    ask({
      title: `Rename ${name}`,
      text: "Its labels follow it. Predictions use the new name from the next model version on.",
      field: { label: "New name", value: name, maxlength: 200 },
      action: "Rename",
      submit: (to) => change("/classes/rename", { name, to }),
    });

  const merge = ({ name, labeled }) =>
    ask({
      title: `Merge ${name}`,
      text: `The class goes, and the one you choose gets its ${counted(labeled, "label")}. This cannot be undone.`,
      field: {
        label: "Merge into",
        options: classes.map((each) => each.name).filter((other) => other !== name),
      },
      action: "Merge",
      danger: true,
      submit: (into) => change("/classes/merge", { name, into }),
    });

  function draw() {
    if (!classes.length)
      return fill(
        table,
        notice("No classes yet", "Add them here, or type a new name while you label."),
      );
    classes.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
    const most = Math.max(1, ...classes.map((each) => each.labeled));
    const row = (each) =>
      h(
        "tr",
        null,
        h("td", null, h("b", null, each.name), h("div.soft.small", null, each.description)),
        h("td.bar", null, meter(each.labeled / most)),
        h("td.figure", null, number(each.labeled)),
        h(
          "td.figure",
          null,
          Object.entries({ Describe: describe, Rename: rename, Merge: merge }).map(
            ([text, action]) => button(text, () => action(each), { kind: "quiet" }),
          ),
        ),
      );
    const shown = classes.filter((each) => classKey(each.name).includes(classKey(filter.value)));
    const titles = h(
      "tr",
      null,
      h("th", null, "Class"),
      h("th"),
      h("th.figure", null, "Labels"),
      h("th"),
    );
    fill(table, h("table", null, h("thead", null, titles), h("tbody", null, shown.map(row))));
  }

  fill(
    root,
    heading(
      "Classes",
      "Renaming and merging keep every label.",
      filter,
      button("Add class", add, { kind: "primary" }),
    ),
    table,
  );
  outbox
    .emptied()
    .then(() => get("/classes"))
    .then(
      (reply) => draw(({ classes } = reply)),
      (error) => fill(table, failure(error)),
    );
}
