// The archive's table. Rows are made as they near the screen, so a thousand cases show as fast as ten.
import { clamp, clock, counted, h, percent } from "../../results/page/static/dom.js";
import { Painter } from "../../results/page/static/painting.js";
import { named } from "../../results/page/static/phases.js";

const ROWS_AT_A_TIME = 60;
const STATES = ["new", "predicted", "in progress", "checked"];
export const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const ORDERS = {
  Case: (one, other) => byName(one.name, other.name),
  Duration: (one, other, phase) => one.durations[phase] - other.durations[phase],
  Length: (one, other) => one.seconds - other.seconds,
  State: (one, other) => STATES.indexOf(one.state) - STATES.indexOf(other.state),
  Doubt: (one, other) => other.rank - one.rank,
};

/** A duration that rests on a prediction never looks like one that a person checked. */
export function figure(seconds, basis) {
  return h(`span.figure.${basis}-figure`, { title: basis }, `${basis === "predicted" ? "≈ " : ""}${clock(seconds)}`);
}

export class CaseTable {
  rows = [];
  #head = h("tr");
  #body = h("tbody");
  #empty = h("p.empty");
  #ribbons = new WeakMap();
  #sizes = new ResizeObserver((entries) => {
    for (const { target, contentRect } of entries) this.#draw(target, contentRect);
  });

  /** It keeps its `order`, `sign`, `phase` and `scroll` in `view`. */
  constructor(phases, view) {
    Object.assign(this, { phases, view });
    const table = h("table", null, h("thead", null, this.#head), this.#body);
    this.element = h("div.scroller", { tabIndex: -1, onscroll: () => this.#scrolled() }, table, this.#empty);
    this.phaseChoice = h(
      "select#sort-phase",
      { "aria-label": "Sort by a phase's duration", onchange: ({ target }) => this.#sortByPhase(target.value) },
      h("option", { value: "" }, "Sort by a phase…"),
      phases.map(({ id, name }) => h("option", { value: id }, name)),
    );
    this.phaseChoice.value = view.phase;
  }

  /** `nothing` is what it says in place of no rows. */
  show(rows, nothing = this.#empty.textContent) {
    const { order, sign, phase } = this.view;
    const [focused, count] = [this.#body.querySelector(":focus")?.href, this.#body.childElementCount];
    const isUnknown = (row) => order === "Duration" && !row.figures;
    this.rows = [...rows].sort(
      (one, other) => isUnknown(one) - isUnknown(other) || sign * ORDERS[order](one, other, phase),
    );
    Object.assign(this.#empty, { hidden: rows.length > 0, textContent: nothing });
    this.#drawHeadings();
    this.#sizes.disconnect();
    this.#body.replaceChildren(...this.rows.slice(0, Math.max(count, ROWS_AT_A_TIME)).map((row) => this.#row(row)));
    this.#links.find(({ href }) => href === focused)?.focus({ preventScroll: true });
  }

  scrollTo(top) {
    const { element } = this;
    const lacksRows = () => element.scrollHeight < top + element.clientHeight;
    while (lacksRows() && this.#body.childElementCount < this.rows.length) this.#extend();
    element.scrollTop = top;
  }

  /** Moves the focus through the cases. */
  move(by) {
    const links = this.#links;
    links[clamp(links.indexOf(document.activeElement) + by, 0, links.length - 1)]?.focus();
  }

  get #links() {
    return [...this.#body.querySelectorAll("a")];
  }

  #drawHeadings() {
    const { order, sign, phase } = this.view;
    const hadFocus = this.#head.contains(document.activeElement);
    const heading = (column, text = column) => {
      const state = column === order ? { "aria-sort": sign > 0 ? "ascending" : "descending" } : null;
      return h(
        `th.${column.toLowerCase()}-cell`,
        state,
        h("button.plain", { onclick: () => this.#sortBy(column) }, text),
      );
    };
    const duration = phase ? [heading("Duration", named(this.phases[phase]))] : [];
    const others = ["Length", "State", "Doubt"].map((column) => heading(column));
    this.#head.replaceChildren(heading("Case"), h("th", null, "Phases"), ...duration, ...others);
    if (hadFocus) this.#head.querySelector("[aria-sort] button").focus();
  }

  #sortBy(order) {
    const firstSign = ["Doubt", "Duration"].includes(order) ? -1 : 1;
    this.#reorder({ order, sign: order === this.view.order ? -this.view.sign : firstSign });
  }

  #sortByPhase(phase) {
    this.#reorder({ phase, order: phase ? "Duration" : "Doubt", sign: -1 });
  }

  #reorder(change) {
    Object.assign(this.view, change);
    this.element.scrollTop = 0;
    this.show(this.rows);
  }

  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    this.view.scroll = scrollTop;
    if (scrollTop + 2 * clientHeight >= scrollHeight) this.#extend();
  }

  #extend() {
    const count = this.#body.childElementCount;
    this.#body.append(...this.rows.slice(count, count + ROWS_AT_A_TIME).map((row) => this.#row(row)));
  }

  #row(row) {
    const { phase } = this.view;
    const link = h("a", { href: `?case=${row.id}` }, row.name);
    const ribbon = h("canvas", { role: "img", "aria-label": "Phases over time" });
    this.#ribbons.set(ribbon, row.ribbon);
    this.#sizes.observe(ribbon);
    const remarks = row.problem ? [row.problem] : row.remarks;
    const remark = h(`small.${row.problem ? "problem" : "remark"}`, { title: remarks.join("\n") }, remarks.join(" · "));
    const progress = row.state === "in progress" ? ` · ${Math.floor((100 * row.checkedSeconds) / row.seconds)}%` : "";
    const state = h("span.state", { "data-state": row.state }, row.isPending ? "reading…" : row.state + progress);
    const meter = h("span.meter", { style: { "--share": Math.min(2 * row.doubt, 1) } });
    const showsDoubt = row.doubt !== null && row.state !== "checked";
    return h(
      "tr",
      { onclick: (event) => event.target === link || link.click() },
      h("td.case-cell", null, link, row.files > 1 && h("small", null, counted(row.files, "file"))),
      h("td", null, row.ribbon.length > 0 && ribbon, remarks.length > 0 && remark),
      phase && h("td.duration-cell", null, row.figures && figure(row.durations[phase], row.figures)),
      h("td.length-cell", null, row.seconds ? clock(row.seconds) : ""),
      h("td", null, state, row.hasDraft && h("small.draft", null, "Unsaved changes")),
      h("td", null, showsDoubt && (row.isUnfamiliar ? "unknown" : [meter, percent(row.doubt)])),
    );
  }

  #draw(canvas, { width, height }) {
    const runs = this.#ribbons.get(canvas);
    if (width) new Painter(canvas, 0, runs.at(-1)[1], width, height).ribbon(runs, this.phases);
  }
}
