// Guided labelling: one moment of the recording at a time, and one key to say which phase it is.
import { clamp, clock, counted, h, icon } from "../../results/page/static/dom.js";
import { named, PHASE_KEYS } from "../../results/page/static/phases.js";
import { QuizRibbon } from "./quiz-ribbon.js";

const AROUND_SECONDS = 2;
const STILL_MILLISECONDS = 700;
const BASES = {
  model: "from your answers and the model",
  prediction: "from your answers and the prediction",
  order: "from your answers and the order of the phases",
};

/** While a question is open, nothing on the screen says what the model or the guide takes that moment for. */
export class Quiz {
  isOpen = false;
  /** The second that is asked about: the guide's, or one that the person has moved to. Null when none is. */
  second = null;
  #isSettling = false;
  /** Whether the picture of `second` has been on screen. Until then, a key would answer for one that nobody saw. */
  #isShown = false;
  #returnTo = null;
  #replayEnd = null;
  #replayTimer = null;

  /** `finish` marks the case as checked. */
  constructor(view, editor, guide, finish) {
    Object.assign(this, { view, editor, guide, player: view.player });
    this.#addCommands(finish);
    this.#build();
    guide.addEventListener("change", () => this.isOpen && this.#next());
    editor.addEventListener("edit", () => this.isOpen && this.#wait());
    this.player.addEventListener("time", () => this.#followReplay());
    this.player.addEventListener("shown", () => {
      if (!this.isOpen || this.second === null || this.guide.isBusy) return;
      this.#isShown = !this.player.trouble;
      this.card.dataset.state = "asking";
    });
  }

  open(isOpen) {
    this.isOpen = isOpen;
    this.#stopReplay();
    this.player.setSpeed(1);
    this.player.restAt(this.second ?? this.player.time);
    this.#setSecond(null);
    this.guide.isAsking = isOpen;
    if (isOpen) this.#wait();
  }

  /** Any second may be answered, and the answer is always about the one on screen. */
  lookAt(second) {
    const within = clamp(Math.floor(second), 0, this.player.seconds - 1);
    if (this.guide.advice) this.#ask(within);
    else this.player.restAt(within);
  }

  /** The question that was answered comes back, whatever the guide would ask now. */
  undo() {
    this.#returnTo = this.editor.labels.checked ? null : (this.editor.past.at(-1)?.second ?? null);
    this.#stopReplay();
    this.editor.undo();
    if (this.#returnTo !== null) this.view.say(`Took back the answer for ${clock(this.#returnTo)}`);
  }

  #answer(phase, event) {
    const { editor, second } = this;
    const canSkip = phase === null && this.player.trouble;
    if (second === null || event?.repeat || this.guide.isBusy || !(this.#isShown || canSkip)) return;
    if (phase === null) {
      editor.apply(editor.labels.withSkip(second), `Could not tell ${clock(second)}`, second);
    } else {
      editor.apply(editor.labels.withAnswer(second, phase.id), `${phase.name} at ${clock(second)}`, second);
      this.buttons[phase.id].animate({ background: [phase.colour, "#fff"] }, { duration: 260, easing: "ease-out" });
    }
    // Over the next picture, the answer would read as its caption.
    this.view.toast.replaceChildren();
    this.last.replaceChildren(`${clock(second)} was`, phase ? named(phase) : " unclear");
    if (this.card.dataset.state !== "waiting") this.guide.update(); // The same answer again changed no label.
  }

  #wait() {
    this.#stopReplay();
    this.last.replaceChildren();
    this.card.dataset.state = "waiting";
  }

  #next() {
    const { advice } = this.guide;
    const asked = this.#returnTo ?? advice?.question ?? (this.#isSettling ? advice?.boundaryQuestion : null);
    this.#returnTo = null;
    this.#showAccuracy();
    if (advice && !this.guide.problem && asked !== null) {
      this.#ask(asked);
      const isCalm = this.#isSettling || matchMedia("(prefers-reduced-motion)").matches;
      if (!isCalm) this.#replayTimer = setTimeout(() => this.#isShown && this.#replay(), STILL_MILLISECONDS);
    } else {
      this.player.restAt(this.second ?? this.player.time);
      this.#setSecond(null);
      this.#conclude();
    }
  }

  #ask(second) {
    const { labels } = this.editor;
    const isBoundary = this.#isSettling && this.guide.advice.question === null;
    this.#stopReplay();
    this.#isShown = false;
    this.#setSecond(second);
    this.player.restAt(second);
    const number = labels.answers.length + labels.skipped.length + 1;
    this.count.textContent = `Question ${number}${isBoundary ? " · settling a boundary" : ""}`;
    this.moment.textContent = clock(second);
    [this.question.hidden, this.ending.hidden] = [false, true];
    this.card.dataset.state = "waiting";
  }

  #setSecond(second) {
    this.second = second;
    this.view.asked = second;
    this.card.dataset.second = second ?? "";
    this.ribbon.show(this.editor.labels, this.guide.advice, second);
    this.player.dispatchEvent(new Event("time"));
  }

  /** Plays the seconds around the moment, and comes to rest on it. Stills would only repeat the filmstrip. */
  #replay() {
    if (this.second === null || this.player.isStandingIn) return;
    this.#stopReplay();
    this.player.playFrom(Math.max(this.second - AROUND_SECONDS, 0));
    this.#replayEnd = Math.min(this.second + AROUND_SECONDS + 0.5, this.player.seconds - 1);
  }

  #followReplay() {
    if (this.#replayEnd === null || (this.player.playing && this.player.time < this.#replayEnd)) return;
    this.#stopReplay();
    this.player.restAt(this.second);
  }

  #stopReplay() {
    clearTimeout(this.#replayTimer);
    this.#replayEnd = null;
  }

  #showAccuracy() {
    const { advice } = this.guide;
    const percent = advice ? Math.floor(100 * advice.expectedAccuracy) : null;
    this.accuracy.hidden = !advice;
    this.accuracy.style.setProperty("--percent", percent);
    this.accuracy.querySelector("b").textContent = `${percent}%`;
    this.accuracy.querySelector("small").textContent = BASES[advice?.basis];
  }

  #conclude() {
    const { advice, problem } = this.guide;
    const { labels, stored } = this.editor;
    const { commands } = this.view;
    const choice = (id, text, key, look = "") => {
      const button = commands.button(id, { text, look: `.choice${look}` });
      button.id = `then-${id}`;
      button.append(h("kbd", null, key));
      return button;
    };
    const timeline = choice("switch", "Look at the timeline", "J");
    const answers = counted(labels.answers.length, "answer");
    let content;
    if (problem) content = ["No question can be asked", problem, choice("proceed", "Try again", "Enter", ".primary")];
    else if (stored.hold) content = ["These labels cannot be edited yet", "The note above says why."];
    else if (labels.checked) {
      content = [
        "Checked",
        "This case is labelled from end to end.",
        choice("next-case", "Next case", "N", ".primary"),
      ];
    } else {
      const summary = labels.answers.length ? `The rest is inferred from your ${answers}.` : "Nothing is in doubt.";
      content = [
        "No more questions",
        `${summary} It becomes labels when you mark the case as checked.`,
        choice("proceed", "Mark as checked", "Enter", ".primary"),
        advice.boundaryQuestion !== null && choice("settle", "Settle the boundaries to the second", "S"),
      ];
    }
    const [title, text, ...choices] = content;
    const seal = problem || stored.hold ? "" : h("span.seal", null, icon("check"));
    this.ending.replaceChildren(seal, h("h2", null, title), h("p", null, text), h("div", null, choices, timeline));
    [this.question.hidden, this.ending.hidden] = [true, false];
    this.card.dataset.state = "done";
  }

  #addCommands(finish) {
    const { commands, phases } = this.view;
    const step = (seconds) => () => this.lookAt((this.second ?? this.player.second) + seconds);
    const whenDone = (work) => () => this.card.dataset.state === "done" && work();
    const settle = () => {
      this.#isSettling = true;
      this.#next();
    };
    const proceed = () => (this.guide.problem ? this.guide.update() : this.editor.labels.checked || finish());
    const keyed = phases.slice(0, PHASE_KEYS.length);
    const answers = keyed.map((phase) => [`answer-${phase.id}`, [phase.symbol, "", (key) => this.#answer(phase, key)]]);
    commands.add(null, Object.fromEntries(answers), "questions");
    const listed = {
      answering: [`1…${keyed.at(-1).symbol}`, "It is that phase"],
      skip: ["X", "I can't tell: ask nearby", (key) => this.#answer(null, key)],
      "take-back": ["Backspace", "Take back the last answer", () => this.undo()],
      replay: ["Space", "Play the moment again", () => this.#replay()],
      later: ["ArrowRight", "Answer for 1 s later", step(1)],
      earlier: ["ArrowLeft", "Answer for 1 s earlier", step(-1)],
      "much-later": ["Shift+ArrowRight", "Answer for 10 s later", step(10)],
      "much-earlier": ["Shift+ArrowLeft", "Answer for 10 s earlier", step(-10)],
      settle: ["S", "At the end: settle the boundaries to the second", whenDone(settle)],
      proceed: ["Enter", "At the end: mark as checked", whenDone(proceed)],
    };
    commands.add("Answer", listed, "questions");
  }

  #build() {
    const { commands, phases } = this.view;
    this.buttons = Array.from(phases, (phase) => h("button", { onclick: () => this.#answer(phase) }, named(phase)));
    [this.count, this.last, this.moment] = [h("span"), h("span"), h("time")];
    const skip = commands.button("skip", { text: "I can't tell" });
    skip.append(h("kbd", null, "X"));
    const takeBack = commands.button("take-back", { icon: "undo", text: "Undo" });
    this.editor.addEventListener("change", () => {
      takeBack.disabled = !this.editor.past.length;
    });
    this.question = h(
      "div#question",
      { hidden: true },
      h("p.eyebrow", { role: "status" }, this.count, this.last),
      h("h2", null, "Which phase is this?", this.moment),
      h("div#answers", { role: "group", "aria-label": "Answers", "data-many": phases.length > 8 }, this.buttons),
      h("div.bar", null, skip, commands.button("replay", { icon: "replay", text: "Replay" }), takeBack),
    );
    this.ending = h("div#ending", null, h("p", null, "Reading the recording…"));
    this.card = h("aside.card#quiz", { "aria-label": "Question" }, this.question, this.ending);

    this.ribbon = new QuizRibbon(this.view, (second) => this.lookAt(second));
    const caption = h("span", null, "Expected accuracy", h("small"));
    this.accuracy = h("div#accuracy", { hidden: true }, h("span.dial", null, h("b")), caption);
    this.desk = h("div.card#progress", null, this.accuracy, this.ribbon.element);
  }
}
