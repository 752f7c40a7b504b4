// What traced code calls, as `__polygraph`. instrument.py writes the calls.

import { types } from "node:util";
import { encode } from "../../../execution/node/values.mjs";

const MAX_COMPARISONS = 200;
const MAX_PER_SITE = 40;
const MAX_CANDIDATES = 20;
// How many steps before the limit loops are counted, to name the one that does not end.
const LAST_STEPS = 5000;
const STOP = new Error("The call took too many steps");

let sites = [];
let stamps = new Uint32Array(0);
let epoch = 0;
let hits = [];
let left = Infinity;
let turns = new Map();
let comparisons = null;
let recorded = new Map();
let meant;
const held = [];

function hit(id) {
  if (stamps[id] !== epoch) {
    stamps[id] = epoch;
    hits.push(id);
  }
}

function step(id, loop) {
  hit(id);
  if (--left >= LAST_STEPS) return;
  if (left < 0) throw STOP;
  const turn = turns.get(id) ?? turns.set(id, { id, loop, count: 0 }).get(id);
  turn.count++;
}

function comparable(value) {
  if (typeof value === "string" || types.isUint8Array(value)) return value.length <= 1000;
  return typeof value === "number" || typeof value === "bigint" || types.isDate(value);
}

function record(site, a, b) {
  if (comparisons.length >= MAX_COMPARISONS || !comparable(a) || !comparable(b)) return;
  const earlier = recorded.get(site) ?? recorded.set(site, []).get(site);
  if (earlier.length >= MAX_PER_SITE || earlier.some((pair) => pair[0] === a && pair[1] === b)) return;
  earlier.push([a, b]);
  comparisons.push([site, encode(a), encode(b)]);
}

function recordCandidates(site, item, candidates) {
  let count = 0;
  for (const candidate of candidates) {
    if (count++ === MAX_CANDIDATES) break;
    record(site, item, candidate);
  }
}

const wanted = (site, owner) =>
  comparisons !== null && !(recorded.get(site)?.length >= MAX_PER_SITE) && !types.isProxy(owner);

function key(site, name, owner = held[site]) {
  if (!wanted(site, owner) || typeof owner !== "object" || owner === null) return name;
  if (Array.isArray(owner) || types.isTypedArray(owner)) return name;
  const keys = Object.keys(owner);
  recordCandidates(site, name, typeof name === "number" ? keys.map(Number).filter(Number.isFinite) : keys);
  return name;
}

function among(site, item, owner = held[site]) {
  if (!wanted(site, owner)) return item;
  if (typeof owner === "string") record(site, owner, item);
  else if (Array.isArray(owner)) recordCandidates(site, item, owner);
  else if (types.isSet(owner)) recordCandidates(site, item, Set.prototype.keys.call(owner));
  else if (types.isMap(owner)) recordCandidates(site, item, Map.prototype.keys.call(owner));
  else key(site, item, owner);
  return item;
}

const seen = (site, a, b) => comparisons !== null && record(site, a, b);

/** What the lines added to each module hand over. */
export const exposed = [];

const probes = {
  expose: (parts) => void exposed.push(parts),
  hit,
  enter: (id) => step(id, false),
  turn: (id) => step(id, true),
  caught(id) {
    if (left < 0) throw STOP;
    hit(id);
  },
  branch: (id, value) => (hit(value ? id : id + 1), value),
  present: (id, value) => (hit(value === null || value === undefined ? id + 1 : id), value),
  meant: (error) => (meant = error),
  hold: (site, value) => (held[site] = value),
  label: (site, value) => (seen(site, held[site], value), value),
  key,
  among,
  in: (site, a, b) => key(site, a, b) in b,
  lt: (site, a, b) => (seen(site, a, b), a < b),
  le: (site, a, b) => (seen(site, a, b), a <= b),
  gt: (site, a, b) => (seen(site, a, b), a > b),
  ge: (site, a, b) => (seen(site, a, b), a >= b),
  like: (site, a, b) => (seen(site, a, b), a == b),
  unlike: (site, a, b) => (seen(site, a, b), a != b),
  eq: (site, a, b) => (seen(site, a, b), a === b),
  ne: (site, a, b) => (seen(site, a, b), a !== b),
};
Object.defineProperty(globalThis, "__polygraph", { value: probes });

export const trace = {
  /** Each site is `[id, file, line, first line of the function]`, at the index of its id. */
  install(all) {
    sites = all;
    stamps = new Uint32Array(all.length);
    exposed.length = held.length = 0;
    this.compare(false);
    this.restart(Infinity);
  },

  /** Begin a new list of hits, and a new count of steps. */
  restart(steps) {
    epoch++;
    left = steps;
    if (turns.size) turns = new Map();
    return (hits = []);
  },

  compare(on) {
    if (recorded.size) recorded = new Map();
    return (comparisons = on ? [] : null);
  },

  /** True if a `throw new` made it, which spares reading its stack. */
  isMeant: (error) => error === meant,

  get left() {
    return left;
  },

  get stopped() {
    return left < 0;
  },

  /** Where a stopped call was: the outermost loop that still turned, else a function that it kept entering. */
  get culprit() {
    const rank = (turn) => (turn.loop ? 0 : 2) + (turn.count > 1 ? 0 : 1);
    const [first] = [...turns.values()].sort((a, b) => rank(a) - rank(b) || a.count - b.count || a.id - b.id);
    return first ? [sites[first.id].slice(1, 3)] : [];
  },
};
