// The stand-alone page that `predict` writes: the case screen, for looking only.
import { CaseView } from "./case-view.js";
import { clock, counted, h } from "./dom.js";
import { UNLABELLED } from "./phases.js";

function showPage(data) {
  const view = new CaseView(data);
  const { prediction, thumbnails } = data;
  const compared = view.reference && [view.predicted, view.reference];
  view.build({
    comparedNames: compared && ["prediction", "annotation"],
    describeSegment: ([start, end]) => [
      thumbnails[start] && h("img", { src: thumbnails[start], alt: "" }),
      h("small", { title: "Mean confidence" }, view.meanConfidence(start, end)),
    ],
  });

  const [segments, pictured] = [prediction.runs.length, Object.keys(thumbnails).length];
  const facts = [
    `${clock(data.seconds)} in ${counted(segments, "segment")}, as labelled by “${prediction.model}”.`,
    compared && `It agrees with the annotation on ${agreement(...compared)} of the labelled seconds.`,
    pictured && pictured < segments && `The ${pictured} longest segments have a picture.`,
    "Research software, not a medical device.",
  ];
  const keys = view.commands.button("keys", { icon: "keys", text: "Keys" });
  document.body.classList.add("case", "alone");
  document.body.append(
    h("header#top", null, h("h1", null, data.name), h("p.facts", null, facts.filter(Boolean).join(" ")), keys),
    view.banners,
    h(
      "main",
      null,
      h("div#viewer", null, h("div", null, view.screen)),
      view.panel.element,
      h("div.card#desk", null, view.transport, view.tracks.element),
    ),
  );
  if (prediction.note) view.banner("offline", "note", prediction.note);
  explainTrouble(view);
  view.update(prediction.runs, compared);
  view.player.seek(0);
}

function agreement(predicted, reference) {
  const labelled = reference.filter((phase) => phase !== UNLABELLED).length;
  const same = reference.filter((phase, second) => phase === predicted[second]).length;
  return `${((100 * same) / labelled).toFixed(1)}%`;
}

const TROUBLES = {
  missing: ({ file }) => [`${file} is not where it was`, "It was moved or renamed, or this page was."],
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
    const button = h("button", { onclick: () => input.click() }, "Find the recording…");
    notice.replaceChildren(
      h("h2", null, title),
      hint,
      ...(["missing", "unseekable"].includes(kind) ? [button, input] : []),
    );
  });
}

showPage(JSON.parse(document.getElementById("data").textContent));
