// What every view knows about the server and the person at the keyboard.

import { belonging, get } from "./api.js";
import { ask } from "./dialogs.js";

const NAME = "fewlabel.annotator";

class Project extends EventTarget {
  /** @type {string | null} */ id = null; // Stays null on a server with only a bundle.
  leaseSeconds = 0;
  searchesWords = false;
  /** @type {string[]} */ tasks = [];
  status = /** @type {Reply<"/status">} */ ({}); // Filled by `connect`.
  /** Why the server cannot be used just now. @type {string | null} */ trouble = null;
  canTrain = false;
  /** The job that is training. @type {string | null} */ training = null;
  annotator = localStorage.getItem(NAME) ?? "";
  /** Made here, with a first label that is still on its way. @type {Set<string>} */
  expectedClasses = new Set();

  get classes() {
    return [...new Set([...this.status.classes, ...this.expectedClasses])];
  }

  get takesTags() {
    return this.status.task_kind === "tags";
  }

  async connect() {
    const setup = await get("/setup");
    this.id = setup.project;
    if (this.id) belonging["X-Fewlabel-Project"] = this.id;
    this.leaseSeconds = setup.lease_seconds;
    this.tasks = setup.tasks;
    this.canTrain = setup.can_train;
    this.training = setup.training;
    this.status = await get("/status");
    if (this.status.model_version) this.searchesWords = (await get("/model")).searches_words;
  }

  async refresh() {
    try {
      this.status = await get("/status", { seconds: 30 });
      this.trouble = null;
    } catch (error) {
      this.trouble =
        error.code === "other_project"
          ? `${error.message} Reload the page to open it.`
          : "The server cannot be reached. Trying again…";
    }
    this.dispatchEvent(new Event("change"));
  }

  askName() {
    return ask({
      title: "Who is labeling?",
      text: "Your name goes with your labels, so that the team can see who said what.",
      field: { label: "Your name", value: this.annotator, maxlength: 100, pattern: ".*\\S.*" },
      action: "Continue",
      required: !this.annotator,
      submit: (name) => localStorage.setItem(NAME, (this.annotator = name)),
    });
  }
}

/** Names that differ only in case or spacing are one class. @param {string} name */
export const classKey = (name) => name.normalize("NFC").trim().replace(/\s+/g, " ").toLowerCase();

export const project = new Project();
