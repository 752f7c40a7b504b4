// Values that the function can see in its module's variables, to try as inputs.

import { types } from "node:util";
import { encode } from "../../../execution/node/values.mjs";

const MAX_CONSTANTS = 300;
const MAX_PARTS = 120;
const MAX_TEXT = 80;

function partsOf(value) {
  if (typeof value !== "object" || value === null || types.isProxy(value)) return [];
  if (Array.isArray(value) || types.isSet(value) || types.isMap(value)) return [...value];
  if (![Object.prototype, null].includes(Object.getPrototypeOf(value))) return [];
  return Object.entries(Object.getOwnPropertyDescriptors(value)).flatMap(([key, field]) => [key, field.value]);
}

function* within(value, depth) {
  if (typeof value === "string" ? value.length <= MAX_TEXT : ["number", "bigint"].includes(typeof value)) yield value;
  else if (types.isRegExp(value)) yield value;
  else if (depth < 3) for (const part of partsOf(value).slice(0, MAX_PARTS)) yield* within(part, depth + 1);
}

export function constantsIn(readers) {
  const found = new Set();
  for (const read of readers) {
    try {
      for (const value of within(read(), 0)) if (found.add(value).size >= MAX_CONSTANTS) break;
    } catch {
      continue; // it is only declared, or its iterator threw
    }
    if (found.size >= MAX_CONSTANTS) break;
  }
  return [...found].map((value) => (types.isRegExp(value) ? { $: "pattern", text: value.source } : encode(value)));
}
