// Choosing or dropping a file or a folder, and sending it in parts.

import { post } from "../api.js";
import { h, sleep } from "../dom.js";
import { dataUrl } from "../modalities.js";

const PART_BYTES = 600_000; // As base64, within the megabyte that proxies allow by default.
const FILES_AT_ONCE = 200;
const TRIES = 4;

/** @param {string} what @param {(files: Named[]) => void} onFiles */
export function dropZone(what, onFiles) {
  /** @param {string} text @param {boolean} folder */
  function chooser(text, folder) {
    const input = h("input", { type: "file", multiple: true, webkitdirectory: folder });
    input.onchange = () => {
      const files = [...(input.files ?? [])];
      if (files.length)
        onFiles(files.map((file) => ({ file, path: file.webkitRelativePath || file.name })));
      input.value = "";
    };
    return h(
      folder ? "label.button.plain.upload" : "label.button.primary.upload",
      null,
      text,
      input,
    );
  }
  const zone = h(
    "div.drop",
    null,
    h("p", null, `Drop ${what} here.`),
    h("div.row", null, chooser("Choose a file…", false), chooser("Choose a folder…", true)),
  );
  zone.ondragover = (event) => event.preventDefault();
  zone.ondrop = async (event) => {
    event.preventDefault();
    const dropped = [...(event.dataTransfer?.items ?? [])].map(
      (item) => item.webkitGetAsEntry() ?? item.getAsFile(),
    );
    const files = (await Promise.all(dropped.map(filesIn))).flat();
    if (files.length) onFiles(files);
  };
  return zone;
}

/** @param {FileSystemEntry | File | null} entry @returns {Promise<Named[]>} */
async function filesIn(entry) {
  if (!entry || entry instanceof File) return entry ? [{ file: entry, path: entry.name }] : [];
  if (entry.isFile) {
    const file = await new Promise((...ends) =>
      /** @type {FileSystemFileEntry} */ (entry).file(...ends),
    );
    return [{ file, path: entry.fullPath.slice(1) }];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  /** @type {Named[]} */ let found = [];
  for (;;) {
    /** @type {FileSystemEntry[]} */ const some = await new Promise((...ends) =>
      reader.readEntries(...ends),
    );
    if (!some.length) return found;
    found = found.concat(...(await Promise.all(some.map(filesIn))));
  }
}

/** Resolves to the upload's id. @param {Named[]} files @param {(share: number) => void} onProgress */
export async function upload(files, onProgress) {
  const id = [...crypto.getRandomValues(new Uint32Array(4))]
    .map((each) => each.toString(16))
    .join("");
  const total = files.reduce((sum, { file }) => sum + file.size, 1);
  /** @type {Schema["Part"][]} */ let parts = [];
  let [sent, waiting] = [0, 0];

  async function send() {
    for (let tries = 1; ; tries++) {
      try {
        await post("/uploads", { upload: id, parts });
        break;
      } catch (error) {
        if (tries === TRIES || (error.status >= 400 && error.status < 429)) throw error;
        await sleep(tries);
      }
    }
    [parts, sent, waiting] = [[], sent + waiting, 0];
    onProgress(sent / total);
  }

  for (const { file, path } of files) {
    for (let offset = 0; offset === 0 || offset < file.size; offset += PART_BYTES) {
      const part = file.slice(offset, offset + PART_BYTES);
      if (waiting + part.size > PART_BYTES || parts.length >= FILES_AT_ONCE) await send();
      parts.push({ path, offset, data: (await dataUrl(part)).split(",")[1] ?? "" });
      waiting += part.size;
    }
  }
  await send();
  return id;
}
