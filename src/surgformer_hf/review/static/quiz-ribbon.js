// The timeline as the answers draw it: pale where it is unsure, and veiled around the open question.
import { clock, h } from "../../results/page/static/dom.js";
import { Painter } from "../../results/page/static/painting.js";

const PIN_PIXELS = 10;
const LEAST_VEIL_PIXELS = 14;

export class QuizRibbon {
  #canvases = ["pins", "inferred", "scale"].map((id) => h(`canvas#${id}`));
  #marker = h("div.marker", { hidden: true }, h("span", null, "?"));
  #state = null;

  constructor(view, onChoose) {
    this.view = view;
    // A click on an answer's pin leads to that very second, so that it can be answered again.
    const secondAt = ({ clientX, target }) => {
      const { left, width } = this.element.getBoundingClientRect();
      const [time, reach] = [clientX - left, PIN_PIXELS].map((pixels) => (view.player.seconds * pixels) / width);
      const pins = target.id === "pins" ? (this.#state?.labels.answers ?? []) : [];
      const [nearest] = pins.sort((one, other) => Math.abs(one - time) - Math.abs(other - time));
      return Math.abs(nearest - time) < reach ? nearest : Math.max(time, 0);
    };
    const properties = {
      role: "img",
      "aria-label": "The timeline that follows from the answers",
      onclick: (event) => onChoose(secondAt(event)),
      onpointermove: (event) => this.element.setAttribute("title", `Look at ${clock(secondAt(event))}`),
    };
    this.element = h("div#quiz-ribbon", properties, this.#canvases, this.#marker);
    new ResizeObserver(() => this.#draw()).observe(this.element);
  }

  show(labels, advice, asked) {
    this.#state = { labels, advice, asked };
    this.#draw();
  }

  #draw() {
    if (!this.#state || !this.element.clientWidth) return;
    const { labels, advice, asked } = this.#state;
    const [pins, ribbon, scale] = this.#canvases.map((canvas) => new Painter(canvas, 0, labels.seconds));
    scale.axis();
    this.#drawAnswers(pins, labels);
    ribbon.ribbon(advice?.runs ?? labels.segments(), this.view.phases);
    if (advice) fade(ribbon, advice.certainty);
    this.#marker.hidden = asked === null;
    if (asked === null) return;
    veil(ribbon, labels.forQuestions().gapAround(asked));
    this.#marker.style.left = `${(100 * (asked + 0.5)) / labels.seconds}%`;
  }

  /** An answer that the others overrule is hollow. */
  #drawAnswers(painter, labels) {
    const { pen, height } = painter;
    for (const second of labels.answers) {
      const x = Math.min(Math.max(painter.x(second + 0.5), 6), painter.width - 6);
      const { colour } = this.view.phases[labels.given[second]];
      const isOverruled = labels.overruled.includes(second);
      pen.beginPath();
      pen.arc(x, height - 11, 5, 0.8 * Math.PI, 0.2 * Math.PI);
      pen.lineTo(x, height - 1);
      pen.closePath();
      [pen.fillStyle, pen.strokeStyle] = isOverruled ? ["#fff", colour] : [colour, "#fff"];
      pen.fill();
      pen.stroke();
    }
  }
}

function fade(painter, { step, percents }) {
  const { pen, width, height, scale } = painter;
  for (let x = 0; x < width; x++) {
    pen.fillStyle = `rgb(255 255 255 / ${Math.min(1.5 * (100 - percents[Math.floor(x / scale / step)]), 80)}%)`;
    pen.fillRect(x, 0, 1, height);
  }
}

/** Between the nearest answers on either side, any colour would be a guess, and would steer the next. */
function veil(painter, [start, end]) {
  const { pen, height } = painter;
  const width = Math.max(painter.x(end) - painter.x(start), LEAST_VEIL_PIXELS);
  const left = painter.x((start + end) / 2) - width / 2;
  pen.beginPath();
  pen.rect(left, 0, width, height);
  pen.clip();
  pen.fillStyle = "#eef1f5";
  pen.fill();
  pen.beginPath();
  for (let x = left - height; x < left + width; x += 9) {
    pen.moveTo(x, height);
    pen.lineTo(x + height, 0);
  }
  pen.strokeStyle = "#d3dae5";
  pen.lineWidth = 2;
  pen.stroke();
}
