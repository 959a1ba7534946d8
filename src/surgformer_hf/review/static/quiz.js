// @ts-check
// Guided labelling: one moment of the recording at a time, and one key to say which phase it is.
import { clamp, clock, h, icon } from "../../results/page/static/dom.js";
import { named, PHASE_KEYS } from "../../results/page/static/phases.js";
import { DoublePress } from "./double-press.js";
import { outsideKey } from "./outside-review.js";
import { QuizEnding } from "./quiz-ending.js";
import { QuizRibbon } from "./quiz-ribbon.js";
import { ask } from "./requests.js";

const AROUND_SECONDS = 2;
const STILL_MILLISECONDS = 700;

/** While a question is open, nothing on the screen says what the model or the guide takes that moment for. */
export class Quiz {
  isOpen = false;
  /** The second that is asked about: the guide's, or one that the person has moved to. Null when none is. */
  second = null;
  count = h("span");
  last = h("span");
  moment = h("time");
  #isSettling;
  #isPlayingOn = false;
  /** Whether the picture of `second` has been on screen. Until then, a key would answer for one that nobody saw. */
  #isShown = false;
  #answeredLabels = null;
  #replayTimer = 0;
  #replaysWhenShown = false;
  #doublePress = new DoublePress();

  constructor(view, editor, filmstrip, address) {
    this.view = view;
    this.editor = editor;
    this.filmstrip = filmstrip;
    this.address = address;
    this.player = view.player;
    this.#isSettling = view.data.isSpotCheck;
    this.#addCommands();
    this.#build();
    editor.addEventListener("settled", () => this.isOpen && editor.labels !== this.#answeredLabels && this.#next());
    this.player.addEventListener("time", () => this.#isPlayingOn && this.#setSecond(this.player.second));
    this.player.addEventListener("state", () => this.#isPlayingOn && !this.player.playing && this.#playOn(false));
    this.player.addEventListener("shown", () => {
      if (!this.isOpen || this.second === null || editor.saver.isBusy) return;
      this.#isShown = !this.player.trouble;
      this.card.dataset.state = "asking";
      const replay = () => this.#isShown && !this.player.isStandingIn && this.#replay();
      if (this.#replaysWhenShown) this.#replayTimer = setTimeout(replay, STILL_MILLISECONDS);
      this.#replaysWhenShown = false;
    });
  }

  open(isOpen) {
    this.isOpen = isOpen;
    this.#rest();
    this.second = this.view.asked = this.#answeredLabels = null;
    this.card.dataset.state = "waiting";
    if (isOpen) this.player.setSpeed(1);
    if (isOpen && !this.editor.saver.isBusy) this.#next();
  }

  /** Any second may be answered, and the answer is always about the one on screen. */
  lookAt(second) {
    const within = clamp(Math.floor(second), 0, this.player.seconds - 1);
    if (this.#canAsk) this.#ask(within);
    else this.player.restAt(within);
  }

  get #canAsk() {
    return Boolean(this.editor.labels.advice) && !this.editor.stored.hold;
  }

  /** With no `phase`, it is "I can't tell" or `isOutside`. */
  #answer(phase, event, isOutside = false) {
    const { editor, second } = this;
    const canBeTold = this.#isShown || (!phase && this.player.trouble);
    if (second === null || editor.saver.isBusy || !canBeTold || this.#doublePress.repeats(event)) return;
    this.#rest();
    this.card.dataset.state = "waiting";
    editor.edit("AnswerQuestion", { second, phase: phase?.name ?? null, is_outside: isOutside });
    this.view.toast.replaceChildren();
    this.last.replaceChildren(`${clock(second)} was `, phase ? named(phase) : isOutside ? "outside" : "unclear");
    if (phase) this.buttons[phase.id].animate({ background: [phase.colour, "#fff"] }, 260);
  }

  /** The question that was answered comes back, whatever the guide would ask now. */
  async #takeBack() {
    this.last.replaceChildren();
    const answer = await this.editor.edit("TakeBack", { second: 0 });
    if (typeof answer?.goTo === "number") this.lookAt(answer.goTo);
  }

  #next() {
    const { labels } = this.editor;
    const { advice } = labels;
    const asked = this.#canAsk ? (advice.question ?? (this.#isSettling ? advice.boundaryQuestion : null)) : null;
    this.#answeredLabels = labels;
    this.takeBack.disabled = !labels.answerCount;
    this.#showAccuracy();
    if (asked === null) return this.#conclude();
    // Stills would only repeat the filmstrip, and beside a boundary the seconds around it would confuse.
    const isCalm = advice.question === null || matchMedia("(prefers-reduced-motion)").matches;
    this.#ask(asked, !isCalm);
    this.#fetchAhead(asked).catch(() => {}); // It would only have saved time.
  }

  #ask(second, replays = false) {
    const { advice, answerCount } = this.editor.labels;
    const left = Math.max(this.#isSettling ? advice.questionsToSettle : advice.questionsLeft, 1);
    this.count.textContent = `Question ${answerCount + 1} · ${left > 2 ? `about ${left - 1} more` : "nearly done"}`;
    [this.question.hidden, this.ending.element.hidden] = [false, true];
    [this.#isShown, this.card.dataset.state] = [false, "waiting"];
    this.#rest();
    this.#replaysWhenShown = replays;
    this.#setSecond(second);
    this.player.restAt(second);
  }

  /** While the person thinks, the pictures of the questions that their likely answers lead to are made ready. */
  async #fetchAhead(second) {
    const { labels } = this.editor;
    const isWanted = () => this.isOpen && labels === this.editor.labels && !this.editor.saver.isBusy;
    const likely = ask(`${this.address}/likely-questions`, "POST", { labels: labels.labelling, second });
    const [seconds] = await Promise.all([likely, this.filmstrip.load()]);
    for (const each of seconds) await this.player.pictures.at(each, isWanted);
  }

  #setSecond(second) {
    if (second === this.second && this.#isPlayingOn) return;
    this.second = second;
    this.view.asked = this.#isPlayingOn ? null : second;
    this.card.dataset.second = second ?? "";
    this.moment.textContent = second === null ? "" : clock(second);
    this.ribbon.show(this.editor.labels, second);
  }

  /** Plays the seconds around the moment, and comes to rest on it. */
  #replay() {
    if (this.second === null) return;
    this.#rest();
    const step = this.player.parts[0].step ?? 1; // Extracted pictures may lie several seconds apart.
    const around = AROUND_SECONDS * step;
    this.player.playExcerpt(this.second - around, this.second + around + 0.5, this.second, step);
  }

  /** Ordinary playing, in which the question moves along with the picture. */
  #playOn(isPlaying) {
    const from = this.second;
    this.#rest();
    if (from === null) return this.player.toggle();
    if (!isPlaying) return this.lookAt(from);
    this.player.playFrom(from);
    this.#isPlayingOn = true;
    this.play.replaceChildren(icon("pause"), "Pause");
  }

  #rest() {
    clearTimeout(this.#replayTimer);
    this.#isPlayingOn = this.#replaysWhenShown = false;
    this.play.replaceChildren(icon("play"), "Play");
  }

  #showAccuracy() {
    const { advice, answers, labelledSeconds } = this.editor.labels;
    const own = answers.length ? "your answers" : labelledSeconds ? "your labels" : null;
    const basis = [own, advice?.hasModel && (own ? "the model" : "the model alone")].filter(Boolean).join(" and ");
    const percent = advice && basis ? Math.floor(100 * advice.expectedAccuracy) : null;
    this.accuracy.hidden = !this.#canAsk;
    this.accuracy.style.setProperty("--percent", percent ?? 0);
    this.accuracy.querySelector("b").textContent = percent === null ? "?" : `${percent}%`;
    this.accuracy.querySelector("small").textContent = basis ? `from ${basis}` : "known once you answer";
  }

  #conclude() {
    const restAt = this.second ?? this.player.time;
    this.#rest();
    this.#setSecond(null);
    this.player.restAt(restAt);
    this.ending.show();
    [this.question.hidden, this.ending.element.hidden] = [true, false];
    this.card.dataset.state = "done";
  }

  #addCommands() {
    const { commands, phases } = this.view;
    const step = (seconds) => () => this.lookAt((this.second ?? this.player.second) + seconds);
    const whenDone = (work) => (event) => this.card.dataset.state === "done" && !event.repeat && work();
    const settle = () => {
      this.#isSettling = true;
      this.#next();
    };
    const keyed = phases.slice(0, PHASE_KEYS.length);
    const answers = keyed.map((phase) => [`answer-${phase.id}`, [phase.symbol, "", (key) => this.#answer(phase, key)]]);
    commands.add(null, Object.fromEntries(answers), "questions");
    const listed = {
      answering: [`1…${keyed.at(-1).symbol}`, "It is that phase"],
      "answer-outside": [outsideKey(phases), "The scope is outside the body", (key) => this.#answer(null, key, true)],
      skip: ["X", "I can't tell: ask nearby", (key) => this.#answer(null, key)],
      "take-back": ["Backspace", "Take back the last answer", () => this.#takeBack()],
      "play-on": ["Space", "Play or pause; the question moves along", () => this.#playOn(!this.#isPlayingOn)],
      replay: ["A", "Play the seconds around this moment again", () => this.#replay()],
      "ask-later": ["ArrowRight", "Answer for 1 s later", step(1)],
      "ask-earlier": ["ArrowLeft", "Answer for 1 s earlier", step(-1)],
      "ask-much-later": ["Shift+ArrowRight", "Answer for 10 s later", step(10)],
      "ask-much-earlier": ["Shift+ArrowLeft", "Answer for 10 s earlier", step(-10)],
      settle: ["S", "At the end: find each boundary to the second", whenDone(settle)],
      proceed: ["Enter", "At the end: take the next step", whenDone(() => this.ending.proceed())],
    };
    commands.add("Answer", listed, "questions");
  }

  #build() {
    const { commands, phases } = this.view;
    const answerButton = (phase) => h("button", { onclick: (click) => this.#answer(phase, click) }, named(phase));
    this.buttons = Array.from(phases, answerButton);
    this.play = commands.button("play-on", { icon: "play", text: "Play" });
    this.takeBack = commands.button("take-back", { icon: "undo", text: "Take back", once: true });
    const others = [commands.choice("answer-outside", "Outside the body"), commands.choice("skip", "I can't tell")];
    const layout = { "data-many": phases.length > 8, style: { "--answers": phases.length } };
    this.question = h(
      "div#question",
      { hidden: true },
      h("p.eyebrow", { role: "status" }, this.count, this.last),
      h("h2", null, "Which phase is this?", this.moment),
      h("div#answers", { role: "group", "aria-label": "Answers", ...layout }, this.buttons),
      h("div.bar#other-answers", null, others),
    );
    this.ending = new QuizEnding(this.view, this.editor);
    this.card = h("aside.card#quiz", { "aria-label": "Question" }, this.question, this.ending.element);
    this.#doublePress.guard(this.card);

    this.ribbon = new QuizRibbon(this.view, (second) => this.lookAt(second));
    const caption = h("span", null, "Expected accuracy", h("small"));
    this.accuracy = h("div#accuracy", { hidden: true }, h("span.dial", null, h("b")), caption);
    const replay = commands.button("replay", { icon: "replay", text: "Replay" });
    const controls = h("div#quiz-controls", null, this.play, replay, this.takeBack);
    this.desk = h("div.card#progress", null, this.accuracy, this.ribbon.element, controls);
  }
}
