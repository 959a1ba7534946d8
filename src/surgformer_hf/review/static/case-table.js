// The archive's table. Rows are made as they near the screen, so a thousand cases show as fast as ten.
import { clamp, clock, counted, h, percent } from "../../results/page/static/dom.js";
import { Painter } from "../../results/page/static/painting.js";

const ROWS_AT_A_TIME = 60;
const STATES = ["new", "predicted", "in progress", "checked"];
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const ORDERS = {
  Case: (one, other) => byName(one.name, other.name),
  Phases: null,
  Length: (one, other) => one.seconds - other.seconds,
  State: (one, other) => STATES.indexOf(one.state) - STATES.indexOf(other.state),
  Doubt: (one, other) => other.rank - one.rank,
};

export class CaseTable {
  rows = [];
  #body = h("tbody");
  #order = { column: "Doubt", sign: -1 };
  #ribbons = new WeakMap();
  #sizes = new ResizeObserver((entries) => {
    for (const { target, contentRect } of entries) this.#draw(target, contentRect);
  });

  constructor(phases) {
    this.phases = phases;
    const sortButton = (column) => h("button.plain", { onclick: () => this.#sortBy(column) }, column);
    this.headings = Object.keys(ORDERS).map((column) => h("th", null, ORDERS[column] ? sortButton(column) : column));
    this.empty = h("p.empty", null, "No case fits.");
    const table = h("table", null, h("thead", null, h("tr", null, this.headings)), this.#body);
    this.element = h("div.scroller", { tabIndex: -1, onscroll: () => this.#extend() }, table, this.empty);
  }

  set(rows) {
    const { column, sign } = this.#order;
    const [focused, count] = [this.#body.querySelector(":focus")?.href, this.#body.childElementCount];
    this.rows = rows.toSorted((one, other) => sign * ORDERS[column](one, other));
    for (const heading of this.headings) {
      heading.ariaSort = heading.textContent === column ? (sign > 0 ? "ascending" : "descending") : null;
    }
    this.empty.hidden = rows.length > 0;
    this.#sizes.disconnect();
    this.#body.replaceChildren(...this.rows.slice(0, Math.max(count, ROWS_AT_A_TIME)).map((row) => this.#row(row)));
    this.#links.find(({ href }) => href === focused)?.focus();
  }

  /** Moves the focus through the cases. */
  move(by) {
    const links = this.#links;
    links[clamp(links.indexOf(document.activeElement) + by, 0, links.length - 1)]?.focus();
  }

  get #links() {
    return [...this.#body.querySelectorAll("a")];
  }

  #sortBy(column) {
    this.#order = { column, sign: column === this.#order.column ? -this.#order.sign : column === "Doubt" ? -1 : 1 };
    this.element.scrollTop = 0;
    this.set(this.rows);
  }

  #extend() {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    if (scrollTop + 2 * clientHeight < scrollHeight) return;
    const count = this.#body.childElementCount;
    this.#body.append(...this.rows.slice(count, count + ROWS_AT_A_TIME).map((row) => this.#row(row)));
  }

  #row(row) {
    const link = h("a", { href: `?case=${row.id}`, title: row.name }, row.name);
    const ribbon = h("canvas", { role: "img", "aria-label": "Phases over time" });
    this.#ribbons.set(ribbon, row.ribbon);
    this.#sizes.observe(ribbon);
    const remarks = row.problem ? [row.problem] : row.remarks;
    const remark = h(`small.${row.problem ? "problem" : "remark"}`, { title: remarks.join("\n") }, remarks.join(" · "));
    const progress = row.state === "in progress" ? ` · ${Math.floor((100 * row.checkedSeconds) / row.seconds)}%` : "";
    const meter = h("span.meter", { style: { "--share": Math.min(2 * row.doubt, 1) } });
    return h(
      "tr",
      { onclick: (event) => event.target === link || link.click() },
      h("td", null, link, row.files > 1 && h("small", null, counted(row.files, "file"))),
      h("td", null, ribbon, remarks.length > 0 && remark),
      h("td", null, row.seconds ? clock(row.seconds) : ""),
      h("td", null, h("span.state", { "data-state": row.state }, row.state + progress)),
      h("td", null, row.doubt === null ? (row.isPending ? "…" : "") : [meter, percent(row.doubt)]),
    );
  }

  #draw(canvas, { width, height }) {
    const runs = this.#ribbons.get(canvas);
    if (runs.length && width) new Painter(canvas, 0, runs.at(-1)[1], width, height).ribbon(runs, this.phases);
  }
}
