// @ts-check
// Drawing stretches of time on a canvas, which stays quick with thousands of segments and prints in colour.
import { clock, roundStep } from "./dom.js";
import { UNLABELLED } from "./phases.js";

export class Painter {
  /** Clears the canvas, across which the seconds `from` to `to` then run. */
  constructor(canvas, from, to, width = canvas.clientWidth, height = canvas.clientHeight) {
    this.from = from;
    this.to = to;
    this.width = width;
    this.height = height;
    this.scale = width / (to - from);
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = `600 ${height < 28 ? 11 : 12}px Inter, system-ui, sans-serif`;
    this.pen.textBaseline = "middle";
  }

  x(time) {
    return (time - this.from) * this.scale;
  }

  /** The visible runs, each with its left edge and width. */
  *boxes(runs) {
    for (const run of runs) {
      if (run[1] <= this.from || run[0] >= this.to) continue;
      const left = Math.max(this.x(run[0]), 0);
      yield [run, left, Math.min(this.x(run[1]), this.width) - left];
    }
  }

  bands(runs, colour, top = 0, height = this.height) {
    this.pen.fillStyle = colour;
    for (const [, left, width] of this.boxes(runs)) this.pen.fillRect(left, top, Math.max(width, 2), height);
  }

  ribbon(runs, phases) {
    this.fill(runs, phases);
    this.name(runs, phases);
  }

  fill(runs, phases) {
    for (const [[, , id], left, width] of this.boxes(runs)) {
      this.pen.fillStyle = phases[id].colour;
      this.pen.fillRect(left, 0, width > 4 ? width - 1 : width + 0.5, this.height);
    }
  }

  /** Writes each run's phase on it. Over the stretches that are `pale`, the ink is dark whatever the colour. */
  name(runs, phases, pale = []) {
    const { pen, height } = this;
    for (const [[, , id], left, width] of this.boxes(runs)) {
      if (id === UNLABELLED || width < 11 || height < 14) continue;
      const { symbol, name, ink } = phases[id];
      const full = `${symbol}  ${name}`;
      const fits = width > 40 && pen.measureText(full).width + 14 < width;
      const middle = fits ? left + 7 + pen.measureText(full).width / 2 : left + width / 2 - 0.5;
      const isPale = pale.some(([start, end]) => this.x(start) <= middle && middle < this.x(end));
      [pen.fillStyle, pen.textAlign] = [isPale ? "#10151d" : ink, "center"];
      pen.fillText(fits ? full : symbol, middle, height / 2 + 0.5);
    }
  }

  /** Makes what has been drawn in those stretches pale and striped. */
  stripe(stretches) {
    const { pen, width, height } = this;
    pen.save();
    pen.beginPath();
    for (const [, left, boxWidth] of this.boxes(stretches)) pen.rect(left, 0, boxWidth, height);
    pen.clip();
    pen.fillStyle = "#ffffff80";
    pen.fill();
    pen.beginPath();
    for (let x = -height; x < width; x += 9) {
      pen.moveTo(x, height);
      pen.lineTo(x + height, 0);
    }
    [pen.strokeStyle, pen.lineWidth] = ["#ffffff70", 3];
    pen.stroke();
    pen.restore();
  }

  /** A black band along the foot, wherever the scope is outside the body. */
  markOutside(stretches) {
    this.bands(stretches, "#10151d", this.height - 7, 7);
  }

  axis() {
    const { pen, height } = this;
    const step = roundStep(72 / this.scale);
    const minor = this.scale >= 6 ? 1 : step;
    pen.font = "11px Inter, system-ui, sans-serif";
    for (let time = Math.ceil(this.from / minor) * minor; time < this.to; time += minor) {
      const [x, isMajor] = [Math.round(this.x(time)), time % step === 0];
      pen.fillStyle = "#b4bcc9";
      pen.fillRect(x, isMajor ? 3 : height - 4, 1, height);
      pen.fillStyle = "#566273";
      if (isMajor && x + 44 < this.width) pen.fillText(clock(time), x + 5, height / 2);
    }
  }
}
