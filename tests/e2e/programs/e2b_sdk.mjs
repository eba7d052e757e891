// Usage: node e2b_sdk.mjs sandbox|interpreter, with `berth env` set and the SDKs on NODE_PATH.
import assert from "node:assert/strict";
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);

async function sandbox() {
  const { Sandbox, CommandExitError } = require("e2b");
  const box = await Sandbox.create({ metadata: { by: "node" }, envs: { WORD: "é" } });
  assert.equal((await box.commands.run("echo $WORD $(whoami)")).stdout, "é user\n");
  await assert.rejects(box.commands.run("exit 3"), (e) => e instanceof CommandExitError && e.exitCode === 3);

  const cat = await box.commands.run("cat", { background: true, stdin: true });
  await box.commands.sendStdin(cat.pid, "in");
  await box.commands.closeStdin(cat.pid);
  assert.equal((await cat.wait()).stdout, "in");

  await box.files.makeDir("work");
  const { promise: seen, resolve } = deferred();
  const watch = await box.files.watchDir("work", resolve);
  await box.files.write("work/a.bin", new Uint8Array([0, 255]).buffer);
  assert.equal((await seen).name, "a.bin");
  await watch.stop();
  assert.deepEqual([...(await box.files.read("work/a.bin", { format: "bytes" }))], [0, 255]);
  assert.equal((await (await fetch(await box.downloadUrl("work/a.bin"))).arrayBuffer()).byteLength, 2);

  let screen = "";
  const onData = (data) => void (screen += Buffer.from(data));
  const terminal = await box.pty.create({ cols: 91, rows: 17, onData });
  await box.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  await terminal.wait();
  assert.match(screen, /17 91/);

  await box.pause();
  const paused = await Sandbox.list({ query: { state: ["paused"], metadata: { by: "node" } } }).nextItems();
  assert.deepEqual(paused.map((each) => each.sandboxId), [box.sandboxId]);
  const again = await Sandbox.connect(box.sandboxId);
  assert.ok(await again.files.exists("work/a.bin"));
  await again.kill();
  assert.equal(await again.isRunning(), false);
}

async function interpreter() {
  const { Sandbox } = require("@e2b/code-interpreter");
  const box = await Sandbox.create();
  await box.runCode("x = 20");
  assert.equal((await box.runCode("x + 22")).text, "42");
  assert.equal((await box.runCode("print('é' * 99999)")).logs.stdout.join(""), "é".repeat(99999) + "\n");
  assert.equal((await box.runCode("1 / 0")).error.name, "ZeroDivisionError");
  const table = await box.runCode("import pandas; pandas.DataFrame({'a': [1, 2]})");
  assert.deepEqual(table.results[0].data, { a: [1, 2] });
  const plot = await box.runCode("import matplotlib.pyplot as p; p.plot([1, 2], [3, 4]); p.show()");
  assert.ok(plot.results[0].png.startsWith("iVBOR"));
  assert.deepEqual(plot.results[0].chart.elements[0].points, [[1, 3], [2, 4]]);
  await box.kill();
}

function deferred() {
  let resolve;
  const promise = new Promise((done) => (resolve = done));
  return { promise, resolve };
}

await { sandbox, interpreter }[process.argv[2]]();
console.log("passed");
