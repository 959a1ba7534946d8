// @ts-check
// The next question shows sooner than a finger lifts, so the second half of a double click would answer it unseen.

const MILLISECONDS = 400;

export class DoublePress {
  #last = { key: null, timeStamp: Number.NEGATIVE_INFINITY };

  /** Whether the key or click that gives an answer only repeats the last one. If not, it becomes the last. */
  repeats(event) {
    const isRepeat = event.repeat || (event.key === this.#last.key && this.#isSoon(event));
    if (!isRepeat) this.#last = event;
    return isRepeat;
  }

  /** Drops the clicks in the element that follow an answer's click at once, whichever button lies there by then. */
  guard(element) {
    const drop = (click) => {
      const isSecondHalf = click.detail > 1 || this.#isSoon(click);
      if (isSecondHalf && this.#last instanceof MouseEvent) click.stopPropagation();
    };
    element.addEventListener("click", drop, { capture: true });
  }

  #isSoon({ timeStamp }) {
    return timeStamp - this.#last.timeStamp < MILLISECONDS;
  }
}
