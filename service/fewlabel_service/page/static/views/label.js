// One item at a time from the queue.

import { button, fill, h, heading, isLoaded } from "../dom.js";
import { Feed } from "../labeling/feed.js";
import { confirmDelete, labelName, metadata, similarLink } from "../item.js";
import { modality, playing } from "../modalities.js";
import { outbox } from "../labeling/outbox.js";
import { Picker } from "../labeling/picker.js";
import { emptyFeed, purposeChoice, purposeIn } from "../labeling/queue.js";

const BATCH = 6;
const RECENT = 4;
const BADGES = { train: "Training", audit: "Audit", review: "Spot check" };

/** @type {View} */
export function labelView(root, params, signal) {
  /** @type {{item: Leased, outcome: string}[]} */ const history = [];
  /** @type {Leased | undefined} */ let current;

  const stage = h("section.card.stage");
  const recent = h("section.recent", { "aria-label": "Your latest answers" });
  const onChange = () => current || advance({ sudden: true });
  const feed = new Feed({
    purpose: purposeIn(params),
    count: BATCH,
    size: "large",
    signal,
    onChange,
  });
  /** @type {Commands} */
  const commands = {
    ArrowRight: () => (picker.listening || !isLoaded(stage)) && skip(),
    ArrowLeft: undo,
    "Ctrl+z": undo,
    ...playing(() => current),
  };
  const picker = new Picker({ onPick: label, commands, signal });

  function label(/** @type {Label} */ name) {
    if (!current) return;
    outbox.label([{ id: current.id, label: name }]);
    finish(current, labelName(name));
  }

  function skip() {
    if (!current) return;
    outbox.skip([current.id]);
    finish(current, "Skipped");
  }

  function finish(/** @type {Leased} */ item, /** @type {string} */ outcome) {
    history.push({ item, outcome });
    feed.answered([item]);
    advance();
  }

  function undo() {
    const item = history.pop()?.item;
    if (!item) return;
    outbox.undo(item.id);
    feed.putBack(current ? [item, current] : [item]);
    advance();
  }

  async function remove(/** @type {Item} */ item) {
    if (!(await confirmDelete([item]))) return;
    feed.answered([item]);
    advance({ sudden: true });
  }

  function advance({ sudden = false } = {}) {
    current = feed.take(1).at(0);
    modality().play?.(history.length ? current : undefined); // Once someone is at work, it plays by itself.
    fill(stage, current ? card(current) : emptyFeed(feed, "label"));
    fill(
      recent,
      history.length > 0 && h("h2", null, "Your latest answers"),
      history.slice(-RECENT).reverse().map(answerRow),
    );
    const [item, picture] = [current, stage.querySelector("img")];
    const offer = () => item === current && picker.offer(item?.hints ?? null, { sudden });
    if (!picture || isLoaded(stage)) return offer();
    picker.offer(null); // Nobody can label an image that they cannot see yet.
    picture.onload = offer;
  }

  function card(/** @type {Leased} */ item) {
    const audit = item.purpose === "audit";
    const reason = audit
      ? "A random sample that measures accuracy, so the model gives no suggestion"
      : item.reason;
    return [
      h(
        "div.row.why",
        null,
        h(`span.chip.${item.purpose}`, null, BADGES[item.purpose]),
        h("span.soft", null, reason),
      ),
      h("div.content", { "data-id": item.id, tabindex: 0 }, modality().content(item, "large")),
      h("div.row", null, !modality().showsColumns && metadata(item)),
      h(
        "footer.row",
        null,
        h("span.id", { title: item.id }, item.id),
        !audit && h("a.button.quiet", { href: similarLink(item) }, "Find similar"),
        button("Delete", () => remove(item), { kind: "quiet" }),
      ),
    ];
  }

  const tools = h(
    "div.row.even",
    null,
    button("Undo", undo, { key: "←", repeats: true }),
    button("Skip", skip, { key: "→", repeats: true }),
  );
  fill(
    root,
    heading(
      "Label",
      "The model learns from each answer, and chooses what to ask next.",
      purposeChoice("label", params),
    ),
    h(
      "div.workbench",
      null,
      h("div", null, stage, recent),
      h("aside.card", null, picker.element, tools),
    ),
  );
  advance();
  picker.focus();
}

/** @param {{item: Item, outcome: string}} answer */
export const answerRow = ({ item, outcome }) =>
  h(
    "div.answer",
    null,
    modality().thumbnail?.(item),
    h("span", { dir: "auto" }, item.text?.slice(0, 300) ?? item.id),
    h("span.chip", null, outcome),
  );
