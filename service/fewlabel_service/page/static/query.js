// The field for an input of the project's kind: a text, an image file, or a vector's numbers.

import { dataUrl, h } from "./dom.js";
import { project } from "./project.js";

/**
 * Calls `onInput` with the input as the server takes it. An image needs no button.
 * @param {{action: string, placeholder: string, onInput: (input: string | number[]) => void}} form
 */
export function inputForm({ action, placeholder, onInput }) {
  const { kind } = project.status;
  if (kind === "image") {
    const chooser = h("input", { type: "file", accept: "image/*,.heic" });
    chooser.onchange = async () => {
      if (chooser.files?.length) onInput(await dataUrl(chooser.files[0]));
      chooser.value = "";
    };
    return h("label.button.primary.upload", null, "Choose an image…", chooser);
  }
  const hint = kind === "text" ? placeholder : "A vector's numbers, with commas between them";
  const field = h("input", { placeholder: hint, "aria-label": hint, required: true, dir: "auto" });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const numbers = field.value.match(/[^\s,;[\]]+/g) ?? [];
    onInput(kind === "text" ? field.value : numbers.map(Number));
  };
  return h("form.row.query", { onsubmit }, field, h("button.primary", null, action));
}
