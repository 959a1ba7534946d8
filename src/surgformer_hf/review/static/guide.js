// Asks the server what follows from the answers and edits so far, and lays that behind the labels.
import { perSecond, runsOf } from "../../results/page/static/phases.js";
import { ask } from "./requests.js";

/** Fires "change" when `advice` or `problem` has caught up with the labels. */
export class Guide extends EventTarget {
  /** The server's last answer. */
  advice = null;
  problem = null;
  isBusy = false;
  #isAsking = false;
  #wanted = null;

  constructor(view, editor, address) {
    super();
    Object.assign(this, { view, editor, address });
    editor.addEventListener("edit", () => this.update());
  }

  /** Whether questions are being asked. They do without what the timeline's edits only inferred. */
  set isAsking(isAsking) {
    this.#isAsking = isAsking;
    this.update();
  }

  /** Resolves once what is shown follows from the labels as they are now. */
  async settled() {
    if (this.isBusy) await new Promise((done) => this.addEventListener("change", done, { once: true }));
  }

  /** One request is under way at a time, and one that the labels have overtaken is followed by another. */
  async update() {
    this.#wanted = {};
    if (this.isBusy) return;
    this.isBusy = true;
    for (let asked = null; asked !== this.#wanted; ) {
      asked = this.#wanted;
      const answer = await this.#fetch().catch((error) => error);
      if (asked !== this.#wanted) continue;
      this.problem = answer instanceof Error ? answer.message : null;
      if (!this.problem) this.#lay(answer);
    }
    this.isBusy = false;
    this.dispatchEvent(new Event("change"));
  }

  async #fetch() {
    if (this.#isAsking || this.editor.labels.guided) await this.view.measured;
    const labels = this.#isAsking ? this.editor.labels.forQuestions() : this.editor.labels;
    const isFollowed = labels.guided || (this.view.predicted && labels.checkedSeconds() > 0);
    if (!isFollowed || this.editor.labels.checked || this.editor.stored.hold) return null;
    return ask(`${this.address}/guide`, "POST", labels);
  }

  /** Until a question is answered, the prediction gives way only next to an edit, so that nothing changes unseen. */
  #lay(advice) {
    const { predicted, player } = this.view;
    this.advice = advice;
    if (!advice) return this.editor.setBackground(predicted);
    const inferred = perSecond(advice.runs, player.seconds);
    if (this.#isAsking || this.editor.labels.guided) return this.editor.setBackground(inferred, advice.overruled);
    const background = perSecond(this.view.data.prediction.runs, player.seconds);
    const differs = (second) => inferred[second] !== background[second];
    for (const [start, end, isOther] of runsOf(player.seconds, differs)) {
      const isNextToAnEdit = this.editor.labels.checkedSeconds(Math.max(start - 1, 0), end + 1) > 0;
      if (isOther && isNextToAnEdit) background.set(inferred.subarray(start, end), start);
    }
    return this.editor.setBackground(background);
  }
}
