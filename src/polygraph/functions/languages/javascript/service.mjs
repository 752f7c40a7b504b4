// The Node worker of `probe`. docs/extending.md gives its requests.

import { types } from "node:util";
import { watchClock } from "../../../execution/node/clock.mjs";
import { effects } from "../../../execution/node/effects.mjs";
import { confine, muffle } from "../../../execution/node/hook.mjs";
import { connect, serve } from "../../../execution/node/protocol.mjs";
import { encode } from "../../../execution/node/values.mjs";
import { runBatch } from "./batch.mjs";
import { loadSubject } from "./subject.mjs";
import { trace } from "./trace.mjs";
import { Trial } from "./trial.mjs";

const MAX_CONSTANTS = 200;
const JUDGE_STEPS = 1_000_000;

/** The text and numbers in the module's variables, breadth first. */
function constantsIn(readers) {
  const found = new Set();
  const pending = new Set();
  for (const read of readers) {
    try {
      pending.add(read());
      for (const value of pending) {
        pending.delete(value);
        if (found.size >= MAX_CONSTANTS) break;
        if (["number", "bigint"].includes(typeof value) || (typeof value === "string" && value.length <= 200)) found.add(value);
        else for (const part of partsOf(value).slice(0, MAX_CONSTANTS)) pending.add(part);
      }
    } catch {
      pending.clear(); // only declared, or not readable
    }
  }
  return [...found].map(encode);
}

const opened = new WeakSet();

function partsOf(value) {
  if (typeof value !== "object" || value === null || types.isProxy(value) || opened.has(value)) return [];
  opened.add(value);
  if (Array.isArray(value) || types.isSet(value) || types.isMap(value)) return [...value];
  if (Object.getPrototypeOf(value) !== Object.prototype && Object.getPrototypeOf(value) !== null) return [];
  return Object.entries(Object.getOwnPropertyDescriptors(value)).flatMap(([key, field]) => [key, field.value]);
}

/** A number that stands for a status and a set of branches. */
function fingerprint(status, { hits, passed }) {
  let [low, high] = [status.charCodeAt(0), passed];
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
    const isNew = (print) => !this.#seen.has(print) && !fresh.has(print);
    const wanted = () => detail || compare || isNew(fingerprint("r", trial));
    const repeat = () => twice > 0 && passed++ % twice === 0;
    const begin = (index) => {
      comparisons = trace.compare(compare);
      trial = new Trial(this.#subject, inputs[index], steps || Infinity);
      return trial.run(wanted, repeat);
    };
    const finish = (index, { status, ...event }) => {
      statuses[index] = status;
      const print = fingerprint(status, trial);
      if (!(detail || compare || status === "f" || status === "b" || isNew(print))) return;
      fresh.add(print);
      event.hits = [...Array.from({ length: trial.passed }, (_, n) => -1 - n), ...trial.hits].sort((a, b) => a - b);
      if (event.failure && "result" in event.failure) event.result = event.failure.result;
      if (effects.varies) event.varies = true;
      if (compare) event.comparisons = [...comparisons];
      events.push([index, event]);
    };
    const overdue = () => trial.overdue(this.#board.callMilliseconds / 1000);
    await runBatch(this.#board, inputs.length, { begin, finish, overdue, traced: this.#traced });

    // Only now, since a halted request reports nothing.
    for (const print of fresh) this.#seen.add(print);
    const news = this.#news;
    this.#news = { sites: [], constants: [] };
    for (const id of events.flatMap(([, event]) => event.hits)) {
      news.sites.push(...(this.#unreported.get(id) ?? []));
      this.#unreported.delete(id);
    }
    return { statuses: statuses.join(""), events, ...news };
  }

  async judge({ inputs, results }) {
    const verdicts = [];
    trace.compare(false);
    await runBatch(this.#board, inputs.length, {
      begin: (index) => (effects.reset(), new Trial(this.#subject, inputs[index], JUDGE_STEPS).accepts(results[index])),
      finish: (index, holds) => (verdicts[index] = holds),
      overdue: () => false,
    });
    return verdicts;
  }
}

const connection = connect();
const service = new Probe(connection);
confine(connection.sandbox, connection.descriptors);
muffle();
watchClock();
await serve(service, connection);
