// The in-process part of the sandbox. It guards against accidents and names the flag that allows each; a native
// addon passes it by.

import childProcess from "node:child_process";
import dgram from "node:dgram";
import dns from "node:dns";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import threads from "node:worker_threads";
import { effects, intercept } from "./effects.mjs";

const realPath = fs.realpathSync.native;
const { O_WRONLY, O_RDWR, O_CREAT, O_TRUNC } = fs.constants;
const words = (text) => text.split(" ");
const withSync = (text) => words(text).flatMap((name) => [name, `${name}Sync`]);
const WRITES_FIRST = withSync("writeFile appendFile truncate mkdir mkdtemp chmod chown utimes createWriteStream");
const CHANGES_ENTRY = withSync("rm rmdir unlink lchmod lchown lutimes");
const WRITES_SECOND = withSync("copyFile cp symlink");
const READS = withSync("readFile readdir opendir stat lstat access exists readlink createReadStream");
const BY_DESCRIPTOR = withSync("read readv write writev close ftruncate fchmod readFile writeFile appendFile");

let trusting = false;

/** Run Polygraph's own synchronous work, such as starting esbuild, past the hook. */
export function trusted(work) {
  trusting = true;
  try {
    return work();
  } finally {
    trusting = false;
  }
}

function block(why, flag) {
  if (trusting) return;
  effects.blocked ??= { why, flag };
  throw Object.assign(new Error(`Polygraph blocked ${why}`), { code: "EACCES" });
}

/** With links followed as far as the path exists. */
function resolved(file) {
  try {
    return realPath(file);
  } catch {
    return path.dirname(file) === file ? file : entry(file);
  }
}

const entry = (file) => path.join(resolved(path.dirname(file)), path.basename(file));

function guardFiles(writable, descriptors) {
  const roots = [...writable, os.devNull].map(resolved);
  const check = (given, locate, verb = "writing") => {
    effects.varies = true;
    if (typeof given !== "string" && !Buffer.isBuffer(given) && !(given instanceof URL)) return;
    const named = path.resolve(given instanceof URL ? fileURLToPath(given) : String(given));
    const file = locate(named);
    if (named === "/dev/stdout" || named === "/dev/stderr") return;
    if (roots.some((root) => file === root || file.startsWith(path.join(root, path.sep)))) return;
    block(`${verb} ${file}`, `--allow-write ${path.dirname(file)}`);
  };
  for (const owner of [fs, fs.promises]) {
    intercept(owner, READS, () => (effects.varies = true));
    intercept(owner, WRITES_FIRST, ([file]) => check(file, resolved));
    intercept(owner, CHANGES_ENTRY, ([file], name) => check(file, entry, name[0] === "l" ? "changing" : "deleting"));
    intercept(owner, WRITES_SECOND, ([, file]) => check(file, resolved));
    intercept(owner, withSync("rename link"), (files) => files.slice(0, 2).forEach((file) => check(file, entry)));
    intercept(owner, withSync("open"), ([file, flags]) => {
      effects.varies = true;
      const writes = typeof flags === "string" ? /[wa+]/.test(flags) : flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC);
      if (writes) check(file, resolved);
    });
  }
  // A generated number may happen to be one of the worker's own descriptors.
  intercept(fs, BY_DESCRIPTOR, ([descriptor], syscall) => {
    if (!descriptors.includes(descriptor)) return;
    throw Object.assign(new Error(`EBADF: bad file descriptor, ${syscall}`), { code: "EBADF", syscall });
  });
}

function guardNetwork() {
  const refuse = (_, name) => block(`the network (${name})`, "--allow-network");
  intercept(net.Socket.prototype, ["connect"], refuse);
  intercept(net.Server.prototype, ["listen"], refuse);
  intercept(dgram.Socket.prototype, words("bind connect send"), refuse);
  for (const owner of [dns, dns.promises, dns.Resolver.prototype, dns.promises.Resolver.prototype]) {
    const queries = Object.getOwnPropertyNames(owner).filter((name) => /^(lookup|resolve|reverse)/.test(name));
    intercept(owner, queries, refuse);
  }
  intercept(globalThis, ["fetch"], refuse);
}

function guardProcesses() {
  const refuse = (why) => block(why, "--allow-subprocess");
  const starters = [...withSync("spawn exec execFile"), "fork"];
  intercept(childProcess, starters, ([command]) => refuse(`starting ${String(command).slice(0, 80)}`));
  intercept(childProcess.ChildProcess.prototype, ["spawn"], () => refuse("starting a process"));
  intercept(threads, ["Worker"], () => refuse("starting a worker thread"));
  intercept(process, ["kill", "execve"], (_, name) => refuse(`process.${name}`));
}

export function confine(sandbox, descriptors = []) {
  guardFiles([sandbox.scratch, ...sandbox.writable], descriptors);
  if (!sandbox.network) guardNetwork();
  else intercept(net.Socket.prototype, ["connect"], () => (effects.varies = true));
  if (!sandbox.subprocesses) guardProcesses();
  else intercept(childProcess, withSync("spawn exec execFile"), () => (effects.varies = true));
  syncBuiltinESMExports();
}

/** Printing and exiting cost a call nothing, and end nothing. */
export function muffle() {
  for (const stream of [process.stdout, process.stderr]) {
    stream.write = (...args) => {
      if (typeof args.at(-1) === "function") queueMicrotask(args.at(-1));
      return true;
    };
  }
  process.exit = (status) => {
    effects.exited ??= `process.exit(${status ?? ""})`;
    throw new Error(effects.exited);
  };
  syncBuiltinESMExports();
}
