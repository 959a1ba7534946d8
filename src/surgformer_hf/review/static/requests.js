// @ts-check
// Talking to the server.

const PICTURES_KEPT = 24;

/** A failure is an Error fit to show, with the `status` if the server answered. */
export async function request(address, method = "GET", body = undefined) {
  const options = { method, body: body && JSON.stringify(body) };
  const response = await fetch(address, options).catch(() => {
    throw new Error("The app does not answer. If it was stopped, start it again and open the address that it prints.");
  });
  if (response.ok) return response;
  const isExplained = response.headers.get("content-type") === "application/json";
  const message = isExplained ? (await response.json()).error : await response.text();
  throw Object.assign(new Error(message), { status: response.status });
}

export const ask = async (...settings) => (await request(...settings)).json();

export const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

/** The server decodes one picture at a time, so we ask for one at a time and drop those that are no longer wanted. */
export class Pictures {
  #known = new Map();
  #queue = Promise.resolve();

  constructor(address) {
    this.address = address;
  }

  peek(second) {
    return this.#known.get(second);
  }

  async at(second, isWanted) {
    if (this.#known.has(second)) return this.#known.get(second);
    const picture = this.#queue.then(() => this.#known.get(second) ?? (isWanted() ? this.#fetch(second) : null));
    this.#queue = picture.catch(() => {});
    return picture;
  }

  async #fetch(second) {
    const picture = await createImageBitmap(await (await request(`${this.address}/pictures/${second}`)).blob());
    this.#known.set(second, picture);
    if (this.#known.size > PICTURES_KEPT) this.#known.delete(this.#known.keys().next().value);
    return picture;
  }
}
