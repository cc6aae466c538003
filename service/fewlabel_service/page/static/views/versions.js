// The model's versions: comparing two, going back to one, and trying one on live traffic.

import { get, plain, post } from "../api.js";
import { ask } from "../dialogs.js";
import {
  button,
  card,
  failure,
  figure,
  fill,
  h,
  heading,
  number,
  percent,
  scrolling,
  table,
  waiting,
} from "../dom.js";
import { labelName } from "../item.js";
import { project } from "../project.js";
import { answerRow } from "./label.js";

/** @type {View} */
export function versionsView(root) {
  const [list, compared] = [h("section.card.stack"), h("div")];

  async function show(/** @type {Promise<Reply<"/models">>} */ reply) {
    const { versions, held, shadow, reason, model_version: served } = await reply;
    const rows = versions
      .reverse()
      .map((each) => [
        h(
          "td",
          null,
          h("b", null, each.version),
          " ",
          each.served && h("span.chip.good", null, "In use"),
        ),
        figure(
          new Date(each.created_at).toLocaleString([], { dateStyle: "short", timeStyle: "short" }),
        ),
        figure(number(each.training_labels)),
        figure(each.validation_accuracy === null ? "–" : percent(each.validation_accuracy, 1)),
        h(
          "td.actions",
          null,
          !each.served && each.classes > 0 && actions(each.version, String(served)),
        ),
      ]);
    const resume = button("Go on learning", () => load(post("/models/resume", {})), {
      kind: "primary",
    });
    const stop = button("Stop", () => load(post("/models/shadow", {})));
    fill(
      list,
      held
        ? h(
            "div.row.between",
            null,
            `${served} is held, so new labels do not change the model in use.`,
            resume,
          )
        : h("p.soft", null, plain(reason)),
      shadow &&
        h(
          "div.row.between",
          null,
          `${shadow.version} is being tried on live traffic. It differed on ${shadow.differed} of ${shadow.compared} inputs.`,
          stop,
        ),
      h("div.versions", {}, scrolling(table(["Version", "Made", "Labels", "Accuracy", ""], rows))),
    );
    await project.refresh();
  }

  const load = (reply = get("/models")) => show(reply).catch((error) => fill(list, failure(error)));

  /** @param {string} version @param {string} served */
  function actions(version, served) {
    const use = () =>
      ask({
        title: `Use ${version}`,
        text: "Applications get its answers at once. It stays in use until you choose to go on learning.",
        action: "Use it",
        submit: () => show(post("/models/rollback", { version })),
      });
    return Object.entries({
      Compare: () => compare(served, version),
      "Try on traffic": () => load(post("/models/shadow", { version })),
      "Use this": use,
    }).map(([text, action]) => button(text, action, { kind: "quiet" }));
  }

  /** @param {string} first @param {string} second */
  async function compare(first, second) {
    const title = `${second} against ${first}`;
    fill(compared, card(title, waiting("Comparing…"))).scrollIntoView({ block: "nearest" });
    try {
      const { summary, by_class, examples } = await get("/models/compare", {
        query: { first, second },
      });
      const moved = by_class
        .filter((each) => each.gain)
        .map((each) => [
          h("td", null, labelName(each.name)),
          figure(number(each.items)),
          figure(percent(each.first)),
          figure(percent(each.second)),
        ]);
      const changes = examples.map((item) =>
        answerRow({ item, outcome: `${labelName(item.first)} → ${labelName(item.second)}` }),
      );
      fill(
        compared,
        card(
          title,
          h("p", null, summary),
          moved.length > 0 && scrolling(table(["Class", "Audit items", first, second], moved)),
          changes,
        ),
      );
    } catch (error) {
      fill(compared, card(title, failure(error)));
    }
  }

  fill(
    root,
    heading("Versions", "Each refit is a version, and any of them can be used again."),
    h("div.stack", null, compared, list),
  );
  load();
}
