// Runs many trials under the time limit of one call.

import vm from "node:vm";
import { settle } from "../../../execution/node/clock.mjs";
import { effects } from "../../../execution/node/effects.mjs";
import { now, turn } from "../../../execution/node/protocol.mjs";
import { trace } from "./trace.mjs";
import { UNSETTLED } from "./trial.mjs";

const SLICE_MILLISECONDS = 20;
const timer = { script: new vm.Script("work()"), context: vm.createContext({}) };
const abandoned = () => trace.stopped || effects.blocked !== null || effects.exited !== null;

/** False if the work was cut short. Each use starts a thread, so one covers a whole slice of calls. */
function limited(work, milliseconds) {
  timer.context.work = work;
  try {
    timer.script.runInContext(timer.context, { timeout: Math.min(Math.ceil(milliseconds), 2 ** 31) });
    return true;
  } catch (error) {
    if (error?.code !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
    return false;
  }
}

/**
 * `begin(index)` gives a generator, `finish(index, value)` takes what it returns, and `overdue()` stands in for that
 * when it hangs. After its first wait, a hang that takes no steps is left for the parent to end.
 */
export async function runBatch(board, count, { begin, finish, overdue, traced }) {
  let index = 0;
  let waiting = null;
  let sliceEnd = 0;
  let waits = false;
  const slice = () => {
    while (index < count && !waiting && now() < sliceEnd) {
      board.beat(index);
      const trial = begin(index);
      const { done, value } = trial.next();
      if (done) finish(index++, value);
      else waiting = { trial, promise: value };
    }
  };
  while (index < count) {
    if (now() >= sliceEnd) {
      await turn(); // lets Node forget the promises that calls left behind
      board.heed();
      sliceEnd = now() + SLICE_MILLISECONDS;
    }
    // A thread for every call would halve the speed of an async function, whose loops are counted anyway.
    if (waits && traced) slice();
    else if (!limited(slice, board.callMilliseconds + SLICE_MILLISECONDS) && !waiting) finish(index++, overdue());
    for (const deadline = now() + board.callMilliseconds; waiting; waits = true) {
      const outcome = (await settle(waiting.promise, deadline - now(), abandoned)) ?? { error: UNSETTLED };
      const { done, value } =
        "value" in outcome ? waiting.trial.next(outcome.value) : waiting.trial.throw(outcome.error);
      waiting = done ? null : { trial: waiting.trial, promise: value };
      if (done) finish(index++, value);
    }
  }
  await turn();
}
