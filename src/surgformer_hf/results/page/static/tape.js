// @ts-check
// One file of a case in a <video>, with time counted from its first frame.
import { h } from "./dom.js";

// Browsers round times down to microseconds, which would give the frame before the one that starts right there.
const INTO_THE_FRAME = 0.0005;
const LENGTH_SLACK = 0.5;
const LAST_SECONDS = 2;
const PATIENCE_MILLISECONDS = 2000;

/** A page on disk may not fetch a file, but is told whether one could be loaded ahead. */
function exists(address) {
  return new Promise((resolve) => {
    const [onload, onerror] = [() => resolve(true), () => resolve(false)];
    document.head.append(h("link", { rel: "preload", as: "track", href: address, onload, onerror }));
    setTimeout(onerror, PATIENCE_MILLISECONDS);
  });
}

export class Tape {
  /** Why it cannot be shown: one of the stand-alone page's TROUBLES. */
  trouble = null;
  /** Whether that came up after the file had opened, so that opening it again may help. */
  hasFailed = false;

  /** `isUnverified` where nothing but its name says that the file at the address is the case's. */
  constructor(part, isUnverified, onTrouble) {
    this.part = part;
    this.origin = part.origin;
    this.element = h("video", { muted: true, playsInline: true, preload: "auto", disablePictureInPicture: true });
    this.ready = this.#load(isUnverified).then((trouble) => {
      this.trouble = trouble;
      this.element.addEventListener("error", () => {
        if (this.trouble) return;
        this.trouble = this.element.error.code === MediaError.MEDIA_ERR_NETWORK ? "interrupted" : "undecodable";
        this.hasFailed = true;
        onTrouble();
      });
    });
  }

  get offset() {
    return this.element.currentTime - this.origin;
  }

  /** Chromium takes an MP4's length for its last timestamp, and learns better only as it reads past it. */
  reaches(offset) {
    return this.origin + offset + INTO_THE_FRAME < this.element.duration;
  }

  /** Resolves to whether it got there. */
  async seek(offset, isWanted = () => true) {
    const video = this.element;
    while (!this.reaches(offset) && isWanted()) {
      const known = video.duration;
      await this.#goTo(known - 0.01);
      if (video.duration === known && isWanted() && !(await this.#event("durationchange", PATIENCE_MILLISECONDS)))
        return false;
    }
    if (isWanted()) await this.#goTo(this.origin + offset + INTO_THE_FRAME);
    if (isWanted() && !this.trouble && (await this.#isPastACut(offset, isWanted))) {
      [this.trouble, this.hasFailed] = ["interrupted", true];
    }
    return !this.trouble;
  }

  close() {
    this.element.remove();
    this.element.removeAttribute("src");
    this.element.load();
  }

  /** The index of a half-copied file promises frames that are not there, and the last one would stay on screen. */
  async #isPastACut(offset, isWanted) {
    const video = this.element;
    if (!video.ended || offset < LAST_SECONDS) return false;
    if (offset < this.part.length - 1) return true;
    // A whole file ends in its last second too, but not just before it.
    await this.#goTo(this.origin + offset - LAST_SECONDS);
    if (!isWanted()) return false;
    if (video.ended) return true;
    await this.#goTo(this.origin + offset + INTO_THE_FRAME);
    return false;
  }

  async #load(isUnverified) {
    const { element: video, part } = this;
    if (part.isPictures) return "pictures";
    const isPlayable = part.type && video.canPlayType(part.type);
    if (!isPlayable && !isUnverified) return "unplayable";
    const firstFrame = new Promise((resolve) => video.requestVideoFrameCallback?.((_, frame) => resolve(frame)));
    video.src = part.address;
    if (!(await this.#event("loadeddata"))) return this.#whyNotLoaded(isPlayable);
    // A browser that knows only the sound's codec reports no error.
    if (!isPlayable || !video.videoWidth) return "unplayable";
    if (isUnverified && !(this.#hasItsLength() && this.#beginsAsItDid())) return "another";
    if (!video.seekable.length || !video.seekable.end(0)) return "unseekable";
    // Chromium keeps the file's timestamps, but a browser is free to start at 0, so we ask. A hidden tab never says.
    const frame = part.origin && (await Promise.race([firstFrame, new Promise((done) => setTimeout(done, 1000))]));
    if (frame && frame.mediaTime < part.origin) this.origin = frame.mediaTime;
    return null;
  }

  /** A file that is not there gets the same error code as one whose format is unknown, so the message must tell. */
  async #whyNotLoaded(isPlayable) {
    const { code, message } = this.element.error ?? {};
    // Chromium says this if it got no bytes, and may withhold the message about a file that it has read.
    if (/Format error/.test(message) && !this.part.isChosen)
      return (await exists(this.part.address)) ? "empty" : "missing";
    if (!isPlayable) return "unplayable";
    if (/COULD_NOT_OPEN|METADATA_ERR|^$/.test(message)) return "damaged";
    if (code === MediaError.MEDIA_ERR_NETWORK) return "interrupted";
    const wasRead = this.part.isChosen || code === MediaError.MEDIA_ERR_DECODE || /DEMUXER|DECODER/.test(message);
    return wasRead ? "unplayable" : "missing";
  }

  /** Only Chromium counts the bytes of the frames that it has decoded. */
  #beginsAsItDid() {
    const [count, { firstBytes }] = [this.element.webkitVideoDecodedByteCount, this.part];
    const canTell = /Chrome\//.test(navigator.userAgent) && count > 0 && count <= firstBytes.at(-1)?.[1];
    return !canTell || firstBytes.some(([least, most]) => least <= count && count <= most);
  }

  #hasItsLength() {
    const { element: video, part } = this;
    const lengths = [part.length, ...part.declaredLengths].flatMap((length) => [length, part.origin + length]);
    // Some files state no length. One that did when the page was made must still do so.
    if (!Number.isFinite(video.duration)) return part.declaredLengths.includes(0);
    // See `reaches`: from the first timestamp on, it grows towards the last.
    if (part.origin > LENGTH_SLACK && part.origin <= video.duration && video.duration < part.origin + part.length)
      return true;
    return lengths.some((length) => Math.abs(length - video.duration) < LENGTH_SLACK);
  }

  async #goTo(time) {
    this.element.currentTime = time;
    // The first event may be that of an earlier seek, which this one overtook.
    while ((await this.#event("seeked")) && this.element.seeking);
  }

  /** Resolves to whether the event came, rather than an error, the tape's closing or the end of our patience. */
  #event(name, patience) {
    const listening = new AbortController();
    return new Promise((resolve) => {
      for (const each of [name, "error", "emptied"]) {
        this.element.addEventListener(each, () => resolve(each === name), { signal: listening.signal });
      }
      if (patience) setTimeout(resolve, patience, false);
    }).finally(() => listening.abort());
  }
}
