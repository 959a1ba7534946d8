// @ts-check
// A project's loop: label, train, predict and test. The server does the work, so leaving the page does not stop it.
import { clock, counted, h, percent, showDialog } from "../../results/page/static/dom.js";
import { ask } from "./requests.js";

const POLL_MILLISECONDS = 500;
const STEPS = { label: "Label", train: "Train", predict: "Predict", check: "Test" };
const UNDER_WAY = { waiting: "Waiting for its turn", running: "Getting ready", stopping: "Stopping…" };
const PICTURES = {
  "ribbons.png": "Each case's labels above its prediction",
  "confusion.png": "Which phases are taken for which",
  "durations.png": "Labelled against predicted durations",
  "confidence.png": "Confidence against accuracy",
  "learning-curve.png": "Accuracy by the number of training operations",
};

export class LoopPanel {
  element = h("section#loop", { "aria-label": "Label, train, predict and test" });
  #cards = {};
  #jobs = {};
  #problem = null;
  #timer = null;

  /** `onFinished` is called when a step ends, since the archive has changed then. */
  constructor(onFinished) {
    this.onFinished = onFinished;
    for (const [index, [step, name]] of Object.entries(STEPS).entries()) {
      this.#cards[step] = new StepCard(step, name, index + 1);
      this.element.append(this.#cards[step].element);
    }
    this.#send("loop");
  }

  show(archive) {
    this.archive = archive;
    const { rows, suggestions, project } = archive;
    const checked = rows.filter((row) => row.state === "checked").length;
    const next = suggestions[0];
    this.#cards.label.show({
      text: rows.length ? `${checked} of ${counted(rows.length, "case")} checked` : "No recordings yet",
      action: ["Next case", next && (() => location.assign(`?case=${next.id}`))],
      isNext: project.next === "label",
    });
    for (const [step, idle] of Object.entries(idleSteps(project))) this.#showStep(step, idle, project.next === step);
  }

  #showStep(step, { text, can, result }, isNext) {
    const [card, job] = [this.#cards[step], this.#jobs[step]];
    const isBusy = Object.values(this.#jobs).some(({ state }) => state in UNDER_WAY);
    const report = job && (job.error || job.lines.length > 0) && (() => showReport(card.name, this.#jobs[step]));
    if (job?.state in UNDER_WAY) {
      // Cancel is never where the step's own button is, so a double click on that cannot reach it.
      const cancel = job.state !== "stopping" && (() => this.#send(`loop/${step}`, "DELETE", step));
      card.show({ ...progressOf(job), state: job.state, action: [card.name], link: ["Cancel", cancel] });
      return;
    }
    const refused = job?.lines.filter(([kind]) => kind === "failed").length;
    const problem = this.#problem?.step === step ? this.#problem.message : job?.state === "failed" && job.error;
    const remark =
      job?.state === "cancelled" ? "Cancelled" : refused && `${counted(refused, "case")} could not be used`;
    card.show({
      text: problem || [remark, text].filter(Boolean).join(" · "),
      state: problem ? "failed" : job?.state,
      action: [card.name, can && (() => this.#send(`loop/${step}`, "POST", step))],
      link: result && !problem ? ["Result", () => showCheck(result)] : ["Details", report],
      isNext: isNext && !isBusy,
    });
  }

  async #send(address, method, step) {
    const running = (jobs) => Object.keys(jobs).filter((each) => jobs[each].state in UNDER_WAY);
    try {
      const [jobs, before] = [await ask(address, method), running(this.#jobs)];
      [this.#jobs, this.#problem] = [jobs, null];
      if (before.some((each) => !running(jobs).includes(each))) this.onFinished();
    } catch ({ message, status }) {
      if (!status) this.#jobs = {}; // The app is gone, and its steps end with it.
      this.#problem = { step, message };
    }
    if (this.archive) this.show(this.archive);
    clearTimeout(this.#timer);
    // Another tab may start a step too.
    this.#timer = setTimeout(() => this.#send("loop"), (running(this.#jobs).length ? 1 : 10) * POLL_MILLISECONDS);
  }
}

/** Its elements stay while its content changes, so that a click or the focus is never lost. */
class StepCard {
  #text = h("p");
  #bar = h("progress");
  #button = h("button.act");
  #link = h("button.plain.more");

  constructor(step, name, number) {
    this.name = name;
    const heading = h("h2", null, h("span.number", { "aria-hidden": true }, number), name);
    const header = h("header", null, heading, this.#link, this.#button);
    this.element = h(
      `div.card.step#${step}-step`,
      { role: "group", "aria-label": name },
      header,
      this.#text,
      this.#bar,
    );
  }

  show({ text, state = "idle", share = 0, action: [verb, act], link: [linkText, open] = [], isNext = false }) {
    this.element.dataset.state = state;
    Object.assign(this.#text, { textContent: text, title: text });
    this.#bar.hidden = state !== "running";
    this.#bar.value = share;
    if (this.#button.textContent !== verb) this.#button.textContent = verb;
    Object.assign(this.#button, { onclick: act || null, disabled: !act });
    this.#button.classList.toggle("primary", isNext && Boolean(act));
    if (this.#link.textContent !== linkText) this.#link.textContent = linkText;
    Object.assign(this.#link, { onclick: open || null, hidden: !open });
  }
}

/** For each step that is not under way: where it stands, and whether it can be run. */
function idleSteps({ next, labelled, hasModel, whyRetrain, unpredicted, check, isCheckCurrent }) {
  if (!next) return { train: { text: "…" }, predict: { text: "…" }, check: { text: "…" } };
  let train = labelled ? `Ready, with ${counted(labelled, "labelled case")}` : "Label a case first";
  let predict = "Train a model first";
  if (hasModel) {
    train = whyRetrain ?? "The model is up to date";
    predict = unpredicted ? `${counted(unpredicted, "case")} to predict` : "All cases are predicted";
  }
  let checking = labelled > 1 ? "See how often the model is right" : "Needs two labelled cases";
  if (check) {
    checking = `${Math.round(check.accuracy)}% right ${isCheckCurrent ? "on unseen cases" : "before the last changes"}`;
  }
  return {
    train: { text: train, can: labelled > 0 },
    predict: { text: predict, can: hasModel },
    check: { text: checking, can: labelled > 1, result: check },
  };
}

/** A step goes through stages, such as encoding and then choosing settings, and each has its own share. */
function progressOf({ state, stage, share, seconds }) {
  if (state !== "running") return { text: UNDER_WAY[state] };
  const left = share > 0.02 && share < 1 && seconds > 5 && `, about ${clock((seconds * (1 - share)) / share)} left`;
  return { text: `${percent(share)}${left || ""} · ${stage ?? UNDER_WAY.running}`, share };
}

function showReport(name, { error, lines }) {
  const line = ([kind, text]) => h("li", { "data-kind": kind }, text);
  showDialog(name, h("ul.report", null, [...lines, ...(error ? [["failed", error]] : [])].map(line)));
}

function showCheck({ accuracy, jaccard, interval, cases, verdict, warnings, pictures }) {
  const score = (value, name) => h("div", null, h("b", null, `${Math.round(value)}%`), h("small", null, name));
  const range = interval ? `, likely ${interval.map(Math.round).join(" to ")}%` : "";
  const phaseRow = ({ phase, videos, jaccard: overlap, grade, remark }) =>
    h(
      "tr",
      null,
      h("td", null, phase),
      h("td", null, videos),
      h("td", null, overlap === null ? "" : `${Math.round(overlap)}%`),
      h("td", null, h("span.state", { "data-grade": grade }, grade), " ", h("small", null, remark)),
    );
  const headings = ["Phase", "Cases", "Overlap", ""].map((heading) => h("th", null, heading));
  const sentences = [verdict?.summary, verdict?.confidence, verdict?.more_labels].filter(Boolean);
  showDialog(
    `The model, tested on ${counted(cases, "case")} that it had not seen`,
    h(
      "div#verdict",
      null,
      h("div.scores", null, score(accuracy, `of the time right${range}`), score(jaccard, "overlap with the labels")),
      sentences.map((sentence) => h("p", null, sentence)),
      warnings.map((warning) => h("p.banner.note", null, warning)),
      verdict && h("table", null, h("tr", null, headings), verdict.phases.map(phaseRow)),
      pictures.map((name) => h("img", { src: `check/${name}`, alt: PICTURES[name] })),
    ),
  );
}
