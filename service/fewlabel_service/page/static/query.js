// The field for an input of the project's kind: a text, an image file, or a vector's numbers.

import { dataUrl, h } from "./dom.js";
import { project } from "./project.js";

/** Calls `onInput` with the input as the server takes it. An image needs no button. */
export function inputForm({ action, placeholder, onInput }) {
  const { kind } = project.status;
  if (kind === "image") {
    const onchange = async ({ target }) => {
      if (target.files.length) onInput(await dataUrl(target.files[0]));
      target.value = "";
    };
    return h(
      "label.button.primary.upload",
      null,
      "Choose an image…",
      h("input", { type: "file", accept: "image/*,.heic", onchange }),
    );
  }
  const hint = kind === "text" ? placeholder : "A vector's numbers, with commas between them";
  const field = h("input", { placeholder: hint, "aria-label": hint, required: true, dir: "auto" });
  const onsubmit = (event) => {
    event.preventDefault();
    onInput(
      kind === "text"
        ? field.value
        : field.value
            .split(/[\s,;[\]]+/)
            .filter(Boolean)
            .map(Number),
    );
  };
  return h("form.row.query", { onsubmit }, field, h("button.primary", null, action));
}
