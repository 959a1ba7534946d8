// @ts-check
// The list of all cases, least certain first, which follows the folders as they change.
import { Commands } from "../../results/page/static/commands.js";
import { clock, counted, h } from "../../results/page/static/dom.js";
import { named, withSymbols } from "../../results/page/static/phases.js";
import { LoopPanel } from "./archive-loop.js";
import { askToAttach, askToConfirm } from "./case-dialogs.js";
import { byValue, CaseTable } from "./case-table.js";
import { keptInTab } from "./kept-in-tab.js";
import { request } from "./requests.js";
import { draftKeys } from "./saver.js";

const FILTERS = {
  All: () => true,
  New: (row) => row.state === "new",
  Predicted: (row) => row.state === "predicted",
  "In progress": (row) => row.state === "in progress",
  Checked: (row) => row.state === "checked",
  Unusual: (row) => row.remarks.length > 0,
  Problem: (row) => row.state === "problem",
  "Left out": (row) => row.leftOut,
};
const FIRST_VIEW = {
  search: "",
  filter: "All",
  values: {},
  order: "Confidence",
  sign: 1,
  phase: "",
  column: "",
  scroll: 0,
};
const MOST_VALUES_TO_CHOOSE = 30;
const WAITING = {
  recording: "have labels that were made for other recordings",
  gaps: "have labels that leave some time out",
  phases: "were labelled before a phase was added",
};
const LEAST_PAUSE_MILLISECONDS = 2000;
// A large archive is looked at less often, so that the server spends no more than this share of its time on it.
const BUSY_SHARE = 0.1;

export async function showArchive() {
  const archive = await fetchArchive();
  const screen = new ArchiveScreen(archive);
  screen.show(archive);
  screen.table.scrollTo(screen.view.scroll);
  screen.follow();
}

class ArchiveScreen {
  /** The search, filter, order and scroll position, which last for as long as the tab does. */
  view = keptInTab("archive", FIRST_VIEW);
  #facts = h("p.facts");
  #notes = h("div#notes");
  #offline = h("div.banner.error", { role: "alert", hidden: true });
  #filters = h("div.filters", { role: "group", "aria-label": "Show" });
  #choices = h("div.choices");
  #suggestions = h("section#suggestions", { "aria-label": "Label next" });
  #wake = () => {};

  constructor(archive) {
    const [{ view }, { folder, project }] = [this, archive];
    this.table = new CaseTable(archive, view, () => this.#wake());
    this.loop = project && new LoopPanel(() => this.#wake());

    const search = h("input#search", { type: "search", placeholder: "Search cases", "aria-label": "Search cases" });
    search.value = view.search;
    search.oninput = () => this.#narrow({ search: search.value });
    search.onkeydown = ({ key }) => {
      if (["Enter", "ArrowDown"].includes(key)) setTimeout(() => this.table.move(0));
    };
    for (const filter of Object.keys(FILTERS)) {
      this.#filters.append(h("button", { onclick: () => this.#narrow({ filter }) }, filter, h("span.count")));
    }
    const commands = new Commands();
    commands.add("Cases", {
      find: ["S /", "Search", () => search.focus()],
      down: ["ArrowDown", "Next case; Enter opens it", () => this.table.move(1)],
      up: ["ArrowUp", "Previous case", () => this.table.move(-1)],
      suggested: ["N", "Open the case to label next", () => this.#suggestions.querySelector("a")?.click()],
      export: ["E", "Export the table as it is shown", () => exportTable(this.table.rows)],
      keys: ["?", "List the keys", () => commands.showKeys()],
    });
    const buttons = [
      commands.button("keys", { icon: "keys", look: ".plain" }),
      commands.button("export", { icon: "download", text: "Export" }),
      h("a.button#study", { href: "?study", title: "Phase durations by group, as a table and figures" }, "Study"),
    ];
    const bar = h("div.bar", null, search, this.#filters, this.#choices, this.table.phaseChoice);
    const disclaimer = h("small#disclaimer", null, "Research software, not a medical device.");
    const footer = h("footer", null, h("small#phase-key", null, archive.phases.map(named)), disclaimer);
    document.body.classList.add("archive");
    document.body.append(
      h("header#top", null, h("h1", null, project ? folder : "Surgformer review"), this.#facts, buttons),
      this.#offline,
      this.#notes,
      h(
        "main",
        null,
        this.loop?.element,
        this.#suggestions,
        h("section.card#cases", { "aria-label": "Cases" }, bar, this.table.element, footer),
      ),
    );
  }

  show(archive) {
    this.archive = archive;
    const { rows, folder, project, suggestions } = archive;
    const [pending, seconds] = [rows.filter((row) => row.isPending), rows.reduce((sum, row) => sum + row.seconds, 0)];
    const length = seconds < 36000 ? clock(seconds) : counted(Math.round(seconds / 3600), "hour");
    const size = pending.length ? `still reading ${pending.length}…` : `${length} of video`;
    const facts = [counted(rows.length, "case"), rows.length && size, !project && `labels are saved in “${folder}”`];
    this.#facts.textContent = facts.filter(Boolean).join(" · ");
    this.#showNotes(archive);
    this.#showChoices(archive);
    this.table.columns = archive.columns;
    const suggestion = ({ id, name, why }) =>
      h("li", null, h("a", { href: `?case=${id}` }, name), h("small", { title: why }, why));
    this.#suggestions.hidden = !suggestions.length;
    this.#suggestions.replaceChildren(h("h2", null, "Label next"), h("ol", null, suggestions.map(suggestion)));
    this.loop?.show(archive);
    this.#narrow({});
  }

  /** Asks again and again, but not while the tab is hidden. */
  async follow() {
    document.addEventListener("visibilitychange", () => this.#wake());
    for (let took = 0; ; ) {
      const isReading = this.#offline.hidden && this.archive.rows.some((row) => row.isPending);
      await new Promise((resolve) => {
        this.#wake = resolve;
        setTimeout(resolve, isReading ? took : Math.max(LEAST_PAUSE_MILLISECONDS, took / BUSY_SHARE));
      });
      if (document.hidden) continue;
      const began = performance.now();
      const archive = await fetchArchive().catch((error) => error);
      took = performance.now() - began;
      this.#offline.hidden = !(archive instanceof Error);
      if (archive instanceof Error) this.#offline.textContent = archive.message;
      else if (archive.version !== this.archive.version) this.show(archive);
    }
  }

  #showNotes({ notes, strays, rows }) {
    const banner = (text, verb, onclick) =>
      h("div.banner.note", null, h("span", null, text), verb && h("button", { onclick }, verb));
    const attach = () => askToAttach(strays, rows, () => this.#wake());
    const confirmations = Object.entries(WAITING).flatMap(([doubt, predicate]) => {
      const waiting = rows.filter((row) => row.toConfirm === doubt);
      const confirm = () => askToConfirm(doubt, waiting, () => this.#wake());
      return waiting.length > 1
        ? [banner(`${counted(waiting.length, "case")} ${predicate}.`, "Confirm all", confirm)]
        : [];
    });
    const others = notes.map((note) => banner(note, note.endsWith("press Attach") && "Attach", attach));
    this.#notes.replaceChildren(...others, ...confirmations);
  }

  /** A filter for each of the team's columns that has few values. It is left alone while those stay the same. */
  #showChoices({ rows, columns }) {
    const valuesOf = (column) => new Map(rows.map((row) => [folded(row.columns[column]), row.columns[column]]));
    const choices = columns
      .map((column) => [column, [...valuesOf(column)].sort(([one], [other]) => byValue(one, other))])
      .filter(([, values]) => values.length > 1 && values.length <= Math.min(MOST_VALUES_TO_CHOOSE, rows.length - 1));
    if (JSON.stringify(choices) === this.#choices.dataset.shown) return;
    this.#choices.dataset.shown = JSON.stringify(choices);
    const select = ([column, values]) => {
      const options = values.map(([key, text]) => h("option", { value: `=${key}` }, text || "(none)"));
      const element = h("select", {
        name: column,
        "aria-label": `Filter by ${column}`,
        onchange: () => this.#choose(),
      });
      element.append(h("option", { value: "" }, `Any ${column}`), ...options);
      element.value = options.find(({ value }) => value === this.view.values[column])?.value ?? "";
      return element;
    };
    this.#choices.replaceChildren(...choices.map(select));
    this.view.values = this.#chosenValues;
  }

  get #chosenValues() {
    const chosen = [...this.#choices.querySelectorAll("select")].filter(({ value }) => value);
    return Object.fromEntries(chosen.map(({ name, value }) => [name, value]));
  }

  #choose() {
    this.#narrow({ values: this.#chosenValues });
  }

  #narrow(change) {
    const { search, filter, values } = Object.assign(this.view, change);
    const { rows, videos } = this.archive;
    const words = folded(search).split(/\s+/);
    const found = rows.filter(({ name, columns }) => {
      const text = folded([name, ...Object.values(columns)].join("\n"));
      const hasValues = Object.entries(values).every(([column, value]) => `=${folded(columns[column])}` === value);
      return hasValues && words.every((word) => text.includes(word));
    });
    const empty = `There are no recordings yet. Copy them into ${videos.join(" or ")}, and they appear here.`;
    this.table.show(found.filter(FILTERS[filter]), rows.length ? "No case fits." : empty);
    for (const [index, [name, fits]] of Object.entries(FILTERS).entries()) {
      const button = this.#filters.children[index];
      button.setAttribute("aria-pressed", name === filter);
      button.lastChild.textContent = found.filter(fits).length.toLocaleString("en");
      button.hidden = !["All", filter].includes(name) && !rows.some(fits);
    }
  }
}

const folded = (text = "") => text.normalize().toLowerCase();

async function fetchArchive() {
  const text = await (await request("archive")).text();
  const [archive, drafts] = [JSON.parse(text), draftKeys()];
  for (const [rank, row] of archive.rows.entries()) Object.assign(row, { rank, hasDraft: drafts.has(row.key) });
  return { ...archive, phases: withSymbols(archive.phases), version: text + [...drafts] };
}

async function exportTable(rows) {
  const table = await (await request("archive/export", "POST", { ids: rows.map(({ id }) => id) })).blob();
  // Not "cases.csv", which in a project's folder is the team's own table.
  h("a", { href: URL.createObjectURL(table), download: "archive.csv" }).click();
}
