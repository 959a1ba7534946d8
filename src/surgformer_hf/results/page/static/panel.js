// @ts-check
// The tabs beside the video, and the lists of stretches in them.
import { clock, h } from "./dom.js";
import { indexAt } from "./phases.js";

export class Panel {
  #tabs = [];

  constructor() {
    this.bar = h("div.tabs", { role: "tablist" });
    this.element = h("aside.card#panel", null, this.bar);
  }

  /** Returns a function that sets the count on the tab. */
  add(title, content, onShown = () => {}) {
    const count = h("span.count");
    const tab = h("button", { role: "tab", onclick: () => this.show(title) }, title, count);
    const page = h("section", { role: "tabpanel", "aria-label": title }, h("h2.printed", null, title), content);
    this.#tabs.push({ title, tab, page, onShown });
    this.bar.append(tab);
    this.element.append(page);
    this.show(this.#tabs[0].title);
    return (number) => count.replaceChildren(number.toLocaleString("en"));
  }

  show(wanted) {
    for (const { title, tab, page } of this.#tabs) {
      tab.ariaSelected = title === wanted;
      page.classList.toggle("shown", title === wanted);
    }
    this.#tabs.find(({ title }) => title === wanted).onShown();
  }
}

/** Rows that stay the same are kept, so that an edit among thousands of segments costs only its own. */
export class StretchList {
  #rows = new Map();
  #stretches = [];
  #current = null;

  /** A stretch is an array that starts with its start and end; `describe` gives a row's lead, title and remark. */
  constructor(id, player, empty, describe) {
    this.player = player;
    this.describe = describe;
    this.element = h(`div.list#${id}`, { "data-empty": empty });
    player.addEventListener("time", () => this.follow());
  }

  set(stretches) {
    const rows = new Map();
    for (const stretch of stretches) rows.set(stretch.join(), this.#rows.get(stretch.join()) ?? this.#row(stretch));
    for (const [key, row] of this.#rows) if (!rows.has(key)) row.remove();
    let following = this.element.firstChild;
    for (const row of rows.values()) {
      if (row === following) following = row.nextSibling;
      else this.element.insertBefore(row, following);
    }
    [this.#rows, this.#stretches] = [rows, stretches];
    this.follow();
  }

  /** Only the row at the playhead is a tab stop; the keys that move the playhead move through the list. */
  follow(mustScroll = false) {
    const stretch = this.#stretches[Math.max(indexAt(this.#stretches, this.player.time), 0)];
    const row = this.#rows.get(stretch?.join());
    if (row !== this.#current) this.#current?.removeAttribute("aria-current");
    if (!row) return;
    row.ariaCurrent = stretch[0] <= this.player.time && this.player.time < stretch[1];
    if (row === this.#current && !mustScroll) return;
    if (this.#current) this.#current.tabIndex = -1;
    if (this.element.contains(document.activeElement)) row.focus({ preventScroll: true });
    [this.#current, row.tabIndex] = [row, 0];

    const { scrollTop, clientHeight } = this.element;
    const isInView = row.offsetTop >= scrollTop && row.offsetTop + row.offsetHeight <= scrollTop + clientHeight;
    if (!isInView) this.element.scrollTop = row.offsetTop - clientHeight / 3;
  }

  #row(stretch) {
    const [start, end] = stretch;
    const [lead, title, remark] = this.describe(stretch);
    const text = h(
      "span.text",
      null,
      title,
      h("small", null, `${clock(start)} – ${clock(end)} · ${length(end - start)}`),
    );
    return h("button.row", { tabIndex: -1, onclick: () => this.player.seek(start) }, lead, text, remark);
  }
}

const length = (seconds) => (seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`);
