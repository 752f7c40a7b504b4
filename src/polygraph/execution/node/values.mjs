// The value codec, in the tags of core/values.py. Keys, sets and maps are sorted, so equal values have equal text.

import { types } from "node:util";

const MAX_DEPTH = 100;
const MAX_VALUES = 100_000;
const FLOATS = { nan: NaN, inf: Infinity, "-inf": -Infinity, "-0.0": -0 };
const RealDate = Date;
export const canonical = JSON.stringify;

const opaque = (text) => ({ $: "opaque", text });
const isObject = (value) => typeof value === "object" && value !== null;
const byText = (items) =>
  items
    .map((item) => [canonical(item), item])
    .sort(([a], [b]) => (a < b ? -1 : +(a > b)))
    .map(([, item]) => item);

function child(path, step) {
  if (typeof step === "number") return `${path}[${step}]`;
  return /^[A-Za-z_]\w*$/.test(step) ? (path ? `${path}.${step}` : step) : `${path}['${step}']`;
}

export function className(value) {
  return Object.getPrototypeOf(value)?.constructor?.name || "Object";
}

/** Own data properties, read without running a getter. */
function fields(value) {
  return Object.keys(value).map((key) => [key, Object.getOwnPropertyDescriptor(value, key)?.value]);
}

function scalar(value) {
  switch (typeof value) {
    case "number":
      if (Number.isFinite(value) && !Object.is(value, -0)) return value;
      return { $: "float", value: Object.keys(FLOATS).find((name) => Object.is(FLOATS[name], value)) };
    case "string":
      return value.isWellFormed() ? value : { $: "str", points: Array.from(value, (point) => point.codePointAt(0)) };
    case "bigint":
      return { $: "bigint", value: String(value) };
    case "undefined":
      return { $: "undefined" };
    case "symbol":
      return opaque(value.toString());
    case "function":
      return opaque(`<function ${value.name}>`);
    default:
      return value;
  }
}

function date(value) {
  const year = value.getUTCFullYear();
  if (!(year >= 1 && year <= 9999)) return { $: "object", class: "Date", fields: { time: scalar(value.getTime()) } };
  const text = value.toISOString().replace("T", " ").replace(".000Z", "+00:00").replace("Z", "000+00:00");
  return { $: "datetime", value: text };
}

class Encoder {
  #open = new Map();
  #left = MAX_VALUES;

  value(value, path) {
    this.#left--;
    if (!isObject(value)) return scalar(value);
    if (this.#open.has(value)) return { $: "same", as: this.#open.get(value) };
    if (this.#open.size > MAX_DEPTH || this.#left < 0) return opaque("...");
    this.#open.set(value, path);
    const encoded = this.#object(value, path);
    this.#open.delete(value);
    return encoded;
  }

  #items(items, path) {
    const encoded = [];
    for (const item of items) {
      if (this.#left < 0) return [...encoded, opaque("...")];
      encoded.push(this.value(item, isObject(item) ? child(path, encoded.length) : path));
    }
    return encoded;
  }

  #object(value, path) {
    if (Array.isArray(value)) return this.#items(value, path);
    if (types.isDate(value)) return date(value);
    if (types.isSet(value)) return { $: "set", items: byText(this.#items(value, path)) };
    if (types.isMap(value)) return { $: "map", items: byText(this.#items(value, path)) };
    if (types.isUint8Array(value)) return { $: "bytes", hex: Buffer.from(value).toString("hex") };
    const name = className(value);
    if (types.isTypedArray(value)) return { $: "object", class: name, fields: {}, content: this.#items(value, path) };
    if (types.isRegExp(value) || types.isNativeError(value) || name === "URL") return opaque(String(value));
    const pairs = fields(value)
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([key, item]) => [key, this.value(item, isObject(item) ? child(path, key) : path)]);
    if (name !== "Object") return { $: "object", class: name, fields: Object.fromEntries(pairs) };
    if (pairs.every(([key]) => key !== "$" && key.isWellFormed())) return Object.fromEntries(pairs);
    return { $: "dict", items: pairs.map(([key, item]) => [scalar(key), item]) };
  }
}

export function encode(value) {
  try {
    return isObject(value) ? new Encoder().value(value, "") : scalar(value);
  } catch {
    return opaque("<unreadable>"); // a proxy or an iterator of the user's threw
  }
}

/** The first NaN, infinity or invalid date in a value, by name. */
export function nonFinite(value) {
  if (typeof value === "number") return Number.isFinite(value) ? undefined : String(value);
  if (!isObject(value)) return undefined;
  const pending = new Set([value]);
  let left = MAX_VALUES;
  for (const each of pending) {
    if (types.isProxy(each)) continue;
    if (types.isDate(each) && Number.isNaN(each.getTime())) return "an invalid Date";
    const listed = Array.isArray(each) || types.isSet(each) || types.isMap(each) || types.isTypedArray(each);
    for (const item of listed ? each : fields(each).map(([, field]) => field)) {
      if (left-- < 0) return undefined;
      if (typeof item === "number" && !Number.isFinite(item)) return String(item);
      if (isObject(item)) pending.add(item);
    }
  }
  return undefined;
}

/** A value built anew. `make(name, args, then)` gives the instance for a `call` recipe. */
export function decode(encoded, make) {
  if (!isObject(encoded)) return encoded;
  const one = (item) => decode(item, make);
  if (Array.isArray(encoded)) return encoded.map(one);
  const pairs = (items) => items.map(([key, item]) => [one(key), one(item)]);
  switch (encoded.$) {
    case undefined:
      return Object.fromEntries(pairs(Object.entries(encoded)));
    case "undefined":
      return undefined;
    case "float":
      return FLOATS[encoded.value] ?? Number(encoded.value);
    case "int":
      return Number(encoded.value);
    case "bigint":
      return BigInt(encoded.value);
    case "str":
      return encoded.points.map((point) => String.fromCodePoint(point)).join("");
    case "bytes":
    case "bytearray":
      return Buffer.alloc(encoded.hex.length / 2, encoded.hex || 0, "hex"); // not from the shared pool
    case "date":
    case "datetime":
      return new RealDate(encoded.value.replace(" ", "T").replace(/(T[\d:.]+)$/, "$1Z"));
    case "tuple":
    case "deque":
      return encoded.items.map(one);
    case "set":
    case "frozenset":
      return new Set(encoded.items.map(one));
    case "iterator":
      return (function* () {
        yield* encoded.items.map(one);
      })();
    case "dict":
      return Object.fromEntries(pairs(encoded.items));
    case "map":
      return new Map(pairs(encoded.items));
    case "function":
      return "returns" in encoded ? () => one(encoded.returns) : (first) => first;
    case "call":
      return make(encoded.class, encoded.args ?? {}, encoded.then ?? []);
    case "object":
      if (encoded.class === "Date") return new RealDate(one(encoded.fields.time));
      return one(encoded.content ?? encoded.fields);
    default:
      throw new TypeError(`a value tagged ${encoded.$} cannot be built`);
  }
}
