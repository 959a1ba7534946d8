// The screen on which one case is labelled or corrected.
import { CaseView, checkedMark } from "../../results/page/static/case-view.js";
import { clock, counted, h, icon } from "../../results/page/static/dom.js";
import { addEditing, checkedLane, labelsLane } from "./editing.js";
import { Editor } from "./editor.js";
import { filmstrip } from "./filmstrip.js";
import { ask, Pictures } from "./requests.js";
import { Saver } from "./saver.js";
import { showVersions, watchSaving } from "./trust.js";

export async function showCase(id, address) {
  const data = await ask(`${address}/`);
  for (const [index, part] of data.parts.entries()) part.address = `${address}/video/${index}`;
  const pictures = new Pictures(address);
  const view = new CaseView(data, pictures);
  const editor = new Editor(view, new Saver(address, data.key, data.labels.revision));
  const other = view.reference ?? view.predicted;
  const draw = (labels) => {
    const isChecked = (start, end) => labels.checkedSeconds(start, end) === Math.min(end, labels.seconds) - start;
    view.update(labels.segments(), other && [labels.phases, other], isChecked);
  };
  view.build({
    ownLanes: [labelsLane(view, editor, draw), checkedLane(editor)],
    comparedNames: other && ["labels", view.reference ? "annotation" : "prediction"],
    describeSegment: ([start, end, , checked]) => {
      const remark = [checked && "partly checked", view.meanConfidence(start, end)].filter(Boolean).join(" · ");
      return [null, checked === end - start ? checkedMark() : h("small", null, remark)];
    },
  });

  const { tools, palette } = addEditing(view, editor);
  document.title = `${data.name} · Surgformer review`;
  document.body.classList.add("case");
  document.body.append(
    view.banners,
    h(
      "main",
      null,
      h("div#viewer", null, h("div", null, view.screen, filmstrip(view, editor, pictures))),
      view.panel.element,
      h("div.card#desk", null, view.transport, view.tracks.element, h("div#editing", null, palette, tools)),
    ),
  );
  document.body.prepend(heading(view, editor, id, address));
  for (const [index, note] of data.notes.entries()) view.banner(`note-${index}`, "note", note);
  explainPictures(view);

  editor.addEventListener("change", () => draw(editor.labels));
  editor.dispatchEvent(new Event("change"));
  const draft = editor.saver.recover(data.labels);
  if (draft) {
    editor.remember(editor.labels.toJSON(), "Recovering unsaved changes");
    editor.replace(editor.parse(draft));
    view.say("Recovered changes that had not been saved");
  }
  view.player.seek(0);
  if (!draft && !data.labels.spans.length) {
    view.say(
      data.prediction ? "D goes to the next doubt, and ? lists the keys" : "A phase's key starts it at the playhead",
    );
  }
  ask(`${address}/media`).then(
    (media) => fitToRecording(view, editor, media),
    (error) => view.banner("media", "error", error.message),
  );
}

function heading(view, editor, id, address) {
  const { commands, data } = view;
  const toggleChecked = () => {
    const { labels } = editor;
    const rest = labels.seconds - labels.checkedSeconds();
    const message = `Marked as checked${rest ? `, which accepts the other ${clock(rest)}` : ""}`;
    editor.apply(labels.withChecked(!labels.checked), labels.checked ? "No longer marked as checked" : message);
  };
  const nextCase = async () => {
    const open = (await ask("archive")).rows.filter(
      (row) => row.id === id || (row.state !== "checked" && !row.problem),
    );
    const next = open[(open.findIndex((row) => row.id === id) + 1) % open.length];
    if (next.id === id) view.say("No other case is left to check");
    else await leaveFor(`?case=${next.id}`);
  };
  const leaveFor = async (place) => {
    const { saver } = editor;
    if (saver.state === "saving") await new Promise((done) => saver.addEventListener("change", done, { once: true }));
    location.assign(place);
  };
  const reporting = (work) => () => work().catch((error) => view.say(error.message));
  commands.add("Keep and finish", {
    undo: ["Ctrl+Z", "Undo", () => editor.undo()],
    redo: ["Ctrl+Shift+Z Ctrl+Y", "Redo", () => editor.redo()],
    history: ["H", "Earlier versions", reporting(() => showVersions(view, editor, address))],
    check: ["C", "Mark as checked, accepting all the rest", toggleChecked],
    "next-case": ["N", "Next case to check", reporting(nextCase)],
    archive: ["L", "List of cases", () => leaveFor("./")],
  });

  const plain = (command) => commands.button(command, { icon: command, look: ".plain" });
  const [undo, redo, facts] = [plain("undo"), plain("redo"), h("p.facts")];
  const check = commands.button("check", { text: " ", look: ".primary" });
  editor.addEventListener("change", () => {
    const { labels, past, future } = editor;
    [undo.disabled, redo.disabled] = [!past.length, !future.length];
    check.ariaPressed = labels.checked;
    check.replaceChildren(icon("check"), labels.checked ? "Checked" : "Mark as checked");
    facts.title = data.prediction?.note ?? "";
    facts.textContent = [
      `${Math.floor((100 * labels.checkedSeconds()) / labels.seconds)}% checked`,
      data.parts.length > 1 && counted(data.parts.length, "file"),
      data.prediction && `predicted by ${data.prediction.model}${data.prediction.note ? ", using later frames" : ""}`,
    ]
      .filter(Boolean)
      .join(" · ");
  });
  return h(
    "header#top",
    null,
    commands.button("archive", { icon: "back", text: "Cases", look: ".plain" }),
    [h("h1", { title: data.name }, data.name), facts, watchSaving(view, editor, address)],
    h("div.group", null, undo, redo, plain("history"), plain("keys")),
    [check, commands.button("next-case", { text: "Next case" })],
  );
}

function explainPictures({ player, screen }) {
  const notice = h("div.trouble#unplayable", { role: "alert", hidden: true });
  const badge = h("span.badge#stills", { hidden: true, title: "This browser cannot play the file itself" });
  screen.append(notice, badge);
  player.addEventListener("shown", () => {
    notice.hidden = !player.trouble;
    notice.replaceChildren(h("h2", null, "No picture"), h("p", null, player.trouble?.message));
    badge.hidden = !player.isStandingIn || Boolean(player.trouble);
    badge.textContent = `${player.part.form} · one picture a second`;
  });
}

/** The screen opens on what the files' headers say, and this follows once the server has read through them. */
function fitToRecording(view, editor, { parts, seconds }) {
  const { player } = view;
  const hasMoved = parts.some(({ start }, index) => start !== player.parts[index].start);
  for (const [index, part] of parts.entries()) Object.assign(player.parts[index], part);
  if (seconds !== player.seconds || hasMoved) {
    player.seconds = seconds;
    editor.refit();
    view.tracks.zoom(0);
    player.seek(player.time);
  }
  const labelled = editor.stored.spans.findLast(([, , phase]) => phase)?.[1];
  if (labelled > seconds + 2) {
    view.banner("length", "note", `The labels last ${clock(labelled)}, and the recording only ${clock(seconds)}.`);
  }
  document.body.dataset.scanned = true;
}
