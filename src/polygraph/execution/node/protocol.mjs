// Inside a Node worker: answers requests by calling the methods of one service. A message is one line of JSON.

import fs from "node:fs";

const GREETING = "\npolygraph worker 1\n";
// Taken before the hook, or the user's code, can replace them.
const { openSync, readSync, writeSync } = fs;
const { parse, stringify } = JSON;
const exit = process.reallyExit.bind(process);
const residentMemory = process.memoryUsage.rss;
export const now = performance.now.bind(performance);
const { setImmediate, setTimeout } = globalThis;

/** One turn of the real event loop. */
export const turn = () => new Promise((resolve) => setImmediate(resolve));
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export class Refusal extends Error {
  constructor(slug, message, remedy, file = null, line = null) {
    super(message);
    this.parts = [slug, message, remedy, file, line];
  }
}

/** The request must end now. The message says why: `interrupted`, `timeout` or `memory`. */
export class Halt extends Error {}

/** The limits of the current request, and the cells of board.py. */
class Board {
  #stop = new BigInt64Array(1);
  #cells = new BigInt64Array(4); // BEAT, MEMORY, ITEM, CALL
  #deadline = Infinity;
  #memoryLimit = Infinity;
  callMilliseconds = Infinity;

  constructor(path) {
    this.descriptor = openSync(path, "r+");
  }

  begin(seconds, callSeconds, memory) {
    this.#deadline = now() + (seconds ?? Infinity) * 1000;
    this.#memoryLimit = memory || Infinity;
    this.callMilliseconds = callSeconds * 1000;
    this.#cells[3] = -1n;
    this.beat(-1);
  }

  beat(item) {
    this.#cells[0]++;
    if (item !== undefined) this.#cells[2] = BigInt(item);
    writeSync(this.descriptor, this.#cells, 0, 32, 8);
  }

  /** Throws if the request must end. */
  heed() {
    const memory = residentMemory();
    this.#cells[1] = BigInt(memory);
    readSync(this.descriptor, this.#stop, 0, 8, 0);
    if (this.#stop[0]) throw new Halt("interrupted");
    if (now() > this.#deadline) throw new Halt("timeout");
    if (memory > this.#memoryLimit) throw new Halt("memory");
  }
}

/** What the parent gave this process. */
export function connect() {
  const [boardPath, sandbox] = process.argv.splice(2);
  const [requests, replies] = ["REQUESTS", "REPLIES"].map((name) => Number(process.env[`POLYGRAPH_${name}_FD`]));
  const board = new Board(boardPath);
  return { board, sandbox: parse(sandbox), requests, replies, descriptors: [requests, replies, board.descriptor] };
}

function blocking(transfer) {
  for (;;) {
    try {
      return transfer();
    } catch (error) {
      if (error.code !== "EAGAIN" && error.code !== "EINTR") exit(0); // the parent has gone
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    }
  }
}

// Reads block on purpose: nothing that the user's code left behind runs between requests.
function* lines(descriptor) {
  const buffer = Buffer.alloc(1 << 16);
  let pieces = [];
  for (let count; (count = blocking(() => readSync(descriptor, buffer, 0, buffer.length, null)));) {
    let rest = buffer.subarray(0, count);
    for (let end; (end = rest.indexOf(10)) >= 0; rest = rest.subarray(end + 1), pieces = []) {
      yield Buffer.concat([...pieces, rest.subarray(0, end)]).toString();
    }
    pieces.push(Buffer.from(rest));
  }
}

function write(descriptor, text) {
  const data = Buffer.from(text);
  for (let at = 0; at < data.length;) at += blocking(() => writeSync(descriptor, data, at));
}

async function answer(service, board, request) {
  board.begin(...request.limits);
  try {
    return stringify({ result: (await service[request.method](request.arguments)) ?? null });
  } catch (error) {
    if (error instanceof Refusal) return stringify({ refusal: error.parts });
    if (error instanceof Halt) return stringify({ halt: error.message });
    return stringify({ fault: `${error} (at ${/([\w.]+:\d+):\d+\)?$/m.exec(error?.stack)?.[1]})` });
  }
}

export async function serve(service, { board, requests, replies }) {
  write(replies, GREETING);
  for (const line of lines(requests)) write(replies, (await answer(service, board, parse(line))) + "\n");
  exit(0);
}
