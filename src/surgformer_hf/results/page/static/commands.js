// @ts-check
// Everything that can be done is a command, which a key, a button and the list of keys all share.
import { h, icon, showDialog } from "./dom.js";

const KEY_SIGNS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };

export class Commands {
  /** A command that was added for some modes has its keys only in those, and there they come first. */
  mode = "timeline";
  #byId = new Map();
  #byKey = new Map();

  constructor() {
    document.addEventListener("keydown", (event) => this.#onKey(event));
    // After a click, Space should play rather than press that button again.
    document.addEventListener("click", ({ detail, target }) => {
      if (detail && target instanceof Element) target.closest("button")?.blur();
    });
  }

  /** Each command is `id: [keys, what it does, run]`. Without a group, it stays out of the list of keys. */
  add(group, commands, modes = "") {
    for (const [id, [keys, title, run]] of Object.entries(commands)) {
      const command = { group, modes: modes.split(" "), keys: keys.split(" ").filter(Boolean), title, run };
      this.#byId.set(id, command);
      for (const mode of command.modes) for (const key of command.keys) this.#byKey.set(`${mode} ${key}`, command);
    }
  }

  /** With an `icon` and no `text`, it has only the icon. With `once`, a double click counts as one. */
  button(id, { icon: iconName = "", text = "", look = "", once = false } = {}) {
    const { keys, title, run } = this.#byId.get(id);
    const onclick = (click) => (once && click.detail > 1) || run(click);
    const properties = { title: keys.length ? `${title} (${keySign(keys[0])})` : title, onclick };
    if (!text) properties["aria-label"] = title;
    return h(`button${look}#${id}`, properties, iconName && icon(iconName), text);
  }

  /** A large button that shows its key. */
  choice(id, text, { look = "", key = this.#byId.get(id).keys[0] } = {}) {
    const button = this.button(id, { text, look: `.choice${look}`, once: true });
    button.append(h("kbd", null, keySign(key)));
    return Object.assign(button, { id: `then-${id}` });
  }

  showKeys() {
    const groups = new Map();
    for (const command of this.#byId.values()) {
      const isListed = command.group && command.modes.some((mode) => ["", this.mode].includes(mode));
      if (isListed) groups.set(command.group, [...(groups.get(command.group) ?? []), command]);
    }
    const entry = ({ keys, title }) => [h("dt", null, h("kbd", null, keySign(keys[0]))), h("dd", null, title)];
    const section = ([group, commands]) =>
      h("section", null, h("h3", null, group), h("dl", null, commands.flatMap(entry)));
    showDialog("Keys", h("div.keys", null, [...groups].map(section)));
  }

  #onKey(event) {
    const { key } = event;
    // A closed dialog keeps the focus for a moment, and the next key may be quicker.
    const target = event.target.closest("dialog:not([open])") ? document.body : event.target;
    const isTyping = target.matches("input, textarea") || (target.matches("select") && !event.ctrlKey);
    const presses =
      (key === " " && target.matches("button:not(.row)")) || (key === "Enter" && target.matches("button"));
    if (isTyping || presses || event.defaultPrevented || document.querySelector("dialog[open]")) return;
    const candidates = keyNames(event).flatMap((name) => [`${this.mode} ${name}`, ` ${name}`]);
    const command = this.#byKey.get(candidates.find((candidate) => this.#byKey.has(candidate)));
    if (!command) return;
    event.preventDefault();
    command.run(event);
  }
}

const keySign = (key) => key.replace(/Arrow\w+|Escape/, (name) => KEY_SIGNS[name]);

/**
 * What a key may be called, such as "Shift+D", the likeliest first. A digit goes by its place, since AZERTY's 6 types
 * "-" and the German Shift+7 types "/". So does a letter on a keyboard without Latin ones. A sign is taken as typed.
 */
function keyNames({ key, code, altKey, ctrlKey, metaKey, shiftKey }) {
  const modifiers = [altKey && "Alt", (ctrlKey || metaKey) && "Ctrl", shiftKey && "Shift"].filter(Boolean);
  const withModifiers = (name) => [...modifiers, name].join("+");
  const isAltGraph = ctrlKey && altKey;
  const isSign = /^[[\]+\-=,.?/]$/.test(key) && !metaKey && (!ctrlKey || isAltGraph);
  const isForeignLetter = /^\p{L}$/u.test(key) && !/\p{Script=Latin}/u.test(key);
  // AltGr, which some systems report as no modifier at all, makes brackets of the digits.
  const place = "[]".includes(key) ? null : /^Digit(\d)$/.exec(code) || (isForeignLetter && /^Key(.)$/.exec(code));
  const typed = isSign ? key : withModifiers(key === " " ? "Space" : key.length === 1 ? key.toUpperCase() : key);
  return place ? [withModifiers(place[1]), typed] : [typed];
}
