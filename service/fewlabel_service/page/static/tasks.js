// Switching between a project's tasks, and adding one. Each task is a page of its own.

import { post } from "./api.js";
import { ask } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { outbox } from "./labeling/outbox.js";
import { project } from "./project.js";

const NEW = { "New task with one class…": false, "New task with tags…": true };

/** @param {string} name */
export async function showTask(name) {
  await outbox.emptied();
  location.search = `?${new URLSearchParams({ task: name })}`;
}

/** @param {boolean} tags */
const addTask = (tags) =>
  ask({
    title: tags ? "Add a task with tags" : "Add a task with one class",
    text: "A task is another question about the same items, with its own answers and model.",
    field: { label: "Name", maxlength: 100, pattern: ".*\\S.*" },
    action: "Add",
    async submit(name) {
      await post("/tasks", { name, multi_label: tags });
      await showTask(name);
    },
  });

/** @param {HTMLSelectElement} select */
export function taskChoice(select) {
  const names = [...new Set([...project.tasks, project.status.task])];
  const additions = project.id ? Object.entries(NEW) : [];
  const current = names.indexOf(project.status.task);
  fill(
    select,
    [...names, ...additions.map(([text]) => text)].map((text) => h("option", null, text)),
  );
  select.selectedIndex = current;
  select.hidden = select.length < 2;
  select.onchange = () => {
    const at = select.selectedIndex;
    if (at < names.length) return showTask(names[at]);
    select.selectedIndex = current;
    addTask(additions[at - names.length][1]);
  };
}
