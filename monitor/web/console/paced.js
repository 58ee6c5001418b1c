// Keeps costly answers, such as history, fresh without taking much of the daemon's time.

const REST = 60; // times as long as the last request took

export class Paced {
  #answers = new Map();
  #wanted = new Map();
  #busy = false;
  #rested = 0;

  constructor(changed) {
    this.changed = changed;
  }

  get(key) {
    return this.#answers.get(key);
  }

  /** `wanted` holds pairs of a key and how to fetch it. New keys are fetched at once. */
  async want(wanted) {
    this.#wanted = new Map(wanted);
    for (const key of this.#answers.keys()) if (!this.#wanted.has(key)) this.#answers.delete(key);
    if (this.#busy) return;
    this.#busy = true;
    try {
      for (let key; (key = this.#next());) await this.#fetch(key);
    } finally {
      this.#busy = false;
    }
  }

  #next() {
    const missing = [...this.#wanted.keys()].find((key) => !this.#answers.has(key));
    const [stalest] = this.#answers.keys();
    return missing ?? (performance.now() > this.#rested && this.#wanted.has(stalest) && stalest);
  }

  async #fetch(key) {
    const began = performance.now();
    // The frame reports a lost daemon. Here the old answer stays, and is tried again in its turn.
    const answer = await this.#wanted
      .get(key)()
      .catch(() => this.#answers.get(key));
    this.#rested = performance.now() + REST * Math.max(performance.now() - began, 10);
    this.#answers.delete(key);
    this.#answers.set(key, answer);
    this.changed();
  }
}
