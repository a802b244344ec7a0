import assert from "node:assert/strict";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import test from "node:test";

import { Sandbox as Interpreter } from "@e2b/code-interpreter";
import { ALL_TRAFFIC, CommandExitError, NotFoundError, Sandbox, Template, TimeoutError, waitForURL } from "e2b";

const out = async (box, command, options) => (await box.commands.run(command, options)).stdout.trim();

async function eventually(holds) {
  for (const deadline = Date.now() + 60_000; !(await holds()); await new Promise((resolve) => setTimeout(resolve, 50))) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${holds}`);
  }
}

// By the port's name, which no DNS here knows.
const visit = (box, port) =>
  new Promise((resolve) => http.get(process.env.E2B_API_URL, { headers: { host: box.getHost(port) } }, async (reply) => resolve((await reply.toArray()).join(""))));

test("create, list, connect, time out and kill", async () => {
  const box = await Sandbox.create({ metadata: { "a b": "c&d" }, envs: { A: "1" } });
  await Sandbox.create();
  const listed = await Sandbox.list({ query: { metadata: { "a b": "c&d" } } }).nextItems();
  assert.deepEqual(listed.map((found) => found.sandboxId), [box.sandboxId]);
  assert.equal(await out(await Sandbox.connect(box.sandboxId), "echo $A $(whoami) $(sudo whoami)"), "1 user root");
  assert.equal((await box.getInfo()).state, "running");
  assert.ok((await box.getMetrics())[0].memTotal > 0);
  const command = await box.commands.run("sleep 100", { background: true });
  await box.setTimeout(1000);
  await assert.rejects(command.wait(), TimeoutError);
  await eventually(async () => !(await box.isRunning()));
  assert.equal(await box.kill(), false);
  await assert.rejects(Sandbox.connect(box.sandboxId), NotFoundError);
  await assert.rejects(Sandbox.create({ volumeMounts: { "/data": "data" } }), /Paddock does not support volumes/);
});

test("commands and terminals", async () => {
  const box = await Sandbox.create();
  await assert.rejects(box.commands.run("echo no >&2; exit 7"), (error) => error instanceof CommandExitError && error.exitCode === 7 && error.stderr === "no\n");
  await assert.rejects(box.commands.run("sleep 100", { timeoutMs: 500 }), TimeoutError);
  const cat = await box.commands.run("cat", { background: true, stdin: true });
  await cat.disconnect();
  let streamed = "";
  const followed = await box.commands.connect(cat.pid, { onStdout: (text) => void (streamed += text) });
  await box.commands.sendStdin(cat.pid, "typed");
  await eventually(() => streamed === "typed");
  assert.ok((await box.commands.list()).some((found) => found.pid === cat.pid));
  await box.commands.closeStdin(cat.pid);
  assert.equal((await followed.wait()).exitCode, 0);

  let shown = "";
  const terminal = await box.pty.create({ cols: 80, rows: 24, onData: (data) => void (shown += Buffer.from(data)) });
  await box.pty.resize(terminal.pid, { cols: 50, rows: 10 });
  await box.pty.sendInput(terminal.pid, Buffer.from("stty size\n"));
  await eventually(() => shown.includes("10 50"));
  assert.equal(await terminal.kill(), true);
});

test("files, watches and signed URLs", async () => {
  const box = await Sandbox.create();
  assert.deepEqual([await box.files.makeDir("a"), await box.files.makeDir("a")], [true, false]);
  const events = [];
  const watch = await box.files.watchDir("a", (event) => void events.push(`${event.type} ${event.name}`), { recursive: true });
  await box.files.write([{ path: "a/in/one", data: "1" }, { path: "a/two", data: new Blob(["2"]) }]);
  await box.files.write("a/packed", "é".repeat(100_000), { gzip: true });
  await eventually(() => events.includes("create in/one") && events.includes("write two"));
  await watch.stop();
  await box.files.rename("a/two", "a/moved");
  assert.deepEqual((await box.files.list("a", { depth: 2 })).map((entry) => entry.name), ["in", "one", "moved", "packed"]);
  assert.equal((await box.files.getInfo("a/packed")).size, 200_000);
  assert.equal(await new Response(await box.files.read("a/moved", { format: "stream" })).text(), "2");
  await box.files.remove("a");
  await assert.rejects(box.files.read("a/moved"), NotFoundError);

  const form = new FormData();
  form.append("file", new Blob(["signed"]));
  assert.equal((await fetch(await box.uploadUrl("up"), { method: "POST", body: form })).status, 200);
  assert.equal((await fetch(await box.uploadUrl("up"), { method: "OPTIONS" })).headers.get("access-control-allow-origin"), "*");
  assert.equal(await (await fetch(await box.downloadUrl("up", { useSignatureExpiration: 100 }))).text(), "signed");
});

test("network rules", async () => {
  const box = await Sandbox.create({ network: { allowOut: ["ok.test"], denyOut: [ALL_TRAFFIC] } });
  const reached = () => out(box, "curl -fs http://ok.test/; curl -fs http://other.test/; true");
  assert.equal(await reached(), "hello from ok.test");
  await box.updateNetwork({ denyOut: ["203.0.113.10"] });
  assert.equal(await reached(), "hello from other.test");
  await assert.rejects(box.updateNetwork({ allowOut: ["closed.test"], denyOut: [ALL_TRAFFIC] }), /does not let/);
});

test("a pause", async () => {
  const box = await Sandbox.create();
  await box.files.write("file", "kept");
  const sleeper = await box.commands.run("sleep 1000", { background: true });
  await sleeper.disconnect();
  assert.deepEqual([await box.pause(), await box.pause(), await box.isRunning()], [true, false, false]);
  await box.connect();
  assert.deepEqual((await box.commands.list()).map((found) => found.pid), [sleeper.pid]);
});

test("snapshots and forks", async () => {
  const box = await Sandbox.create();
  await box.files.write("file", "kept");
  await (await box.commands.run("sleep 1000", { background: true })).disconnect();
  const { snapshotId } = await box.createSnapshot();
  for (const copy of [await Sandbox.create(snapshotId), ...(await box.fork({ count: 2 }))]) {
    assert.deepEqual([await copy.files.read("file"), await copy.commands.list()], ["kept", []]);
  }
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
});

test("a template whose port answers", async () => {
  const fileContextPath = fs.mkdtempSync(os.homedir() + "/context");
  fs.writeFileSync(fileContextPath + "/index.html", "the page");
  const steps = Template({ fileContextPath }).fromBaseImage().copy("index.html", "/home/user/www/").runCmd("echo ' was built' >> www/index.html");
  await Template.build(steps.setStartCmd("cd www; python3 -m http.server 8000", waitForURL("http://localhost:8000/")), "site");
  assert.equal(await visit(await Sandbox.create("site"), 8000), "the page was built\n");
  await assert.rejects(Template.build(Template().fromBaseImage().runCmd("exit 3"), "failed"), /status 3/);
});

test("upload a CSV, sum it, draw a chart and download it", async () => {
  const box = await Interpreter.create();
  await box.files.write("sales.csv", "region,amount\nnorth,22\nsouth,20\n");
  assert.equal((await box.runCode("import pandas as pd\nsales = pd.read_csv('sales.csv')\nint(sales.amount.sum())")).text, "42");
  const [drawn] = (await box.runCode("import matplotlib.pyplot as plt\nsales.plot.bar(x='region')\nplt.savefig('chart.png')\nplt.show()")).results;
  assert.deepEqual(drawn.chart.elements.map((bar) => [bar.label, bar.value]), [["north", 22], ["south", 20]]);
  for (const picture of [Buffer.from(drawn.png, "base64"), Buffer.from(await box.files.read("chart.png", { format: "bytes" }))]) {
    assert.equal(picture.toString("latin1", 1, 4), "PNG");
  }
  assert.equal((await box.runCode("print('😀' * 100_000)")).logs.stdout.join(""), "😀".repeat(100_000) + "\n");
  assert.equal((await box.runCode("1 / 0")).error.name, "ZeroDivisionError");
  await assert.rejects(box.runCode("while True: pass", { timeoutMs: 1000 }), TimeoutError);
  assert.equal((await box.runCode("len(sales)")).text, "2");

  const context = await box.createCodeContext({ language: "javascript" });
  await box.runCode("let x = 6", { context });
  assert.equal((await box.runCode("x * 7", { context })).text, "42");
  await box.restartCodeContext(context);
  assert.equal((await box.runCode("x", { context })).error.name, "ReferenceError");
  await box.removeCodeContext(context);
  assert.deepEqual((await box.runCode("echo $((6 * 7))", { language: "bash" })).logs.stdout, ["42\n"]);
});
