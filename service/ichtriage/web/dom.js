// Builds elements from strings and nodes. A string is always text, never markup.

const SVG_TAGS = new Set(["svg", "rect", "line", "text", "circle", "polyline", "title"]);

export function h(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const button = (label, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, label);

export const table = (headings, rows) =>
  h("table", {},
    h("thead", {}, h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading)))),
    h("tbody", {}, rows.map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell))))));

export const facts = (pairs) =>
  h("dl", {}, pairs.filter(Boolean).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));

export const select = (label, options, onchange) =>
  h("select", { "aria-label": label, onchange },
    Object.entries(options).map(([value, text]) => h("option", { value }, text)));

// Single-key shortcuts, for as long as `signal` lasts. They yield to typing and to dialogs.
export function shortcuts(keys, signal) {
  document.addEventListener("keydown", (event) => {
    const typing = event.target.matches("input:not([type=checkbox], [type=range]), select");
    const modified = event.ctrlKey || event.metaKey || event.altKey;
    const activating = event.key === "Enter" && event.target.matches("button, a");
    if (!keys[event.key] || typing || modified || activating || document.querySelector("dialog")) return;
    event.preventDefault();
    keys[event.key](event);
  }, { signal });
}

export const keyHelp = (keys) =>
  h("p", { class: "quiet" }, Object.entries(keys).map(([key, what]) => [h("kbd", {}, key), ` ${what}\u2003`]));

export function banner(id, text, { calm = false } = {}) {
  const shown = document.getElementById(`banner-${id}`);
  if (shown?.textContent === text) return;
  shown?.remove();
  if (text) {
    document.getElementById("banners")
      .append(h("div", { id: `banner-${id}`, class: calm ? "banner calm" : "banner" }, text));
  }
}

let toastTimer;

export function toast(text, undo) {
  const box = document.getElementById("toast");
  const take = () => { fill(box); undo(); };
  fill(box, text, undo && button("Undo", take, { id: "undo", "aria-keyshortcuts": "u" }));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(box), 15000);
}

// Resolves to the value of the button that was chosen, or to "" if the dialog was cancelled.
export function ask(title, ...content) {
  const cancel = button("Cancel", () => dialog.close(""));
  const dialog = h("dialog", { "aria-label": title },
    h("form", { method: "dialog" }, h("p", {}, title), content, cancel));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue);
  }));
}
