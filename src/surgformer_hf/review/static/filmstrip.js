// @ts-check
// The seconds on either side of the playhead, with their phases, so that a boundary can be judged at a glance.
import { clock, h } from "../../results/page/static/dom.js";
import { chip, indexAt } from "../../results/page/static/phases.js";

const OFFSETS = [-3, -2, -1, 0, 1, 2, 3];
const SETTLING_MILLISECONDS = 150;

/** While a question is asked, the strip stays around that second and shows no phases. */
export class Filmstrip {
  #timer = 0;
  #shownSecond = null;

  constructor(view, onChoose) {
    this.view = view;
    this.player = view.player;
    this.frames = OFFSETS.map((offset) => {
      const [canvas, caption] = [h("canvas", { width: 256, height: 144 }), h("span.caption")];
      const properties = { tabIndex: -1, ariaCurrent: !offset, onclick: () => onChoose(this.#secondAt(offset)) };
      return { offset, canvas, caption, button: h("button", properties, canvas, caption) };
    });
    const buttons = this.frames.map(({ button }) => button);
    this.element = h("div#filmstrip", { role: "group", "aria-label": "The seconds around the playhead" }, buttons);
    this.player.addEventListener("time", () => this.#refresh());
  }

  /** Resolves once its pictures are there, or are no longer wanted. */
  async load() {
    const [{ view, player }, around] = [this, this.#centre];
    const isWanted = () => around === this.#centre && (!player.playing || around === view.asked);
    for (const second of OFFSETS.map((offset) => this.#secondAt(offset)).filter((each) => this.#exists(each))) {
      await player.pictures.at(second, isWanted).catch(() => {}); // The player says why, if it cannot show them either.
      if (!isWanted()) return;
      this.#draw();
    }
  }

  get #centre() {
    return this.view.asked ?? this.player.second;
  }

  #secondAt(offset) {
    return this.#centre + offset * (this.player.parts[0].step ?? 1);
  }

  #exists(second) {
    return second >= 0 && second < this.player.seconds;
  }

  #refresh() {
    if (this.player.playing && this.#shownSecond === this.player.second) return;
    this.#shownSecond = this.player.second;
    this.#draw();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.load(), SETTLING_MILLISECONDS);
  }

  #draw() {
    const { phases, segments, commands } = this.view;
    for (const { offset, canvas, caption, button } of this.frames) {
      const second = this.#secondAt(offset);
      const pen = canvas.getContext("2d");
      pen.clearRect(0, 0, canvas.width, canvas.height);
      button.disabled = !this.#exists(second);
      if (button.disabled) continue;
      const phase = commands.mode === "timeline" && phases[segments[indexAt(segments, second)]?.[2]];
      caption.replaceChildren(phase ? chip(phase) : "", clock(second));
      button.style.setProperty("--phase", phase ? phase.colour : "transparent");
      button.classList.toggle("playing", second === this.player.second);
      const picture = this.player.pictures.peek(second);
      if (!picture) continue;
      const scale = Math.min(canvas.width / picture.width, canvas.height / picture.height);
      const [width, height] = [picture.width * scale, picture.height * scale];
      pen.drawImage(picture, (canvas.width - width) / 2, (canvas.height - height) / 2, width, height);
    }
  }
}
