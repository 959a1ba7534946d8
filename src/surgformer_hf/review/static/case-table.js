// @ts-check
// The archive's table. Rows are made as they near the screen, so a thousand cases show as fast as ten.
import { clamp, clock, counted, h, percent, showDialog } from "../../results/page/static/dom.js";
import { Painter } from "../../results/page/static/painting.js";
import { named } from "../../results/page/static/phases.js";
import { askToConfirm, askToLeaveOut } from "./case-dialogs.js";

const ROWS_AT_A_TIME = 60;
const STATES = ["problem", "new", "predicted", "in progress", "checked"];
const byText = new Intl.Collator(undefined, { numeric: true }).compare;
export const byValue = (one, other) => Number(one) - Number(other) || byText(one, other);
// Each gives what a row is sorted by. Rows without it come last.
const ORDERS = {
  Case: (row) => row.name,
  Duration: (row, { phase }) => row.durations?.[phase],
  Length: (row) => row.seconds,
  State: (row) => STATES.indexOf(row.state),
  Confidence: (row) => row.rank,
  Column: (row, { column }) => row.columns[column] || null,
};

/** A duration that rests on a prediction never looks like one that a person checked. */
function figure(seconds, basis) {
  return h(`span.figure.${basis}-figure`, { title: basis }, `${basis === "predicted" ? "≈ " : ""}${clock(seconds)}`);
}

export class CaseTable {
  rows = [];
  /** The team's headings. */
  columns = [];
  #head = h("tr");
  #body = h("tbody");
  #empty = h("p.empty");
  #ribbons = new WeakMap();
  #sizes = new ResizeObserver((entries) => {
    for (const { target, contentRect } of entries) this.#draw(target, contentRect);
  });

  /** It keeps its `order`, `sign`, `phase`, `column` and `scroll` in `view`. `onChanged` follows what a row's buttons do. */
  constructor({ phases, project }, view, onChanged) {
    Object.assign(this, { phases, view, onChanged, canLeaveOut: Boolean(project) });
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
    const { order, sign } = this.view;
    const [focused, count] = [this.#body.querySelector(":focus")?.href, this.#body.childElementCount];
    const keyed = rows.map((row) => ({ row, key: ORDERS[order](row, this.view) ?? null }));
    const compare = (one, other) =>
      Number(one === null) - Number(other === null) || (one === null ? 0 : sign * byValue(one, other));
    this.rows = keyed.sort((one, other) => compare(one.key, other.key)).map(({ row }) => row);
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
    const { view } = this;
    const hadFocus = this.#head.contains(document.activeElement);
    const heading = (order, text = order, column = view.column) => {
      const isSorted = order === view.order && column === view.column;
      const state = isSorted ? { "aria-sort": view.sign > 0 ? "ascending" : "descending" } : null;
      const sign = isSorted ? -view.sign : order === "Duration" ? -1 : 1;
      const button = h("button.plain", { onclick: () => this.#reorder({ order, sign, column }) }, text);
      return h(`th.${order.toLowerCase()}-cell`, state, button);
    };
    this.#head.replaceChildren(
      heading("Case"),
      h("th.phases-cell", null, "Phases"),
      ...(view.phase ? [heading("Duration", named(this.phases[view.phase]))] : []),
      ...["Length", "State", "Confidence"].map((order) => heading(order)),
      ...this.columns.map((column) => heading("Column", h("span", { title: column }, column), column)),
      ...(this.canLeaveOut ? [h("th.study-cell", null, "In the study")] : []),
    );
    if (hadFocus) this.#head.querySelector("[aria-sort] button")?.focus();
  }

  #sortByPhase(phase) {
    this.#reorder(phase ? { phase, order: "Duration", sign: -1 } : { phase, order: "Confidence", sign: 1 });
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
    const seconds = row.durations?.[this.view.phase] ?? null;
    const link = h("a", { href: `?case=${row.id}` }, row.name);
    const progress = row.state === "in progress" && row.seconds && Math.floor((100 * row.checkedSeconds) / row.seconds);
    const state = row.isPending ? "reading…" : row.state + (progress ? ` · ${progress}%` : "");
    const showsConfidence = row.confidence !== null && row.state !== "checked";
    const meter = h("span.meter", { style: { "--share": row.confidence } });
    return h(
      "tr",
      { onclick: ({ target }) => target.closest("a, button") || link.click() },
      h("td.case-cell", null, link, row.files > 1 && h("small", null, counted(row.files, "file"))),
      this.#phasesCell(row),
      this.view.phase && h("td.duration-cell", null, seconds !== null && figure(seconds, row.figures)),
      h("td.length-cell", null, row.seconds ? clock(row.seconds) : ""),
      h(
        "td",
        null,
        h("span.state", { "data-state": row.state }, state),
        row.hasDraft ? h("small.draft", null, "Unsaved changes") : row.isSpotCheck && h("small", null, "A spot check"),
      ),
      h("td", null, showsConfidence && (row.isUnfamiliar ? "unknown" : [meter, percent(row.confidence)])),
      this.columns.map((column) => h("td.column-cell", { title: row.columns[column] ?? "" }, row.columns[column])),
      this.canLeaveOut && this.#studyCell(row),
    );
  }

  #phasesCell(row) {
    const ribbon = h("canvas", { role: "img", "aria-label": "Phases over time" });
    this.#ribbons.set(ribbon, row.ribbon);
    this.#sizes.observe(ribbon);
    const remarks = row.problem ? [row.problem] : row.remarks;
    const remark = h(`small.${row.problem ? "problem" : "remark"}`, { title: remarks.join("\n") }, remarks.join(" · "));
    const [verb, onclick] = row.toConfirm
      ? ["Confirm", () => askToConfirm(row.toConfirm, [row], this.onChanged)]
      : ["Details", () => showDialog(row.name, h("p.case-form", null, row.problem))];
    const advice =
      row.problem || row.toConfirm ? h("div.advice", null, remark, h("button", { onclick }, verb)) : remark;
    return h("td", null, row.ribbon.length > 0 && ribbon, remarks.length > 0 && advice);
  }

  #studyCell(row) {
    const onclick = () => askToLeaveOut(row, this.rows, this.onChanged);
    const button = h("button.plain", { onclick }, row.leftOut ? "Left out" : "Leave out…");
    return h("td.study-cell", null, button, row.leftOut && h("small", { title: row.leftOut }, row.leftOut));
  }

  #draw(canvas, { width, height }) {
    const runs = this.#ribbons.get(canvas);
    if (width) new Painter(canvas, 0, runs.at(-1)[1], width, height).ribbon(runs, this.phases);
  }
}
