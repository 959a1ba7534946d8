// Drawing stretches of time on a canvas, which stays quick with thousands of segments and prints in colour.
import { clock, roundStep } from "./dom.js";
import { UNLABELLED } from "./phases.js";

export class Painter {
  /** Clears the canvas, across which the seconds `from` to `to` then run. */
  constructor(canvas, from, to, width = canvas.clientWidth, height = canvas.clientHeight) {
    Object.assign(this, { from, to, width, height, scale: width / (to - from) });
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

  ribbon(runs, phases, height = this.height) {
    const { pen } = this;
    for (const [[, , id], left, width] of this.boxes(runs)) {
      const phase = phases[id];
      pen.fillStyle = phase.colour;
      pen.fillRect(left, 0, width > 4 ? width - 1 : width + 0.5, height);
      if (id === UNLABELLED || width < 11 || height < 14) continue;
      const full = `${phase.symbol}  ${phase.name}`;
      const fits = width > 40 && pen.measureText(full).width + 14 < width;
      pen.fillStyle = phase.ink;
      pen.textAlign = fits ? "left" : "center";
      pen.fillText(fits ? full : phase.symbol, fits ? left + 7 : left + width / 2 - 0.5, height / 2 + 0.5);
    }
  }

  /** Each column of pixels shows the mean of its seconds, so that a long case is not a comb. */
  curve(percents, colour) {
    const { pen, height } = this;
    const step = Math.max(1, Math.round(1.5 / this.scale));
    const end = Math.min(Math.ceil(this.to), percents.length);
    pen.beginPath();
    pen.moveTo(0, height);
    for (let second = Math.floor(this.from / step) * step; second < end; second += step) {
      const some = percents.slice(second, second + step);
      const y = height * (1 - some.reduce((sum, value) => sum + value) / some.length / 100);
      pen.lineTo(this.x(second), y);
      pen.lineTo(this.x(second + step), y);
    }
    pen.lineTo(this.x(end), height);
    pen.fillStyle = colour;
    pen.fill();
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
