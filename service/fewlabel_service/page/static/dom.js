// Building elements. A string always becomes a text node, never markup.

/** @type {(element: HTMLElement | SVGElement, attributes: any, children: Child) => any} */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/**
 * `h("p.soft.small", {title}, ...children)`.
 * @type {<S extends Selector>(of: S, a?: Attributes | null, ...c: Child[]) => ElementOf<S>}
 */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  return dress(element, attributes, children);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replace the children. Null and false are left out, so that conditions can be inline.
 * @template {Element} E @param {E} element @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
  return element;
}

/** @type {(child: Child) => (Node | string)[]} */
const nodes = (child) => (Array.isArray(child) ? child.flatMap(nodes) : child ? [child] : []);

/**
 * A click that leaves the keyboard where it is. With `once`, a double click does not repeat it.
 * @type {(action: () => unknown, once?: boolean) => Record<string, (event: MouseEvent) => unknown>}
 */
export const press = (action, once = false) => ({
  onmousedown: (event) => event.preventDefault(),
  onclick: (event) => (!once || event.detail < 2) && action(),
});

/**
 * @param {string} text @param {() => unknown} action
 * @param {{key?: string, kind?: string, repeats?: boolean}} [look]
 */
export const button = (text, action, { key, kind = "plain", repeats = false } = {}) =>
  h(
    `button.${kind}`,
    { type: "button", ...press(action, !repeats) },
    text,
    key && h("kbd", { "aria-hidden": "true" }, key),
  );

/** @param {string} title @param {Child[]} body */
export const card = (title, ...body) => h("section.card", null, h("h2", null, title), body);

/** It can be scrolled from the keyboard too. @param {Child[]} content */
export const scrolling = (...content) => h("div.scroll", { tabindex: 0 }, content);

/**
 * @param {string} label @param {[string, string][]} options Values and their texts.
 * @param {string} chosen @param {(value: string) => unknown} onChange
 */
export function choiceOf(label, options, chosen, onChange) {
  const entries = options.map(([value, text]) =>
    h("option", { value, selected: value === chosen }, text),
  );
  const select = h("select", { "aria-label": label }, entries);
  select.onchange = () => onChange(select.value);
  return h("label.field", null, h("span", { "aria-hidden": "true" }, label), select);
}

/** Whether every picture in it can be seen. @param {Element | undefined} element */
export const isLoaded = (element) =>
  [...(element?.querySelectorAll("img") ?? [])].every(
    (each) => each.complete && each.naturalWidth > 0,
  );

/** @param {string} title @param {string} text @param {Child[]} actions */
export const notice = (title, text, ...actions) =>
  h("div.notice", null, h("h2", null, title), h("p.soft", null, text), h("div.row", null, actions));

/** @param {string} text */
export const waiting = (text) => h("div.notice", null, h("div.spinner"), h("p.soft", null, text));

/** @param {Error} error */
export const failure = (error) => notice("That did not work", error.message);

/** @param {string} title @param {string} text @param {Child[]} tools */
export const heading = (title, text, ...tools) =>
  h(
    "div.heading",
    null,
    h("div", null, h("h1", null, title), h("p.soft", null, text)),
    h("div.row", null, tools),
  );

/** The first column names the row; the other titled ones hold `figures`. */
export function table(
  /** @type {Child[]} */ titles,
  /** @type {Child[][]} */ rows,
  figures = true,
) {
  const head = titles.map((title, at) =>
    h(!title ? "td" : at && figures ? "th.figure" : "th", null, title),
  );
  const body = rows.map((cells) => h("tr", null, cells));
  return h("table", null, h("thead", null, h("tr", null, head)), h("tbody", null, body));
}

/** @param {Child[]} content */
export const figure = (...content) => h("td.figure", null, content);

/** @param {number} share */
export const meter = (share) =>
  h("span.meter", null, h("span", { style: { width: `${100 * share}%` } }));

/** @param {number} share */
export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
export const number = (/** @type {number} */ value) => value.toLocaleString("en");
/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
/** @param {number} seconds */
export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
