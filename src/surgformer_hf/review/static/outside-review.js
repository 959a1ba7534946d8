// @ts-check
// Confirming, moving, clearing and adding the stretches in which the scope is outside the body.
import { clock, h, icon } from "../../results/page/static/dom.js";
import { PHASE_KEYS } from "../../results/page/static/phases.js";
import { DoublePress } from "./double-press.js";

const LONGEST_PLAY_SECONDS = 8;

/** O, unless there are so many phases that one has it. */
export const outsideKey = (phases) => (PHASE_KEYS.indexOf("O") < phases.length ? "M" : "O");

/** A stretch is [start, end, whether a person has confirmed it]. */
export class OutsideReview {
  isOpen = false;
  card = h("aside.card#outside", { "aria-label": "Outside the body" });
  /** A second of the stretch that is asked about; null when none is. */
  #chosen = null;
  /** Where the person began a stretch whose end they have yet to give. */
  #begunAt = null;
  #doublePress = new DoublePress();

  constructor(view, editor) {
    this.view = view;
    this.editor = editor;
    this.player = view.player;
    this.#addCommands();
    this.#doublePress.guard(this.card);
    editor.addEventListener("change", () => this.isOpen && this.#draw());
  }

  open(isOpen) {
    [this.isOpen, this.#begunAt, this.#chosen] = [isOpen, null, null];
    this.#nameMarkButtons();
    if (isOpen) this.#goToNext();
  }

  get #stretches() {
    return this.editor.labels.outside;
  }

  #stretchAt(second) {
    return second === null ? undefined : this.#stretches.find(([start, end]) => start <= second && second < end);
  }

  #goToNext() {
    const open = this.#stretches.filter(([, , isConfirmed]) => !isConfirmed);
    this.#choose(open.find(([start]) => start > (this.#chosen ?? -1)) ?? open[0]);
  }

  /** Plays all of it, fast if it is long, so that nobody clears a stretch on one picture. */
  #choose(stretch) {
    this.#chosen = stretch?.[0] ?? null;
    this.#draw();
    if (!stretch) return this.player.restAt(this.player.time);
    const [start, end] = stretch;
    const middle = Math.floor((start + end) / 2);
    if (matchMedia("(prefers-reduced-motion)").matches) this.player.restAt(middle);
    else this.player.playExcerpt(start, end, middle, (end - start) / LONGEST_PLAY_SECONDS);
  }

  async #decide(side, event) {
    const stretch = this.#stretchAt(this.#chosen);
    if (!stretch || this.editor.saver.isBusy || this.#doublePress.repeats(event)) return;
    if (await this.editor.edit("MarkOutside", { [side]: stretch.slice(0, 2) })) this.#goToNext();
  }

  #moveEnd(moved) {
    const stretch = this.#stretchAt(this.#chosen);
    if (!stretch) return;
    const [start, end] = moved(stretch, this.player.second);
    if (start >= end) return this.view.say("A stretch cannot end before it starts");
    this.player.restAt(this.player.time);
    this.#chosen = Math.max(start, stretch[0]) < Math.min(end, stretch[1]) ? Math.max(start, stretch[0]) : start;
    this.editor.edit("MarkOutside", { inside: stretch.slice(0, 2), outside: [start, end] });
  }

  /** The first press marks this second, and the second all up to it. In a stretch that was found, it confirms that. */
  async #mark() {
    const { second } = this.player;
    const [begunAt, found] = [this.#begunAt, this.#stretchAt(second)];
    const confirms = begunAt === null && found && !found[2];
    const ends = [begunAt ?? second, second];
    const outside = confirms ? found.slice(0, 2) : [Math.min(...ends), Math.max(...ends) + 1];
    this.#begunAt = begunAt === null && !confirms ? second : null;
    if (!(await this.editor.edit("MarkOutside", { outside }))) this.#begunAt = null;
    this.#nameMarkButtons();
    const key = outsideKey(this.view.phases);
    if (this.#begunAt !== null) this.view.say(`Outside from ${clock(second)}. Press ${key} again at its last second`);
  }

  #nameMarkButtons() {
    for (const button of document.querySelectorAll("#mark-outside, #then-mark-outside")) {
      button.ariaPressed = String(this.#begunAt !== null);
      button.firstChild.textContent = this.#begunAt === null ? "Outside from here" : "Outside up to here";
    }
  }

  #draw() {
    const stretch = this.#stretchAt(this.#chosen);
    const pill = (each) => {
      const properties = { ariaCurrent: each === stretch, onclick: () => this.#choose(each) };
      return h("button", properties, each[2] && icon("check"), clock(each[0]));
    };
    const all = h("div.bar#stretches", { role: "group", "aria-label": "All stretches" }, this.#stretches.map(pill));
    this.card.replaceChildren(stretch ? this.#question(stretch) : this.#summary(), all);
    this.card.dataset.stretch = stretch?.slice(0, 2).join() ?? "";
    this.#nameMarkButtons();
  }

  #question(stretch) {
    const { commands } = this.view;
    const [start, end, isConfirmed] = stretch;
    const place = `Stretch ${this.#stretches.indexOf(stretch) + 1} of ${this.#stretches.length}`;
    return h(
      "div",
      null,
      h("p.eyebrow", { role: "status" }, h("span", null, place), h("span", null, `${clock(start)} – ${clock(end)}`)),
      h("h2", null, "Is the scope outside the body?"),
      commands.choice("is-outside", isConfirmed ? "Yes, go on" : "Yes", { look: ".primary" }),
      commands.choice("is-inside", "No, it is inside all the time"),
      h(
        "div.bar",
        null,
        commands.choice("starts-here", "It starts here"),
        commands.choice("ends-here", "It ends here"),
      ),
    );
  }

  #summary() {
    const { commands, data } = this.view;
    const needsLook = !data.isSearchedForOutside && !this.editor.labels.isLookedThrough;
    const found = this.#stretches.length ? "All stretches are confirmed" : "No stretch is marked as outside";
    const text = needsLook
      ? "Nothing has searched this recording for pictures of the room. Play it, and mark any that you see."
      : "Clips show black there. If you see another, mark it.";
    return h(
      "div",
      null,
      h("h2", null, found),
      h("p", null, text),
      commands.choice("mark-outside", "Outside from here"),
      needsLook
        ? commands.choice("looked-through", "I have looked through all of it")
        : commands.choice("next-case", data.isSpotCheck ? "Back to the study" : "Next case"),
    );
  }

  #addCommands() {
    const { commands, phases } = this.view;
    const listed = {
      "is-outside": ["Enter Y", "The stretch is outside the body; go on", (event) => this.#decide("outside", event)],
      "is-inside": ["X", "It is inside all the time; go on", (event) => this.#decide("inside", event)],
      "starts-here": ["S", "It starts at the playhead", () => this.#moveEnd(([, end], second) => [second, end])],
      "ends-here": ["E", "It ends with this second", () => this.#moveEnd(([start], second) => [start, second + 1])],
      "looked-through": ["V", "I have looked through all of it", () => this.editor.edit("MarkLookedThrough")],
    };
    commands.add("Outside the body", listed, "outside");
    const mark = [outsideKey(phases), "Outside the body from here; again, up to here", () => this.#mark()];
    commands.add("Outside the body", { "mark-outside": mark }, "timeline outside");
  }
}
