// @ts-check
// Small helpers for building pages. Users' text only ever becomes text nodes and attributes.

/** `h("button.primary#save", { onclick }, "Save")` */
export function h(selector, properties, ...children) {
  const [tag, ...marks] = selector.split(/(?=[.#])/);
  const element = document.createElement(tag);
  for (const mark of marks) {
    if (mark[0] === "#") element.id = mark.slice(1);
    else element.classList.add(mark.slice(1));
  }
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (name === "style") for (const [key, setting] of Object.entries(value)) element.style.setProperty(key, setting);
    else if (name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

const ICONS = {
  play: "M6 3.5v13l10.5-6.5z",
  pause: "M7 4v12M13 4v12",
  back: "M12.5 4.5 7 10l5.5 5.5",
  forward: "M7.5 4.5 13 10l-5.5 5.5",
  farBack: "M9.5 5 4.5 10l5 5M15.5 5l-5 5 5 5",
  farForward: "M10.5 5l5 5-5 5M4.5 5l5 5-5 5",
  previous: "M5 4.5v11M15 4.5 9.5 10l5.5 5.5",
  next: "M15 4.5v11M5 4.5 10.5 10 5 15.5",
  plus: "M10 4.5v11M4.5 10h11",
  minus: "M4.5 10h11",
  zoomIn: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11zM13 13l4 4M6.8 9h4.4M9 6.8v4.4",
  zoomOut: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11zM13 13l4 4M6.8 9h4.4",
  whole: "M3 5v10M17 5v10M6 10h8M8 8l-2 2 2 2M12 8l2 2-2 2",
  undo: "M7 4 3.5 7.5 7 11M4 7.5h8a4.2 4.2 0 0 1 0 8.4H8",
  redo: "M13 4l3.5 3.5L13 11M16 7.5H8a4.2 4.2 0 0 0 0 8.4h4",
  history: "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM10 6v4.3l2.8 1.7",
  check: "M4 10.5l4 4 8-9",
  close: "M5 5l10 10M15 5 5 15",
  keys: "M2.5 5h15v10h-15zM6 8.3h.1M10 8.3h.1M14 8.3h.1M7 12h6",
  replay: "M4 4v4h4M4.4 8A6.2 6.2 0 1 1 4 11.5",
  download: "M10 3v10M6 9.5l4 4 4-4M4 16.5h12",
};

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": true }, svg("path", { d: ICONS[name] }));
}

/** Opens a dialog that leaves the page again when it is closed. */
export function showDialog(title, ...content) {
  const close = h("button.plain", { "aria-label": "Close", onclick: () => dialog.close() }, icon("close"));
  const heading = h("header", null, h("h2", null, title), close);
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, heading, ...content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** A heading that is cut in the middle where there is no room, since names of cases tend to differ at their ends. */
export function caseHeading(name) {
  const letters = [...name];
  const [head, tail] = [letters.slice(0, -10), letters.slice(-10)].map((part) => h("span", null, part.join("")));
  return h("h1.name", { title: name }, head, tail);
}

export function clock(seconds) {
  const whole = Math.floor(seconds);
  const pad = (number) => String(number).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${pad(minutes % 60)}`}:${pad(whole % 60)}`;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const clamp = (value, lowest, highest) => Math.min(Math.max(value, lowest), highest);
export const percent = (share) => `${Math.round(100 * share)}%`;

/** The first round number of seconds that is at least `least`, for the ticks of an axis. */
export function roundStep(least) {
  return [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200].find((step) => step >= least) ?? 14400;
}
