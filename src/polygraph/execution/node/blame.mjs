// Whether the project's code meant an error, or it fell out of an operation. The stack tells, so the code is unchanged.

import { types } from "node:util";
import { inPackage } from "./bundle.mjs";
import { canonical, className, encode } from "./values.mjs";

const OWN_ROOT = new URL("../..", import.meta.url).href;
const FRAME = /^\s+at (?:async )?(?:[^(]*? \((.*)\)|(.*))$/;
const ENGINE_CLASSES = new Set(["TypeError", "RangeError", "SyntaxError", "ReferenceError", "URIError"]);
const ENGINE_MESSAGE = /^Cannot read properties|^Maximum call stack|is not (a constructor|a function|defined)$/;
const MAKES_ERROR = /^(new\s+)?[\w$.]*Error\b/;
const AFTER_THROW = /(\bthrow|\breject\()\s*[\w$.]*$/;

Error.stackTraceLimit = 30;

const isError = (value) => types.isNativeError(value) || value instanceof Error;

/** An error's class and message, even when it is no Error. */
export function describe(error) {
  try {
    if (!isError(error)) return `throw ${canonical(encode(error)).slice(0, 500)}`;
    return error.message ? `${className(error)}: ${String(error.message).slice(0, 500)}` : className(error);
  } catch {
    return "an unreadable error";
  }
}

/** From the innermost. A built-in has no line. */
function stack(error, loader) {
  const text = String(error.stack);
  const quoted = error.message ? text.indexOf(error.message) : -1; // the message may hold another stack
  const frames = [];
  for (const row of text
    .slice(quoted < 0 ? 0 : quoted + error.message.length)
    .split("\n")
    .slice(1)) {
    const found = FRAME.exec(row);
    const [, name = "", line, column] = /^(.*):(\d+):(\d+)$/.exec(found?.[1] ?? found?.[2]) ?? [];
    if (!found || name.startsWith(OWN_ROOT)) continue;
    frames.push({ name, line: +line, column: +column, place: line ? loader.original(name, +line, +column) : null });
  }
  return frames;
}

function meant(error, frames, loader) {
  if (error.syscall || error.name === "AbortError") return true;
  if (error.code === "ERR_ASSERTION") return false;
  const engine = ENGINE_CLASSES.has(className(error));
  if (engine && ENGINE_MESSAGE.test(error.message)) return false;
  const ours = frames.find((frame) => frame.place);
  if (!ours) return !engine && !frames.some((frame) => inPackage(frame.name));
  const code = loader.code(ours.name, ours.line);
  // Made elsewhere and thrown here, as in `throw createError(404)`.
  if (ours !== frames[0]) return AFTER_THROW.test(code.slice(0, ours.column - 1));
  return !engine || MAKES_ERROR.test(code.slice(ours.column - 1));
}

/** Null for a deliberate error. Otherwise its `exception`, the project's `frames` from the outermost, and `foreign`. */
export function blame(error, loader) {
  if (!isError(error)) return null;
  const frames = stack(error, loader);
  if (meant(error, frames, loader)) return null;
  const first = frames.find((frame) => frame.place || inPackage(frame.name));
  const bases = [];
  for (let base = Object.getPrototypeOf(error); base instanceof Error; base = Object.getPrototypeOf(base)) {
    bases.push(className(base));
  }
  // Every error is an Error, so that says nothing about which was meant.
  return {
    exception: className(error),
    bases: bases.slice(0, -1),
    frames: places(frames),
    foreign: Boolean(first && !first.place),
  };
}

const places = (frames) => frames.flatMap((frame) => (frame.place ? [frame.place] : [])).reverse();

/** The project's innermost `[file, line]` in an error's stack. */
export function origin(error, loader) {
  return isError(error) ? places(stack(error, loader)).at(-1) : undefined;
}
