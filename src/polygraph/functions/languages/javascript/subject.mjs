// Imports the function that a `load` request names, or says why it cannot be done.

import { describe, origin } from "../../../execution/node/blame.mjs";
import { BuildError } from "../../../execution/node/bundle.mjs";
import { dropTimers, settle } from "../../../execution/node/clock.mjs";
import { effects } from "../../../execution/node/effects.mjs";
import { Loader } from "../../../execution/node/loader.mjs";
import { Refusal } from "../../../execution/node/protocol.mjs";
import { exposed, trace } from "./trace.mjs";

const MIN_IMPORT_MILLISECONDS = 5000;
const MEND_CONDITION = "Write one JavaScript expression over the parameters, `self`, `result` and the module's names.";

function refusal(error, loader, request) {
  if (error instanceof Refusal) return error;
  const [real, at] = (error instanceof BuildError ? error.place : origin(error, loader)) ?? [request.entries[0], null];
  const known = loader.known(real);
  const file = request.shown[known?.path ?? real] ?? real;
  if (error instanceof BuildError && !error.missing) {
    const line = at && !(at > known?.lines) ? at : known?.broken;
    if (line || !(request.pre.length + request.post.length)) {
      return new Refusal("syntax-error", `The file does not parse: ${error.message}`, "Mend the syntax.", file, line);
    }
    return new Refusal("bad-condition", `A condition does not parse: ${error.message}`, MEND_CONDITION);
  }
  const cause = effects.blocked ? `Polygraph blocked ${effects.blocked.why}` : (effects.exited ?? describe(error));
  const remedy = effects.blocked
    ? `Allow it with ${effects.blocked.flag}, or move it out of the module's top level.`
    : "Install the project's packages, and check that the module can be imported on its own.";
  const message = `The module cannot be imported: ${error instanceof BuildError ? error.message : cause.split("\n")[0]}`;
  return new Refusal("import-error", message, remedy, file, at);
}

async function imported(loader, request, board) {
  const beating = () => (board.beat(), false);
  effects.reset();
  dropTimers();
  try {
    const limit = Math.max(board.callMilliseconds, MIN_IMPORT_MILLISECONDS);
    const built = await settle(loader.prepare(request.entries), Infinity, () => (board.heed(), beating()));
    const outcome = "error" in built ? built : await settle(built.value(), limit, beating);
    if (outcome && "value" in outcome) return outcome.value.exports;
    throw outcome ? outcome.error : new Error("its top level is still waiting for a promise");
  } catch (error) {
    board.heed();
    throw refusal(error, loader, request);
  }
}

function conditions(described, compiled) {
  return described.map(({ text, hints }, index) => {
    for (const [name, read] of Object.entries(compiled[index].names)) {
      try {
        read();
      } catch {
        const message = `The condition \`${text}\` uses \`${name}\`, which is not defined.`;
        throw new Refusal("bad-condition", message, hints[name] || MEND_CONDITION);
      }
    }
    return { text, test: compiled[index].test };
  });
}

function classes(makers, exports) {
  const declared = Object.assign({}, ...exposed.map((parts) => parts.classes));
  return new Map(
    Object.entries(makers).map(([key, { builtin, constructor, methods }]) => {
      const named = () => (builtin ? globalThis[builtin] : declared[key](exports));
      const build = builtin === "Promise" ? ([value]) => Promise.resolve(value) : (args) => new (named())(...args);
      return [key, { build, constructor, methods }];
    }),
  );
}

export async function loadSubject(request, board) {
  trace.install(request.sites);
  const loader = new Loader(request.files, request.esbuild);
  const exports = await imported(loader, request, board);
  const { holder: find, pre, post, constants } = exposed.find((parts) => parts.holder) ?? {};
  const { name, owned, parameters } = request;
  let holder, found;
  try {
    holder = find(exports);
    found = owned || typeof (name === null ? holder : holder[name]) === "function";
  } catch {
    found = false;
  }
  if (!found) {
    const message = `Once the module is imported, \`${request.title}\` is not a function.`;
    throw new Refusal(
      "import-error",
      message,
      "Probe a function that the module keeps.",
      request.shown[request.entries[0]],
    );
  }
  const checks = { pre: conditions(request.pre, pre), post: conditions(request.post, post) };
  const makers = classes(request.makers, exports);
  return { loader, exports, holder, name, owned, parameters, constants, classes: makers, ...checks };
}
