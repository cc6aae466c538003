// Building elements. A string always becomes a text node, never markup.

function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** `h("p.soft.small", {title}, ...children)`. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  return dress(element, attributes, children);
}

export function svg(tag, attributes, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replace the children. Null and false are left out, so that conditions can be inline. */
export function fill(element, ...children) {
  element.replaceChildren(
    ...children.flat(Infinity).filter((each) => each != null && each !== false),
  );
  return element;
}

/** A click that leaves the keyboard where it is, and that a double click does not repeat. */
export function press(action) {
  return {
    onmousedown: (event) => event.preventDefault(),
    onclick: (event) => event.detail < 2 && action(event),
  };
}

export const button = (text, action, { key, kind = "plain" } = {}) =>
  h(
    `button.${kind}`,
    { type: "button", ...press(action) },
    text,
    key && h("kbd", { "aria-hidden": "true" }, key),
  );

export const notice = (title, text, ...actions) =>
  h("div.notice", null, h("h2", null, title), h("p.soft", null, text), h("div.row", null, actions));

export const waiting = (text) => h("div.notice", null, h("div.spinner"), h("p.soft", null, text));

export const failure = (error) => notice("That did not work", error.message);

export const heading = (title, text, ...tools) =>
  h(
    "div.heading",
    null,
    h("div", null, h("h1", null, title), h("p.soft", null, text)),
    h("div.row", null, tools),
  );

export const meter = (share) =>
  h("span.meter", null, h("span", { style: { width: `${100 * share}%` } }));

export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

/** The file as a data URL, which the server takes as an image input. */
export function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
