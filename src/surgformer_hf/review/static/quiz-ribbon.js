// @ts-check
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
      const pins = target.id === "pins" ? (this.#state?.labels.answers ?? []).map(([second]) => second) : [];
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

  show(labels, asked) {
    this.#state = { labels, asked };
    this.#draw();
  }

  #draw() {
    if (!this.#state || !this.element.clientWidth) return;
    const [{ labels, asked }, { phases, player }] = [this.#state, this.view];
    const [pins, ribbon, scale] = this.#canvases.map((canvas) => new Painter(canvas, 0, player.seconds));
    scale.axis();
    for (const [second, phase] of labels.answers) pin(pins, second, phases[phase].colour);
    ribbon.ribbon(labels.segments, phases);
    if (labels.advice) fade(ribbon, labels.advice.certainty);
    if (asked !== null) {
      veil(ribbon, labels.undecided.find(([start, end]) => start <= asked && asked < end) ?? [asked, asked + 1]);
      this.#marker.style.left = `${(100 * (asked + 0.5)) / player.seconds}%`;
    }
    ribbon.markOutside(labels.outside);
    this.#marker.hidden = asked === null;
  }
}

function pin(painter, second, colour) {
  const { pen, width, height } = painter;
  const x = Math.min(Math.max(painter.x(second + 0.5), 6), width - 6);
  pen.beginPath();
  pen.arc(x, height - 11, 5, 0.8 * Math.PI, 0.2 * Math.PI);
  pen.lineTo(x, height - 1);
  pen.closePath();
  [pen.fillStyle, pen.strokeStyle] = [colour, "#fff"];
  pen.fill();
  pen.stroke();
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
  const margin = Math.max(LEAST_VEIL_PIXELS / painter.scale - (end - start), 0) / 2;
  const veiled = [[start - margin, end + margin]];
  painter.bands(veiled, "#c3ccd9");
  painter.stripe(veiled);
}
