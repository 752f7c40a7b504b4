// The Node worker of `probe`. docs/extending.md gives its requests.

import { watchClock } from "../../../execution/node/clock.mjs";
import { effects } from "../../../execution/node/effects.mjs";
import { confine, muffle } from "../../../execution/node/hook.mjs";
import { connect, serve } from "../../../execution/node/protocol.mjs";
import { runBatch } from "./batch.mjs";
import { constantsIn } from "./constants.mjs";
import { loadSubject } from "./subject.mjs";
import { trace } from "./trace.mjs";
import { Trial } from "./trial.mjs";

// Past this many paths, only a branch that is itself new is worth an event.
const MAX_PATHS = 3000;
const CONDITION_STEPS = 1_000_000;

/** A number that stands for a status, a set of branches and a rough count of steps. */
function fingerprint(status, { hits, passed, effort }) {
  let [low, high] = [status.charCodeAt(0) + (effort << 8), passed];
  for (const id of hits) {
    const mixed = Math.imul(id + 1, 0x9e3779b1);
    low = (low + Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b)) | 0;
    high = (high + Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35)) | 0;
  }
  return (high & 0xfffff) * 2 ** 32 + (low >>> 0);
}

class Probe {
  #board;
  #scratch;
  #home = process.cwd();
  #subject;
  #traced;
  #seen;
  /** Sites not yet reported, by the id of the entry that reveals them. */
  #unreported;
  #news;

  constructor({ board, sandbox }) {
    this.#board = board;
    this.#scratch = sandbox.scratch;
  }

  async load(request) {
    this.#subject = undefined;
    process.chdir(this.#home);
    this.#subject = await loadSubject(request, this.#board);
    process.chdir(this.#scratch);
    this.#traced = request.sites.length > 0;
    this.#seen = new Set();
    const sitesOf = (ids) => ids.map((id) => request.sites[id]);
    this.#unreported = new Map(request.functions.map((ids) => [ids[0], sitesOf(ids)]));
    this.#news = { sites: sitesOf(request.own), constants: constantsIn(this.#subject.constants) };
    for (const id of request.own) this.#unreported.delete(id);
    return {};
  }

  async run({ inputs, steps, twice = 0, detail = false, compare = false }) {
    const [statuses, events, fresh] = [[], [], new Set()];
    let trial, comparisons;
    let passed = 0;
    // Paths are numbers and single branches are text.
    const unseen = (mark) => !this.#seen.has(mark) && !fresh.has(mark);
    const isNew = (print) =>
      unseen(print) && (this.#seen.size + fresh.size < MAX_PATHS || trial.hits.map(String).some(unseen));
    const repeat = () => twice > 0 && passed++ % twice === 0;
    const begin = (index) => {
      comparisons = trace.compare(compare);
      trial = new Trial(this.#subject, inputs[index], steps || Infinity);
      return trial.run(detail, repeat);
    };
    const finish = (index, { status, ...event }) => {
      statuses[index] = status;
      const print = fingerprint(status, trial);
      if (!(detail || compare || status === "f" || status === "b" || isNew(print))) return;
      for (const mark of [print, ...trial.hits.map(String)]) fresh.add(mark);
      event.hits = [...Array.from({ length: trial.passed }, (_, n) => -1 - n), ...trial.hits].sort((a, b) => a - b);
      if (event.failure && "result" in event.failure) event.result = event.failure.result;
      if (effects.varies) event.varies = true;
      if (compare) event.comparisons = [...comparisons];
      events.push([index, event]);
    };
    const overdue = () => trial.overdue(this.#board.callMilliseconds / 1000);
    await runBatch(this.#board, inputs.length, { begin, finish, overdue, traced: this.#traced });

    // Only now, since a halted request reports nothing.
    for (const mark of fresh) this.#seen.add(mark);
    const news = this.#news;
    this.#news = { sites: [], constants: [] };
    for (const id of events.flatMap(([, event]) => event.hits)) {
      news.sites.push(...(this.#unreported.get(id) ?? []));
      this.#unreported.delete(id);
    }
    return { statuses: statuses.join(""), events, ...news };
  }

  admit({ inputs }) {
    return this.#ask(inputs, (trial) => trial.admitted());
  }

  judge({ inputs, results }) {
    return this.#ask(inputs, (trial, index) => trial.accepts(results[index]));
  }

  /** An answer for each input, without calling the function. */
  async #ask(inputs, question) {
    const answers = [];
    trace.compare(false);
    await runBatch(this.#board, inputs.length, {
      begin: (index) => (effects.reset(), question(new Trial(this.#subject, inputs[index], CONDITION_STEPS), index)),
      finish: (index, holds) => (answers[index] = holds),
      overdue: () => false,
    });
    return answers;
  }
}

const connection = connect();
const service = new Probe(connection);
confine(connection.sandbox, connection.descriptors);
muffle();
watchClock();
await serve(service, connection);
