// The machines that gave labels, and how far people agree with them.

import { get, post } from "../api.js";
import { ask } from "../dialogs.js";
import {
  button,
  card,
  counted,
  figure,
  fill,
  h,
  number,
  percent,
  scrolling,
  table,
} from "../dom.js";

/** It stays hidden while there are none. */
export function sourcesCard() {
  const body = scrolling();
  const text = "Labels from a language model, a rule or a topic. They never overrule a person.";
  const element = card("Machine labels", h("p.soft", null, text), body);
  element.hidden = true;

  const withdraw = (/** @type {Schema["MachineSource"]} */ { name, labels }) =>
    ask({
      title: `Withdraw ${name}`,
      text: `Its ${counted(labels, "label")} will be removed, and the model refitted without them.`,
      action: "Withdraw",
      danger: true,
      submit: () => post("/sources/withdraw", { name }).then(load),
    });

  async function load() {
    const { sources } = await get("/sources");
    const rows = sources.map((each) => [
      h("td", null, each.name),
      figure(number(each.labels)),
      figure(number(each.used)),
      [each.audited, each.checked].map((it) =>
        figure(it ? `${percent(it.share)} of ${it.items}` : "–"),
      ),
      figure(button("Withdraw", () => withdraw(each), { kind: "quiet" })),
    ]);
    fill(
      body,
      table(["Source", "Labels", "Used", "Right in the audit", "Right elsewhere", ""], rows),
    );
    element.hidden = !sources.length;
  }

  load().catch(() => {}); // The class list above says that the server is away.
  return element;
}
