// Groups of alike items, each of which can become a class.

import { get, post } from "../api.js";
import { ask } from "../dialogs.js";
import { button, card, choiceOf, counted, failure, fill, h, waiting } from "../dom.js";
import { modality } from "../modalities.js";
import { project } from "../project.js";

/** @type {[string, string][]} */
const AMONG = [
  ["pool", "All items"],
  ["none", "Items that no class fits"],
  ["traffic", "Unfamiliar traffic"],
];

/** @param {(reply: Promise<Reply<"/classes">>) => Promise<void>} showClasses */
export function topicsCard(showClasses) {
  const found = h("div.topics");
  let of = "pool";

  async function find() {
    fill(found, waiting("Grouping the items…"));
    try {
      fill(found, (await get("/topics", { query: { of } })).topics.map(topic));
    } catch (error) {
      fill(found, failure(error));
    }
  }

  /** @param {Schema["Topic"]} each */
  function topic({ id, name, size, words, examples }) {
    const action = h("div", null, button("Make a class", adopt));
    function adopt() {
      ask({
        title: "Make a class of this topic",
        text: "Its items become hints for the model. They do not count as anyone's labels.",
        field: { label: "Name", value: name, maxlength: 200 },
        action: "Make class",
        async submit(typed) {
          await showClasses(post("/classes", { name: typed, topic: id }));
          fill(action, h("span.chip.good", null, `✓ ${typed}`));
        },
      });
    }
    return h(
      "article.topic",
      null,
      h("div.row.between", null, h("b", null, counted(size, "item")), action),
      h(
        "div.row",
        null,
        words.slice(0, 6).map((word) => h("span.chip", null, word)),
      ),
      h(
        "div.examples",
        null,
        examples.slice(0, 3).map((item) => modality().content(item, "small")),
      ),
    );
  }

  if (!project.classes.length) find();
  const tools = h(
    "div.row.fields",
    null,
    choiceOf("Look among", AMONG, of, (value) => (of = value)),
    button("Find topics", find),
  );
  return card(
    "Topics",
    h("p.soft", null, "Groups of alike items, which may be your classes."),
    tools,
    found,
  );
}
