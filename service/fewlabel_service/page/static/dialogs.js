// Questions that must be answered before anything else.

import { button, fill, h } from "./dom.js";

/** Ask for one value. Resolves to whether it was submitted. @param {Question} question */
export function ask({ title, text, field, action, submit, danger = false, required = false }) {
  const { label, options, ...attributes } = field ?? {};
  const input =
    field &&
    (options
      ? choice(options)
      : h("input", { required: true, autocomplete: "off", ...attributes }));
  const problem = h("p.problem", { role: "alert" });
  const confirm = h(danger ? "button.danger" : "button.primary", null, action);
  const dialog = h("dialog", { "aria-label": title });
  const form = h(
    "form",
    null,
    h("h2", null, title),
    h("p.soft", null, text),
    field && h("label", null, label, input),
    problem,
    h("div.row.end", null, !required && button("Cancel", () => dialog.close()), confirm),
  );
  let submitted = false;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await submit(input?.value.trim() ?? "");
      submitted = true;
      dialog.close();
    } catch (error) {
      fill(problem, error.message);
    }
    confirm.disabled = false;
  });
  document.body.append(fill(dialog, form));
  dialog.showModal();
  if (input instanceof HTMLInputElement) input.select();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      if (required && !submitted) return dialog.showModal();
      dialog.remove();
      resolve(submitted);
    }),
  );
}

/** @param {string[]} options */
const choice = (options) =>
  h(
    "select",
    { required: true },
    h("option", { value: "" }, "Choose…"),
    options.map((value) => h("option", { value }, value)),
  );
