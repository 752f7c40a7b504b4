// A value as a caller can see it: its class, the order of its keys, and what its public fields and getters give.

import { types } from "node:util";
import { className, encode } from "../../../execution/node/values.mjs";

const [MAX_ITEMS, MAX_VALUES, MAX_DEPTH, MAX_GETTER_DEPTH] = [300, 3000, 12, 2];

export class Viewer {
  #hidden;
  #clean;
  #open = [];
  #left = 0;
  #asking = 0;

  /** `hidden` are the names that TypeScript declares private. `clean` removes paths from text. */
  constructor(hidden, clean) {
    this.#hidden = new Set(hidden);
    this.#clean = clean;
  }

  view(value) {
    [this.#open, this.#left, this.#asking] = [[], MAX_VALUES, 0];
    return this.#value(value);
  }

  #value(value) {
    this.#left--;
    if (typeof value === "string") return encode(this.#clean(value));
    if (typeof value === "function") return { $: "opaque", text: "<function>" };
    if (typeof value !== "object" || value === null) return encode(value);
    if (this.#open.includes(value) || this.#open.length > MAX_DEPTH || this.#left < 0) return { $: "unread" };
    this.#open.push(value);
    const found = this.#object(value);
    this.#open.pop();
    return found;
  }

  #items(items) {
    const found = [];
    for (const item of items) if (found.push(this.#value(item)) === MAX_ITEMS) break;
    return found;
  }

  #object(value) {
    const name = className(value);
    if (Array.isArray(value)) return [...this.#items(value), ...(value.length > MAX_ITEMS ? [value.length] : [])];
    if (name === "Map") return { $: "map", items: this.#items(value) };
    if (name === "Set") return { $: "set", items: this.#items(value) };
    if (types.isNativeError(value)) return { $: "opaque", text: name };
    if (types.isDate(value) || types.isTypedArray(value) || types.isRegExp(value) || name === "URL") return encode(value);
    if (types.isPromise(value) || typeof value.next === "function") return { $: "unread" };
    if (name === "Object") {
      const keys = Object.keys(value).slice(0, MAX_ITEMS);
      return { $: "dict", items: keys.map((key) => [encode(key), this.#asked(() => value[key])]) };
    }
    const fields = {};
    for (const key of this.#public(value)) fields[key] = this.#asked(() => value[key]);
    if (value.toString !== Object.prototype.toString) fields["str()"] = this.#asked(() => String(value));
    const content = Symbol.iterator in value ? { content: this.#asked(() => this.#taken(value)) } : {};
    return { $: "object", class: name, fields, ...content };
  }

  #taken(items) {
    const found = [];
    for (const item of items) if (found.push(item) === MAX_ITEMS) break;
    return found;
  }

  #public(value) {
    const keys = Object.keys(value);
    let holder = Object.getPrototypeOf(value);
    for (; holder && this.#asking < MAX_GETTER_DEPTH; holder = Object.getPrototypeOf(holder)) {
      const described = Object.entries(Object.getOwnPropertyDescriptors(holder));
      keys.push(...described.filter(([, { get }]) => get).map(([key]) => key));
    }
    return keys.filter((key) => !key.startsWith("_") && !this.#hidden.has(key));
  }

  #asked(ask) {
    const depth = this.#open.length;
    this.#asking++;
    try {
      return this.#value(ask());
    } catch (error) {
      this.#open.length = depth;
      return { $: "raises", class: className(Object(error)) };
    } finally {
      this.#asking--;
    }
  }
}
