// @ts-check
// What the app's case screen and the stand-alone page share: video, timeline, lists, and moving about in them.
import { Commands } from "./commands.js";
import { clock, h, icon, percent } from "./dom.js";
import { addNavigation } from "./navigation.js";
import { Panel, StretchList } from "./panel.js";
import { differencesOf, durationsOf, indexAt, named, perSecond, withSymbols } from "./phases.js";
import { Player } from "./player.js";
import { Tracks } from "./tracks.js";

export class CaseView {
  commands = new Commands();
  panel = new Panel();
  banners = h("div#banners");
  /** The runs that the list shows, with anything else that their rows depend on. */
  segments = [];
  /** [start, end, phase, rival, whether a person has settled it, what the rival lacks] */
  doubts = [];
  differences = [];
  /** The second that the app's open question is about. */
  asked = null;

  constructor(data, pictures) {
    this.data = data;
    this.phases = withSymbols(data.phases);
    this.player = new Player(data.parts, data.seconds, pictures);
    this.predicted = data.prediction && perSecond(data.prediction.runs, data.seconds);
    this.reference = data.reference && perSecond(data.reference, data.seconds);
    this.toast = h("div#toast", { role: "status" });
    this.screen = h("div#screen", null, this.player.element, this.toast);
  }

  /** `labelsLane` comes first, where there are labels to edit. `describeSegment` gives a row's lead and remark. */
  build({ labelsLane = null, describeSegment, comparedNames }) {
    const { data, phases, player, panel } = this;
    const list = (title, id, empty, describe, legend) => {
      const stretches = new StretchList(id, player, empty, describe);
      if (legend) stretches.element.dataset.legend = legend;
      const setCount = panel.add(title, stretches.element, () => stretches.follow(true));
      return (items, count = items.length) => [stretches.set(items), setCount(count)];
    };
    const pair = (one, word, other) => h("span.pair", null, named(phases[one]), word, named(phases[other]));
    this.lists = {
      segments: list("Segments", "segments", "", (segment) => {
        const [lead, remark] = describeSegment(segment);
        return [lead, named(phases[segment[2]]), remark];
      }),
    };
    if (data.prediction?.doubts) {
      this.lists.doubts = list("Doubts", "doubts", "The model is sure throughout.", (doubt) => {
        const [, , phase, rival, isSettled, lack] = doubt;
        const title = lack ? h("span.pair", null, named(phases[rival]), "here?") : pair(phase, "or", rival);
        return [null, title, isSettled ? givenMark() : lack && h("span.doubt", null, lack)];
      });
    }
    if (comparedNames) {
      const [one, other] = comparedNames;
      const describe = (difference) => [null, pair(difference[2], "vs", difference[3])];
      const [empty, legend] = [`The ${one} and the ${other} agree.`, `The ${one} vs the ${other}`];
      this.lists.differences = list("Differences", "differences", empty, describe, legend);
    }
    this.durations = h("table#durations");
    panel.add("Durations", h("div.list", null, this.durations));

    const lanes = [...this.#lanes(labelsLane, comparedNames)];
    this.tracks = new Tracks(player, lanes, (painter) => painter.fill(this.segments, phases));
    this.transport = addNavigation(this);
  }

  /** `compared` holds two arrays with a phase for each second; `isSettled(start, end)` says so of a doubt. */
  update(segments, compared, isSettled = (_start, _end) => false) {
    this.segments = segments;
    this.doubts = (this.data.prediction?.doubts ?? []).map(({ start, end, phase, rival, lack }) => {
      return [start, end, phase, rival, isSettled(start, end), lack];
    });
    this.differences = compared ? differencesOf(...compared) : [];
    this.lists.segments(segments);
    this.lists.doubts?.(this.doubts, this.openDoubts.length);
    this.lists.differences?.(this.differences);
    this.#fillDurations();
    this.tracks.draw();
    this.player.dispatchEvent(new Event("time"));
  }

  get openDoubts() {
    return this.doubts.filter((doubt) => !doubt[4]);
  }

  get segment() {
    return this.segments[indexAt(this.segments, this.player.time)];
  }

  /** Puts the warnings about the result under the heading. */
  showWarnings() {
    const warnings = this.data.prediction?.marks.filter(({ isWarning }) => isWarning) ?? [];
    const sentences = warnings.flatMap(({ name, text }) => [h("b", null, `${name}. `), `${text} `]);
    if (warnings.length) this.banner("warnings", "note", h("span", null, sentences));
  }

  say(text) {
    this.toast.replaceChildren(h("span", null, text));
  }

  /** Shows a message under the heading until another with the same id replaces it; no content removes it. */
  banner(id, kind, ...content) {
    document.getElementById(id)?.remove();
    if (content.length) this.banners.append(h(`div.banner.${kind}#${id}`, { role: "alert" }, content));
  }

  *#lanes(labelsLane, comparedNames) {
    const { data, phases } = this;
    const ribbon = (id, title, runs, perSecondPhases, outside = []) => ({
      id,
      title,
      draw: (painter) => [painter.ribbon(runs, phases), painter.markOutside(outside)],
      describe: (second) => phases[perSecondPhases[second]]?.name,
    });
    if (labelsLane) yield labelsLane;
    if (data.reference) yield ribbon("truth", "Annotation", data.reference, this.reference);
    if (data.prediction) {
      const id = labelsLane ? "predicted" : "ribbon";
      yield ribbon(id, "Model", data.prediction.runs, this.predicted, data.outside ?? []);
    }
    if (comparedNames) {
      yield { id: "differs", title: "They differ", draw: (painter) => painter.bands(this.differences, "#c2334d") };
    }
    if (data.prediction?.doubts) {
      yield { id: "doubted", title: "Its doubts", draw: (painter) => painter.bands(this.openDoubts, "#e09400") };
    }
  }

  #fillDurations() {
    const { phases, data, segments } = this;
    const [own, annotated] = [segments, data.reference].map((runs) => runs && durationsOf(runs, phases));
    const row = (tag, cells) => h("tr", null, ...cells.filter(Boolean).map((cell) => h(tag, null, cell)));
    this.durations.replaceChildren(
      row("th", ["Phase", "Time", "Share", annotated && "Annotated"]),
      ...phases.map(({ id }) => {
        const share = percent(own[id] / this.player.seconds);
        return row("td", [named(phases[id]), clock(own[id]), share, annotated && clock(annotated[id])]);
      }),
    );
  }
}

export const givenMark = () => h("small.given", null, icon("check"), "yours");
