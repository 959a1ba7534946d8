// @ts-check
// The stand-alone page that `predict` writes: the case screen, for looking only.
import { CaseView } from "./case-view.js";
import { caseHeading, clock, counted, h } from "./dom.js";
import { UNLABELLED } from "./phases.js";

function showPage(data) {
  const view = new CaseView(data);
  const { prediction, thumbnails } = data;
  const compared = view.reference && [view.predicted, view.reference];
  view.build({
    comparedNames: compared && ["prediction", "annotation"],
    describeSegment: ([start]) => [thumbnails[start] && h("img", { src: thumbnails[start], alt: "" })],
  });

  const [segments, pictured] = [prediction.runs.length, Object.keys(thumbnails).length];
  const facts = [
    `${clock(data.seconds)} in ${counted(segments, "segment")}, as labelled by “${prediction.model}”.`,
    view.reference?.some((phase) => phase !== UNLABELLED) &&
      `It agrees with the annotation on ${agreement(...compared)} of the labelled seconds.`,
    pictured && pictured < segments && `The ${pictured} longest segments have a picture.`,
    data.outside?.length && "Black marks show where the scope seems to be outside the body.",
    !pictured && "This page holds no pictures.",
    ...prediction.marks.filter(({ isWarning }) => !isWarning).map(({ text }) => text),
    "Research software, not a medical device.",
  ];
  const keys = view.commands.button("keys", { icon: "keys", text: "Keys" });
  document.body.classList.add("case", "alone");
  document.body.append(
    h("header#top", null, caseHeading(data.name), h("p.facts", null, facts.filter(Boolean).join(" ")), keys),
    view.banners,
    h(
      "main",
      null,
      h("div#viewer", null, h("div", null, view.screen)),
      view.panel.element,
      h("div.card#desk", null, view.transport, view.tracks.element),
    ),
  );
  view.showWarnings();
  explainTrouble(view);
  view.update(prediction.runs, compared);
  view.player.seek(0);
}

function agreement(predicted, reference) {
  const labelled = reference.filter((phase) => phase !== UNLABELLED).length;
  const same = reference.filter((phase, second) => phase !== UNLABELLED && phase === predicted[second]).length;
  return `${(Math.floor((1000 * same) / labelled) / 10).toFixed(1)}%`; // Rounding would make 100% of a near miss.
}

const TROUBLES = {
  missing: ({ file }) => [
    `${file} cannot be found`,
    "It or this page is no longer where it was, or its drive or server cannot be reached.",
  ],
  empty: ({ file }) => [`${file} is empty`, "Its copy has not begun, or has failed."],
  another: ({ file }) => [
    `${file} is now another recording`,
    "Its length or its first frames are not those that this page was made for, so it is not shown.",
  ],
  damaged: ({ file }) => [`${file} cannot be read`, "It seems to be damaged, or only partly copied."],
  interrupted: ({ file }) => [
    `Reading ${file} broke off`,
    "It is only partly copied, or the connection to its drive or server dropped.",
  ],
  undecodable: ({ file }) => [`${file} is damaged here`, "Other places in it may play."],
  pictures: ({ file }) => [`${file} is a folder of pictures`, "The command “surgformer review” shows them."],
  unseekable: ({ file }) => [
    `This web server cannot seek in ${file}`,
    "It does not answer range requests. Open the page from disk, or choose the file.",
  ],
  unplayable: ({ file, form }) => [
    `This browser cannot play ${file} (${form})`,
    "The command “surgformer review” shows its pictures.",
  ],
  short: ({ file }) => [
    `This browser finds no picture here in ${file}`,
    "The command “surgformer review” can show it.",
  ],
};

function explainTrouble({ player, screen }) {
  const notice = h("div.trouble#unplayable", { role: "alert", hidden: true });
  screen.append(notice);
  player.addEventListener("shown", () => {
    notice.hidden = !player.trouble;
    if (!player.trouble) return;
    const { kind, part } = player.trouble;
    const [title, advice] = TROUBLES[kind](part);
    const hint = h("p", null, `${advice} The rest of the page still works.`);
    const input = h("input", { type: "file", multiple: true, hidden: true, onchange: () => choose([...input.files]) });
    const choose = (files) => {
      // Recorders use their names again, so it is the size that tells a file from another patient's.
      for (const each of player.parts) {
        const fitting = files.filter(({ size }) => size === each.size);
        const file = fitting.find(({ name }) => name === each.file) ?? (each === part && fitting[0]);
        if (file) player.replace(each, { address: URL.createObjectURL(file), isChosen: true });
      }
      hint.textContent = `That is not ${part.file}, which has ${counted(part.size, "byte")}.`;
    };
    const find = h("button", { onclick: () => input.click() }, "Find the recording…");
    const retry = h("button", { onclick: () => player.replace(part, {}) }, "Try again");
    const isAboutTheFile = ["missing", "empty", "another", "damaged", "interrupted", "unseekable"].includes(kind);
    notice.replaceChildren(h("h2", null, title), hint, isAboutTheFile ? h("div.bar", null, retry, find, input) : "");
  });
}

showPage(JSON.parse(document.getElementById("data").textContent));
