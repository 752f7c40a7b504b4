// Runs one test file under the hook, building it first if it needs that.

import fs from "node:fs";
import { confine } from "../../../execution/node/hook.mjs";
import { Loader } from "../../../execution/node/loader.mjs";

const { entry, files, esbuild, sandbox } = JSON.parse(fs.readFileSync(process.argv[2], "utf8"));
process.argv.splice(1, 2, entry);
const run = await new Loader(files, esbuild).prepare([entry]);
// Under bubblewrap, tests have a loopback of their own.
confine({ ...sandbox, subprocesses: true, network: sandbox.network || sandbox.level === "bubblewrap" });
await run();
