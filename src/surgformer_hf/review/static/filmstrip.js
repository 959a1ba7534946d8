// The seconds on either side of the playhead, with their phases, so that a boundary can be judged at a glance.
import { clock, h } from "../../results/page/static/dom.js";
import { chip } from "../../results/page/static/phases.js";

const OFFSETS = [-3, -2, -1, 0, 1, 2, 3];
const SETTLING_MILLISECONDS = 150;

export function filmstrip(view, editor, pictures) {
  const { player, phases } = view;
  const frames = OFFSETS.map((offset) => {
    const [canvas, caption] = [h("canvas", { width: 256, height: 144 }), h("span.caption")];
    const properties = { tabIndex: -1, ariaCurrent: !offset, onclick: () => player.seek(player.second + offset) };
    return { offset, canvas, caption, button: h("button", properties, canvas, caption) };
  });
  const exists = (second) => second >= 0 && second < player.seconds;

  function draw() {
    for (const { offset, canvas, caption, button } of frames) {
      const second = player.second + offset;
      const pen = canvas.getContext("2d");
      pen.reset();
      button.disabled = !exists(second);
      if (button.disabled) continue;
      const phase = phases[editor.labels.phases[second]];
      caption.replaceChildren(chip(phase), clock(second));
      button.style.setProperty("--phase", phase.colour);
      const picture = pictures.peek(second);
      if (!picture) continue;
      const scale = Math.min(canvas.width / picture.width, canvas.height / picture.height);
      const [width, height] = [picture.width * scale, picture.height * scale];
      pen.drawImage(picture, (canvas.width - width) / 2, (canvas.height - height) / 2, width, height);
    }
  }

  async function load(centre) {
    const isWanted = () => centre === player.second && !player.playing;
    for (const second of OFFSETS.map((offset) => centre + offset).filter(exists)) {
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
    timer = setTimeout(() => load(player.second), SETTLING_MILLISECONDS);
  };
  player.addEventListener("time", refresh);
  return h(
    "div#filmstrip",
    { role: "group", "aria-label": "The seconds around the playhead" },
    frames.map((frame) => frame.button),
  );
}
