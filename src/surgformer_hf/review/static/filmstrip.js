// The seconds on either side of the playhead, with their phases, so that a boundary can be judged at a glance.
import { clock, h } from "../../results/page/static/dom.js";
import { chip } from "../../results/page/static/phases.js";

const OFFSETS = [-3, -2, -1, 0, 1, 2, 3];
const SETTLING_MILLISECONDS = 150;

/** While a question is asked, the strip stays around that second and shows no phases. */
export function filmstrip(view, editor, pictures, onChoose) {
  const { player, phases } = view;
  const centre = () => view.asked ?? player.second;
  const secondAt = (offset) => centre() + offset * (player.parts[0].step ?? 1);
  const frames = OFFSETS.map((offset) => {
    const [canvas, caption] = [h("canvas", { width: 256, height: 144 }), h("span.caption")];
    const properties = { tabIndex: -1, ariaCurrent: !offset, onclick: () => onChoose(secondAt(offset)) };
    return { offset, canvas, caption, button: h("button", properties, canvas, caption) };
  });
  const exists = (second) => second >= 0 && second < player.seconds;

  function draw() {
    for (const { offset, canvas, caption, button } of frames) {
      const second = secondAt(offset);
      const pen = canvas.getContext("2d");
      pen.clearRect(0, 0, canvas.width, canvas.height);
      button.disabled = !exists(second);
      if (button.disabled) continue;
      const phase = view.commands.mode === "timeline" && phases[editor.labels.phases[second]];
      caption.replaceChildren(phase ? chip(phase) : "", clock(second));
      button.style.setProperty("--phase", phase ? phase.colour : "transparent");
      button.classList.toggle("playing", second === player.second);
      const picture = pictures.peek(second);
      if (!picture) continue;
      const scale = Math.min(canvas.width / picture.width, canvas.height / picture.height);
      const [width, height] = [picture.width * scale, picture.height * scale];
      pen.drawImage(picture, (canvas.width - width) / 2, (canvas.height - height) / 2, width, height);
    }
  }

  async function load(around) {
    const isWanted = () => around === centre() && (!player.playing || around === view.asked);
    for (const second of OFFSETS.map(secondAt).filter(exists)) {
      await pictures.at(second, isWanted).catch(() => {}); // The player says why, if it cannot show them either.
      if (!isWanted()) return;
      draw();
    }
  }

  let [timer, shown] = [];
  const refresh = () => {
    if (player.playing && shown === player.second) return;
    shown = player.second;
    draw();
    clearTimeout(timer);
    timer = setTimeout(() => load(centre()), SETTLING_MILLISECONDS);
  };
  player.addEventListener("time", refresh);
  return h(
    "div#filmstrip",
    { role: "group", "aria-label": "The seconds around the playhead" },
    frames.map((frame) => frame.button),
  );
}
