// @ts-check
// Shows a case at a time, whichever of its files holds that. At rest, the playhead is always on a whole second.
import { clamp, h } from "./dom.js";
import { Tape } from "./tape.js";

export const SPEEDS = [0.5, 1, 2, 4, 8, 16];

/**
 * Events: "time"; "state" (playing or speed); "shown" when the picture has caught up, or `trouble` is set; and "passed",
 * with the first and the last second, when a person has played or stepped forward through them.
 */
export class Player extends EventTarget {
  time = 0;
  speed = 1;
  playing = false;
  trouble = null;
  /** Whether the server's pictures stand in for the file. */
  isStandingIn = false;
  #tapes = new Map();
  #turn = 0;
  #excerpt = null;
  #still = h("canvas#still");

  /** `pictures`, where there is a server to decode them, stand in for a file that the browser cannot show. */
  constructor(parts, seconds, pictures) {
    super();
    this.parts = parts;
    this.seconds = seconds;
    this.pictures = pictures;
    this.element = h("div#stage", { role: "img", "aria-label": "The recording" }, this.#still);
  }

  get second() {
    return Math.floor(this.time);
  }

  get part() {
    return this.parts.findLast(({ start }) => start <= this.time);
  }

  seek(time) {
    if (this.#excerpt) this.#stop();
    for (const [part, tape] of this.#tapes) if (tape.hasFailed) this.#drop(part); // It may work at another place.
    this.#moveTo(Math.floor(time));
    this.#show();
  }

  step(seconds) {
    const from = this.second;
    this.seek(from + seconds);
    this.#pass(from);
  }

  toggle() {
    if (this.playing) this.restAt(this.time);
    else this.playFrom(this.second >= this.seconds - 1 ? 0 : this.time);
  }

  playFrom(time) {
    this.#excerpt = null;
    this.playing = true;
    this.dispatchEvent(new Event("state"));
    this.seek(time);
  }

  /** Plays from `start` to `end`, at least at `speed`, and then comes to rest at `restAt`. */
  playExcerpt(start, end, restAt, speed = 1) {
    this.playFrom(start);
    const fastEnough = SPEEDS.find((each) => each >= Math.max(speed, 1)) ?? SPEEDS.at(-1);
    this.#excerpt = { end: Math.min(end, this.seconds - 1), restAt, speed: fastEnough };
  }

  restAt(time) {
    this.#stop();
    this.seek(time);
  }

  setSpeed(speed) {
    this.speed = speed;
    for (const { element } of this.#tapes.values()) element.playbackRate = speed;
    this.dispatchEvent(new Event("state"));
  }

  /** Tries a part again, from another address. */
  replace(part, changes) {
    this.#drop(Object.assign(part, changes));
    this.#show();
  }

  #moveTo(time) {
    this.time = clamp(time, 0, this.seconds - 1);
    this.dispatchEvent(new Event("time"));
  }

  /** Moves the playhead along with what is playing. */
  #advance(time) {
    const from = this.second;
    this.#moveTo(time);
    if (!this.#excerpt) this.#pass(from);
    else if (this.time >= this.#excerpt.end) this.restAt(this.#excerpt.restAt);
  }

  #pass(from) {
    if (this.second > from) this.dispatchEvent(new CustomEvent("passed", { detail: [from, this.second] }));
  }

  get #rate() {
    return this.#excerpt?.speed ?? this.speed;
  }

  async #show() {
    const turn = ++this.#turn;
    const isWanted = () => turn === this.#turn;
    const [part, offset] = [this.part, this.time - this.part.start];
    this.element.ariaBusy = true;
    for (const { element } of this.#tapes.values()) element.pause();
    // A video's seek may have to decode ten seconds, so a picture that is at hand shows meanwhile.
    const atHand = !this.playing && this.pictures?.peek(this.second);
    if (atHand) this.#presentPicture(atHand);
    const tape = this.#tapeFor(part);
    await tape.ready;
    const suits = !tape.trouble && (tape.reaches(offset) || !this.pictures);
    const isThere = suits && (await tape.seek(offset, isWanted));
    if (!isWanted()) return;
    this.isStandingIn = !isThere && Boolean(this.pictures);
    if (isThere) this.#runTape(tape, isWanted);
    else if (this.isStandingIn) this.#runPictures(isWanted);
    else this.#present(null, { kind: tape.trouble ?? "short", part });
  }

  #present(screen, trouble = null) {
    for (const element of this.element.children) element.classList.toggle("shown", element === screen);
    this.element.ariaBusy = false;
    this.trouble = trouble;
    if (trouble) this.#stop();
    this.dispatchEvent(new Event("shown"));
  }

  #presentPicture(picture) {
    this.#drawStill(picture, picture.width * this.part.pixelAspect, picture.height);
    this.#present(this.#still);
  }

  #drawStill(source, width, height) {
    Object.assign(this.#still, { width, height });
    this.#still.getContext("2d").drawImage(source, 0, 0, this.#still.width, this.#still.height);
  }

  /** On a busy machine, Chromium may hand over a seek's frame after "seeked", or never paint it in a paused <video>. */
  #copyFrames(video, isWanted) {
    if (!isWanted()) return;
    video.requestVideoFrameCallback?.(() => this.#copyFrames(video, isWanted));
    this.#drawStill(video, video.videoWidth, video.videoHeight);
  }

  #stop() {
    this.#excerpt = null;
    this.playing = false;
    this.dispatchEvent(new Event("state"));
  }

  #runTape(tape, isWanted) {
    const { element: video, part } = tape;
    const next = this.parts[this.parts.indexOf(part) + 1];
    if (!this.playing) this.#copyFrames(video, isWanted);
    this.#present(this.playing ? video : this.#still);
    for (const other of this.#tapes.keys()) if (other !== part && other !== next) this.#drop(other);
    // The next file waits at its first frame, so that a joint shows no gap.
    const waiting = next && this.#tapeFor(next);
    waiting?.ready.then(() => isWanted() && !waiting.trouble && waiting.offset > 0.01 && waiting.seek(0));
    if (!this.playing) return;

    video.playbackRate = this.#rate;
    video.play().catch(() => {}); // A seek interrupts it, and a real failure comes as the element's error.
    const follow = () => {
      if (!isWanted()) return;
      if (!video.ended && tape.offset < part.length) {
        this.#advance(part.start + Math.max(tape.offset, 0));
        requestAnimationFrame(follow);
        return;
      }
      this.#advance(next ? next.start : this.seconds - 1);
      if (this.part === part) this.#stop();
      this.#show();
    };
    follow();
  }

  /** The playhead waits for each picture, so that a key always labels what is on screen. */
  async #runPictures(isWanted) {
    this.#moveTo(Math.ceil(this.time));
    while (isWanted()) {
      const began = performance.now();
      const second = this.second;
      const picture = await this.pictures.at(second, isWanted).catch((error) => error);
      if (!isWanted()) return;
      if (picture instanceof Error) return this.#present(null, { kind: "failed", message: picture.message });
      this.#presentPicture(picture);
      if (!this.playing) return;
      if (second >= this.seconds - 1) return this.#stop();

      const step = Math.ceil(this.#rate / 4);
      const following = this.pictures.at(Math.min(second + step, this.seconds - 1), isWanted).catch(() => {});
      const rest = (1000 * step) / this.#rate - (performance.now() - began);
      await Promise.all([following, new Promise((done) => setTimeout(done, rest))]);
      if (isWanted()) this.#advance(second + step);
    }
  }

  #tapeFor(part) {
    if (!this.#tapes.has(part)) {
      const tape = new Tape(part, !this.pictures && !part.isChosen, () => part === this.part && this.#show());
      this.#tapes.set(part, tape);
      this.element.prepend(tape.element);
    }
    return this.#tapes.get(part);
  }

  #drop(part) {
    this.#tapes.get(part)?.close();
    this.#tapes.delete(part);
  }
}
