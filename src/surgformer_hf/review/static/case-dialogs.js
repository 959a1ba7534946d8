// @ts-check
// What the archive asks a person: to confirm labels, to attach them, and why a case is left out of the study.
import { counted, h, showDialog } from "../../results/page/static/dom.js";
import { ask } from "./requests.js";

const STATEMENTS = {
  recording: "The labels fit the recording that is there now, as they do if it was only encoded anew.",
  gaps: "The time that the labels leave out has no phase.",
  phases: "The phases that were added later do not occur.",
};

export function askToConfirm(doubt, rows, onDone) {
  const [one] = rows.length === 1 ? rows : [];
  const exception =
    !one && doubt === "recording" && "A recording of another length stays for you to confirm by itself.";
  const cause = one && h("small", null, one.problem ?? one.remarks[0]);
  const content = [cause, h("p", null, STATEMENTS[doubt]), exception && h("small", null, exception)];
  const confirm = () => ask("archive/confirm", "POST", { doubt, id: one?.id });
  showForm(one ? one.name : counted(rows.length, "case"), content, { Confirm: confirm }, onDone);
}

export function askToAttach(strays, rows, onDone) {
  const option = (value, text = value) => h("option", { value }, text);
  const unlabelled = rows.filter(({ state }) => ["new", "predicted", "problem"].includes(state));
  const labels = h("select", null, ...strays.map((name) => option(name)));
  const cases = h("select", { required: true }, option("", "Choose a case…"));
  cases.append(...unlabelled.map(({ id, name }) => option(id, name)));
  const content = [h("label", null, "These labels", labels), h("label", null, "belong to the recording of", cases)];
  const attach = () => ask("archive/attach", "POST", { labels: labels.value, id: cases.value });
  showForm("Attach labels to a case", content, { Attach: attach }, onDone);
}

/** The `rows` give the reasons that are in use, since the study counts the cases of each. */
export function askToLeaveOut({ id, name, leftOut }, rows, onDone) {
  const reason = h("input", { required: true, pattern: ".*\\S.*", value: leftOut ?? "", autofocus: true });
  reason.setAttribute("list", "reasons");
  const used = [...new Set(rows.map((row) => row.leftOut).filter(Boolean))].map((value) => h("option", { value }));
  const content = [
    h("label", null, "The reason", reason),
    h("datalist#reasons", null, used),
    h("small", null, "It goes into cases.csv and onto the study's page, so name no patient."),
  ];
  const send = (text) => ask("archive/leave-out", "POST", { id, reason: text });
  const actions = { "Leave out": () => send(reason.value), ...(leftOut && { "Take it in again": () => send("") }) };
  showForm(`Leave ${name} out of the study`, content, actions, onDone);
}

/** The first of the `actions` is what Enter does. The dialog stays open, with the cause, if one fails. */
function showForm(title, content, actions, onDone) {
  const failure = h("p.banner.error", { role: "alert", hidden: true });
  const run = async (action) => {
    try {
      await action();
      dialog.close();
      onDone();
    } catch ({ message }) {
      Object.assign(failure, { textContent: message, hidden: false });
    }
  };
  const [[verb, main], ...others] = Object.entries(actions);
  const buttons = others.map(([text, action]) => h("button", { type: "button", onclick: () => run(action) }, text));
  const onsubmit = (event) => {
    event.preventDefault();
    run(main);
  };
  const bar = h("div.bar", null, buttons, h("button.primary", null, verb));
  const dialog = showDialog(title, h("form.case-form", { onsubmit }, content, failure, bar));
}
