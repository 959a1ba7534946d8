// @ts-check
// The lanes of the timeline, with one zoom and one playhead.
import { clamp, clock, h } from "./dom.js";
import { Painter } from "./painting.js";

const CLOSEST_SECONDS = 10;

function shareAt({ clientX }, element) {
  const { left, width } = element.getBoundingClientRect();
  return clamp((clientX - left) / width, 0, 1);
}

export class Tracks {
  #lanes = [];
  #playhead = h("div.playhead");
  #window = h("div.window");

  /**
   * Each lane has an `id`, a `title` and a `draw(painter)`. It may have a `describe(second)` for its tooltip, and a
   * `grab(time, reach)` that returns `{ move(time), drop(), cancel() }` where there is something to drag.
   */
  constructor(player, lanes, drawOverview) {
    this.player = player;
    this.drawOverview = drawOverview;
    this.from = 0;
    this.to = player.seconds;
    this.overview = h("canvas");
    const overview = h("div.overview", { title: "The whole case: drag to move along it" }, this.overview, this.#window);
    this.#followPointer(overview, (event) => this.#centre(shareAt(event, this.overview) * player.seconds));

    const axis = { id: "axis", title: "", draw: (painter) => painter.axis() };
    this.#lanes = [axis, ...lanes].map((lane) => ({ ...lane, canvas: this.#canvasFor(lane) }));
    const rows = this.#lanes.flatMap(({ title, canvas }) => [h("span.title", null, title), canvas]);
    const area = h("div.lanes", null, rows, h("div.over", null, this.#playhead));
    area.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    this.element = h("section#timeline", { "aria-label": "Timeline" }, area, overview);

    new ResizeObserver(() => this.draw()).observe(area);
    player.addEventListener("time", () => this.#follow());
    addEventListener("beforeprint", () => {
      const { from, to } = this;
      this.zoom(0);
      addEventListener("afterprint", () => this.#show(from, to - from), { once: true });
    });
  }

  draw() {
    const sizes = this.#lanes.map(({ canvas }) => [canvas.clientWidth, canvas.clientHeight]);
    if (!sizes[0][0]) return;
    this.drawOverview(new Painter(this.overview, 0, this.player.seconds));
    for (const [index, { canvas, draw }] of this.#lanes.entries()) {
      draw(new Painter(canvas, this.from, this.to, ...sizes[index]));
    }
    this.element.classList.toggle("zoomed", this.to - this.from < this.player.seconds);
    this.#window.style.left = `${(100 * this.from) / this.player.seconds}%`;
    this.#window.style.width = `${(100 * (this.to - this.from)) / this.player.seconds}%`;
    this.#placePlayhead();
  }

  zoom(factor, around = this.player.time) {
    const span = clamp((this.to - this.from) / factor, CLOSEST_SECONDS, this.player.seconds);
    const share = clamp((around - this.from) / (this.to - this.from), 0, 1);
    this.#show(around - share * span, span);
  }

  #show(from, span) {
    this.from = clamp(from, 0, this.player.seconds - span);
    this.to = this.from + span;
    this.draw();
  }

  #centre(time) {
    this.#show(time - (this.to - this.from) / 2, this.to - this.from);
  }

  #follow() {
    if (this.player.time < this.from || this.player.time >= this.to) this.#centre(this.player.time);
    this.#placePlayhead();
  }

  #placePlayhead() {
    const share = (this.player.time - this.from) / (this.to - this.from);
    this.#playhead.hidden = share < 0 || share > 1;
    this.#playhead.style.left = `${100 * share}%`;
  }

  #timeAt(event) {
    const share = shareAt(event, this.#lanes[0].canvas);
    return Math.min(this.from + share * (this.to - this.from), this.player.seconds - 0.001);
  }

  #onWheel(event) {
    event.preventDefault();
    const span = this.to - this.from;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.#show(this.from + (span * event.deltaX) / 800, span);
    else this.zoom(Math.exp(-clamp(event.deltaY, -100, 100) / 300), this.#timeAt(event));
  }

  #canvasFor(lane) {
    const canvas = h(
      `canvas#${lane.id}`,
      lane.title ? { role: "img", "aria-label": lane.title } : { ariaHidden: true },
    );
    const grab = (event) => {
      const reach = ((event.pointerType === "touch" ? 14 : 6) * (this.to - this.from)) / canvas.clientWidth;
      return lane.grab?.(this.#timeAt(event), reach);
    };
    let [held, downAt, isDragging] = [null, 0, false];
    const release = (how) => {
      if (isDragging) held[how]();
      [held, isDragging] = [null, false];
    };
    canvas.addEventListener("pointerdown", (event) => {
      [held, downAt] = [grab(event), event.clientX];
    });
    this.#followPointer(canvas, (event) => {
      isDragging ||= Boolean(held) && Math.abs(event.clientX - downAt) > 3;
      if (isDragging) held.move(this.#timeAt(event));
      else this.player.seek(this.#timeAt(event));
    });
    canvas.addEventListener("pointerup", () => release("drop"));
    canvas.addEventListener("pointercancel", () => release("cancel"));
    canvas.addEventListener("pointermove", (event) => {
      if (event.buttons) return;
      const second = Math.floor(this.#timeAt(event));
      canvas.style.cursor = grab(event) ? "ew-resize" : "";
      canvas.title = [clock(second), lane.describe?.(second)].filter(Boolean).join("  ");
    });
    return canvas;
  }

  #followPointer(element, onPosition) {
    element.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      element.setPointerCapture(event.pointerId);
      onPosition(event);
    });
    element.addEventListener("pointermove", (event) => element.hasPointerCapture(event.pointerId) && onPosition(event));
  }
}
