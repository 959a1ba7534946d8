// @ts-check
// What the questions' card says when there is nothing to ask, and the steps that it offers.
import { counted, h, icon } from "../../results/page/static/dom.js";

const SURE_ACCURACY = 0.98;

export class QuizEnding {
  element = h("div#ending", { hidden: true });

  constructor(view, editor) {
    this.view = view;
    this.editor = editor;
  }

  show() {
    const { commands, data } = this.view;
    const [isGood, title, text, ...steps] = this.#content();
    if (!data.isSpotCheck) steps.push(["show-timeline", "Look at the timeline"]);
    const buttons = steps.filter(Boolean).map(([id, label], index) => {
      return index ? commands.choice(id, label) : commands.choice(id, label, { look: ".primary", key: "Enter" });
    });
    const seal = isGood ? h("span.seal", null, icon("check")) : "";
    this.element.replaceChildren(seal, h("h2", null, title), h("p", null, text), h("div", null, buttons));
  }

  /** Takes the step that is offered first. */
  proceed() {
    this.element.querySelector("button")?.click();
  }

  /** @returns {any[]} Whether all is well, a title, a text, and each step's command and label. */
  #content() {
    const { labels, stored } = this.editor;
    if (stored.hold) return [false, "No question can be asked yet", "The note above says why."];
    if (labels.isChecked) return this.#checked();
    const { expectedAccuracy, boundaryQuestion, questionsToSettle, whyUnfinished } = labels.advice;
    if (whyUnfinished) return [false, "Not finished yet", `${whyUnfinished}.`];

    const isSure = expectedAccuracy >= SURE_ACCURACY;
    let text = `The rest follows from your ${counted(labels.answers.length, "answer")}.`;
    if (!isSure) {
      const share = `${Math.floor(100 * expectedAccuracy)}%`;
      text = `Only about ${share} is expected to be right. The doubt lies where you could not tell, or outside the body.`;
    } else if (!labels.answers.length) {
      text = labels.labelledSeconds ? "Your labels leave little open." : "The model is sure, but nobody has looked.";
    }
    return [
      isSure && labels.labelledSeconds > 0,
      "No more questions",
      `${text} What the ribbon shows is saved when you mark the case as checked.`,
      ["check", "Mark as checked"],
      boundaryQuestion !== null && ["settle", `Find exact boundaries (about ${questionsToSettle} more)`],
    ];
  }

  #checked() {
    const { labelledSeconds, outside } = this.editor.labels;
    const share = Math.floor((100 * labelledSeconds) / this.view.player.seconds);
    const unseen = outside.filter(([, , isConfirmed]) => !isConfirmed).length;
    return [
      true,
      "Checked",
      share === 100 ? "Every second has a phase." : `${share}% of it has a phase, and the rest was left without one.`,
      unseen && ["show-outside", `Look at ${unseen === 1 ? "1 stretch" : `${unseen} stretches`} outside the body`],
      ["next-case", this.view.data.isSpotCheck ? "Back to the study" : "Next case"],
    ];
  }
}
