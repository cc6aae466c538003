// How each kind of input is shown and entered. The views ask `modality()`, never for the kind.

import { here } from "./api.js";
import { button, h } from "./dom.js";
import { columnsOf } from "./item.js";
import { project } from "./project.js";

const imageUrl = (/** @type {Item} */ item, /** @type {Size} */ size) =>
  here(size === "large" ? `${item.url}` : `${item.url}&size=320`);

/** It keeps trying to load for as long as it is on the page. @param {string} src @param {string} alt */
function picture(src, alt) {
  const image = h("img.picture", { src, alt, draggable: "false" });
  image.onerror = () => setTimeout(() => image.isConnected && (image.src = src), 2000);
  return image;
}

export const PLAY_KEY = ".";
const player = new Audio();
addEventListener("hashchange", () => player.pause());

/** From its start, in the place of whatever was playing. @param {Item} [item] */
function play(item) {
  if (!item) return player.pause();
  if (!player.isConnected) document.body.append(player);
  player.src = here(`/items/sound?${new URLSearchParams({ id: item.id })}`);
  player.play().catch(() => {}); // The next one has begun.
}

/** The key that plays the item in hand, where items can be played. @param {() => Item | undefined} current */
export const playing = (current) =>
  /** @type {Commands} */ (
    modality().play ? { [PLAY_KEY]: () => modality().play?.(current()) } : {}
  );

/** @type {Record<Kind, Modality>} */
const MODALITIES = {
  text: {
    content: (item) => h("p.text", { dir: "auto" }, item.text),
    form: (form) => lineForm(form, (line) => line),
    howToSearch: "Describe it in your own words",
    isWords: true,
  },
  image: {
    content: (item, size) => picture(imageUrl(item, size), "The item's image"),
    preload: (item, size) => (new Image().src = imageUrl(item, size)),
    thumbnail: (item) => h("img", { src: imageUrl(item, "large"), alt: "" }),
    example: (input) => h("img.example", { src: input, alt: "Your image" }),
    form: (form) => fileForm(form, "Choose an image…", "image/*,.heic"),
    howToSearch: "Choose an image",
    compact: true,
  },
  audio: {
    content: (item, size) =>
      h(
        "div.sound",
        null,
        picture(imageUrl(item, size), "The sound's spectrogram"),
        button("▶ Play", () => play(item), { key: size === "large" ? PLAY_KEY : undefined }),
      ),
    preload: (item, size) => (new Image().src = imageUrl(item, size)),
    play,
    form: (form) => fileForm(form, "Choose a sound…", "audio/*,.m4a,.flac,.ogg"),
    howToSearch: "Choose a sound",
    compact: true,
  },
  vector: {
    content: (item) =>
      h(
        "dl.columns",
        null,
        [["id", item.id], ...columnsOf(item)].map(([name, value]) => [
          h("dt", null, String(name)),
          h("dd", null, String(value)),
        ]),
      ),
    form: (form) =>
      lineForm({ ...form, placeholder: "A vector's numbers, with commas between them" }, (line) =>
        (line.match(/[^\s,;[\]]+/g) ?? []).map(Number),
      ),
    howToSearch: "Paste a vector",
    showsColumns: true,
  },
};

/** A project with no items has no kind yet. */
export const modality = () => MODALITIES[project.status.kind ?? "text"];

/** @param {InputForm} form @param {(line: string) => Input} parse */
export function lineForm({ action, placeholder, value, onInput }, parse) {
  const field = h("input", {
    placeholder,
    value,
    "aria-label": placeholder,
    required: true,
    dir: "auto",
  });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    onInput(parse(field.value));
  };
  return h("form.row.query", { onsubmit }, field, h("button.primary", null, action));
}

/**
 * Choosing the file submits it, as a data URL.
 * @param {InputForm} form @param {string} prompt @param {string} accept
 */
function fileForm({ onInput }, prompt, accept) {
  const chooser = h("input", { type: "file", accept });
  chooser.onchange = async () => {
    if (chooser.files?.length) onInput(await dataUrl(chooser.files[0]));
    chooser.value = "";
  };
  return h("label.button.primary.upload", null, prompt, chooser);
}

/** @param {Blob} file @returns {Promise<string>} */
export function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
