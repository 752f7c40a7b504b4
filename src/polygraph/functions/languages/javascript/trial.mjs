// One input, from building its arguments to its verdict. These are generators that yield each promise they wait for,
// so that a synchronous function is run without a turn of the event loop.

import { blame, describe } from "../../../execution/node/blame.mjs";
import { dropTimers } from "../../../execution/node/clock.mjs";
import { effects } from "../../../execution/node/effects.mjs";
import { canonical, decode, encode, nonFinite } from "../../../execution/node/values.mjs";
import { trace } from "./trace.mjs";

const MAX_ITEMS = 1000;
/** Thrown into a generator whose promise did not settle. */
export const UNSETTLED = new Error("A promise did not settle");

const isPromise = (value) => typeof value?.then === "function";
const isIterator = (value) =>
  typeof value?.next === "function" && (Symbol.iterator in value || Symbol.asyncIterator in value);

export class Trial {
  /** `subject` has `holder` and `name` (where the function is), `parameters`, `pre`, `post`, `classes` and `loader`. */
  constructor(subject, input, steps) {
    this.subject = subject;
    this.input = input;
    this.steps = steps;
    this.hits = [];
    this.passed = 0;
    /** The bits in the count of its steps. */
    this.effort = 0;
    this.called = false;
    this.lazy = false;
    this.make = this.make.bind(this);
  }

  make(key, args, then) {
    const { build, constructor, methods } = this.subject.classes.get(key);
    const made = build(this.positional(constructor, args));
    for (const [name, given] of then) made[name](...this.positional(methods[name], given));
    return made;
  }

  positional(parameters, given) {
    if (Array.isArray(given)) return decode(given, this.make);
    const values = [];
    for (let index = 0; index < parameters.length; index++) {
      const { name, rest } = parameters[index];
      if (!Object.hasOwn(given, name)) continue;
      const value = decode(given[name], this.make);
      if (rest) for (const item of value) values[index++] = item;
      else values[index] = value;
    }
    return values;
  }

  build() {
    trace.restart(this.steps);
    const { owned, parameters } = this.subject;
    return {
      self: owned ? decode(this.input.self, this.make) : undefined,
      args: this.positional(parameters, this.input),
    };
  }

  /** Why the input is inadmissible, if it is. */
  *unmet() {
    if (!this.subject.pre.length) return undefined;
    const { self, args } = this.build();
    for (const { test, text } of this.subject.pre) {
      try {
        const answer = test(args, self);
        if (!(isPromise(answer) ? yield answer : answer)) return text;
      } catch (error) {
        return `${text} (${describe(error)})`;
      }
      this.passed++;
    }
    return undefined;
  }

  /** Gives `{ value }` or `{ error }`. */
  *call({ self, args }) {
    const { holder, name, owned } = this.subject;
    try {
      const receiver = owned ? self : holder;
      let value = name === null ? Reflect.apply(holder, undefined, args) : receiver[name](...args);
      if (isPromise(value)) value = yield value;
      if (!isIterator(value)) return { value };
      this.lazy = true;
      const items = [];
      while (items.length < MAX_ITEMS) {
        const next = value.next();
        const { done, value: item } = isPromise(next) ? yield next : next;
        if (done) break;
        items.push(item);
      }
      return { value: items };
    } catch (error) {
      return { error };
    }
  }

  /** The first postcondition that is false, as a failure. `after` is the object that the method ran on. */
  *broken(result, after) {
    if (!this.subject.post.length) return undefined;
    const { self, args } = this.build();
    for (const [condition, { test, text }] of this.subject.post.entries()) {
      try {
        const answer = test(args, after ?? self, result, self);
        if (!(isPromise(answer) ? yield answer : answer)) return { condition, message: `\`${text}\` is false.` };
      } catch (error) {
        if (trace.stopped) return undefined; // a costly condition says nothing about the function
        return { condition, message: `\`${text}\` counts as false, because it threw ${describe(error)}` };
      }
    }
    return undefined;
  }

  fail(kind, message, more) {
    return { status: "f", failure: { kind, message, frames: [], lazy: this.lazy, ...more } };
  }

  /** The verdict on a call that did not simply return. */
  interrupted({ error, ...returned }) {
    if (effects.blocked) return { status: "b", ...effects.blocked };
    if (effects.exited) return { status: "x", why: effects.exited };
    if (trace.stopped) {
      return this.fail("timeout", `It did not return within ${this.steps} steps.`, { frames: trace.culprit });
    }
    if ("value" in returned) return undefined;
    if (error === UNSETTLED) return this.fail("timeout", "Its promise did not settle in time.", { clock: true });
    const fault = !trace.isMeant(error) && blame(error, this.subject.loader);
    return fault ? this.fail("crash", describe(error), fault) : { status: "x", why: describe(error) };
  }

  /** The verdict when the time ran out in synchronous code. */
  overdue(seconds) {
    if (effects.blocked) return { status: "b", ...effects.blocked };
    if (this.called) return this.fail("timeout", `It did not return within ${seconds} seconds.`, { clock: true });
    return this.returned ?? { status: "i", why: "building the arguments or checking the preconditions took too long" };
  }

  /** `wanted` says whether the result must be encoded, and `repeat()` whether to call again. */
  *run(wanted, repeat) {
    effects.reset();
    dropTimers();
    let built, why;
    try {
      why = yield* this.unmet();
      if (why === undefined) built = this.build(); // anew, since a condition may change what it is given
    } catch (error) {
      why = `the arguments could not be built (${describe(error)})`;
    }
    if (effects.blocked) return { status: "b", ...effects.blocked };
    if (why !== undefined) return { status: "i", why };

    this.hits = trace.restart(this.steps);
    this.called = true;
    const outcome = yield* this.call(built);
    const ended = this.interrupted(outcome);
    this.called = false;
    this.effort = 32 - Math.clz32(this.steps - trace.left);
    trace.restart(this.steps);
    if (ended) return ended;

    const { value } = outcome;
    const verdict = (this.returned = { status: "r" });
    const odd = nonFinite(value);
    if (odd) {
      const message = typeof value === "number" ? `It returned ${odd}.` : `The result holds ${odd}.`;
      return this.fail("nan", message, { result: encode(value) });
    }
    const again = !effects.varies && repeat();
    // Before a condition, or the second call, can change it.
    if (again || this.subject.post.length || wanted) verdict.result = encode(value);
    try {
      const broken = yield* this.broken(value, built.self);
      if (effects.blocked) return { status: "b", ...effects.blocked };
      if (broken) return this.fail("postcondition", broken.message, { ...broken, result: verdict.result });
      return (again && (yield* this.differs(verdict.result))) || verdict;
    } catch {
      return verdict; // the arguments can be built only once
    }
  }

  *differs(result) {
    const outcome = yield* this.call(this.build());
    const ended = this.interrupted(outcome);
    // Refusing to do something twice is deliberate.
    if (effects.varies || (ended && ended.failure?.kind !== "crash")) return undefined;
    const other = ended ? { $: "opaque", text: ended.failure.message } : encode(outcome.value);
    if (canonical(other) === canonical(result)) return undefined;
    return this.fail("determinism", "Two calls with equal arguments gave different results.", { result, other });
  }

  *admitted() {
    try {
      return (yield* this.unmet()) === undefined && Boolean(this.build()) && !effects.blocked;
    } catch {
      return false;
    }
  }

  /** Whether all postconditions hold of a proposed result. */
  *accepts(result) {
    try {
      return !(yield* this.broken(decode(result, this.make))) && !trace.stopped;
    } catch {
      return false;
    }
  }
}
