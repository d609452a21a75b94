/** Keeps the blocks that were used last, up to a total weight. */
export class Cache {
  /** @type {Map<number, {value: unknown, weight: number}>} */
  #entries = new Map();
  /** @type {Map<number, Promise<unknown>>} */
  #loading = new Map();
  #weight = 0;
  #capacity;

  /** @param {number} capacity */
  constructor(capacity) {
    this.#capacity = capacity;
  }

  /** @param {number} id */
  peek(id) {
    const entry = this.#entries.get(id);
    if (!entry) return undefined;
    // A Map keeps insertion order, which thus becomes the order of use.
    this.#entries.delete(id);
    this.#entries.set(id, entry);
    return entry.value;
  }

  /** @template T @param {number} id @param {number} weight @param {() => Promise<T>} make */
  load(id, weight, make) {
    const known = this.peek(id);
    let loading = known === undefined ? this.#loading.get(id) : Promise.resolve(known);
    if (!loading) {
      loading = make().then((value) => {
        this.#loading.delete(id);
        this.#add(id, value, weight);
        return value;
      });
      this.#loading.set(id, loading);
    }
    return /** @type {Promise<T>} */ (loading);
  }

  /** @param {number} id @param {unknown} value @param {number} weight */
  #add(id, value, weight) {
    for (const [oldest, entry] of this.#entries) {
      if (this.#weight + weight <= this.#capacity) break;
      this.#entries.delete(oldest);
      this.#weight -= entry.weight;
    }
    this.#entries.set(id, { value, weight });
    this.#weight += weight;
  }
}
