// Everything that can be done is a command, which a key, a button and the list of keys all share.
import { h, icon, showDialog } from "./dom.js";

const KEY_SIGNS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };

export class Commands {
  #byId = new Map();
  #byKey = new Map();

  constructor() {
    document.addEventListener("keydown", (event) => this.#onKey(event));
    // After a click, Space should play rather than press that button again.
    document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
  }

  /** Each command is `id: [keys, what it does, run]`. Without a group, it stays out of the list of keys. */
  add(group, commands) {
    for (const [id, [keys, title, run]] of Object.entries(commands)) {
      const command = { group, keys: keys.split(" ").filter(Boolean), title, run };
      this.#byId.set(id, command);
      for (const key of command.keys) this.#byKey.set(key, command);
    }
  }

  /** With an `icon` and no `text`, it has only the icon. */
  button(id, { icon: iconName, text, look = "" } = {}) {
    const { keys, title, run } = this.#byId.get(id);
    const properties = { title: keys.length ? `${title} (${keySign(keys[0])})` : title, onclick: () => run() };
    if (!text) properties["aria-label"] = title;
    return h(`button${look}#${id}`, properties, iconName && icon(iconName), text);
  }

  showKeys() {
    const groups = new Map();
    for (const command of this.#byId.values()) {
      if (command.group) groups.set(command.group, [...(groups.get(command.group) ?? []), command]);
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
    const presses = key === " " && target.matches("button:not(.row)");
    if (isTyping || presses || event.defaultPrevented || document.querySelector("dialog[open]")) return;
    const command = this.#byKey.get(keyName(event));
    if (!command) return;
    event.preventDefault();
    command.run();
  }
}

const keySign = (key) => key.replace(/Arrow\w+|Escape/, (name) => KEY_SIGNS[name]);

/** Such as "Shift+D". A sign is taken as typed, however the keyboard makes it; a digit goes by its place. */
function keyName(event) {
  const digit = /^Digit(\d)$/.exec(event.code)?.[1];
  const isSign = event.key.length === 1 && !/[a-z\d ]/i.test(event.key);
  if (isSign && "[]+-=,.?/".includes(event.key) && !event.metaKey && !(event.ctrlKey && !event.altKey))
    return event.key;
  const name = digit ?? (event.key === " " ? "Space" : event.key.length === 1 ? event.key.toUpperCase() : event.key);
  return [event.altKey && "Alt", (event.ctrlKey || event.metaKey) && "Ctrl", event.shiftKey && "Shift", name]
    .filter(Boolean)
    .join("+");
}
