#!/usr/bin/env node
// A client on the official ACP SDK drives qi, and every message of qi's is checked against the SDK's schema.
//
// usage: tests/live/acp.mjs FOLDER [QI]
//
// FOLDER is where `npm install --prefix FOLDER @agentclientprotocol/sdk@2.14.0 ajv zod` has been run, and QI is
// target/debug/qi by default. The model is scripted, on loopback.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { PassThrough, Readable, Writable } from "node:stream";
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const [folder, qi = path.join(import.meta.dirname, "../../target/debug/qi")] = process.argv.slice(2);
assert(folder, "usage: tests/live/acp.mjs FOLDER [QI]");
const installed = createRequire(path.resolve(folder, "package.json"));
const { client, methods, ndJsonStream } = await import(pathToFileURL(installed.resolve("@agentclientprotocol/sdk")));
const schema = installed(path.resolve(folder, "node_modules/@agentclientprotocol/sdk/schema/v1/schema.json"));
const Ajv = installed("ajv/dist/2020").default;
const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(schema, "acp");

/** What is wrong with one message of qi's. `asked` has the method of each request that it may answer. */
function fault(message, asked) {
  const method = message.method ?? asked.get(message.id);
  const suffix = !message.method ? "Response" : "id" in message ? "Request" : "Notification";
  const fits = (name) => schema.$defs[name]["x-method"] === method && name.endsWith(suffix);
  const name = message.error ? "Error" : Object.keys(schema.$defs).find(fits);
  if (!name) return `the schema has no ${suffix} for ${method}`;
  // The schema's root lets any extension method through, so the body is checked against its own definition too.
  const body = message.error ?? message.params ?? message.result;
  return ajv.validate("acp", message) && ajv.validate(`acp#/$defs/${name}`, body) ? null : ajv.errorsText();
}

const replies = [];
const provider = createServer(async (request, response) => {
  await json(request);
  const { thought, text, call, stall, status = 200 } = replies.shift();
  response.writeHead(status);
  if (status !== 200) return response.end('{"error": {"message": "scripted"}}');
  const send = (event) => response.write(`data: ${JSON.stringify(event)}\n\n`);
  // The same id each time, as some hosts have it.
  const calls = call && [{ index: 0, id: "c", function: { name: call[0], arguments: JSON.stringify(call[1]) } }];
  send({ choices: [{ delta: { reasoning_content: thought, content: text, tool_calls: calls } }] });
  if (stall) return;
  const usage = { prompt_tokens: 900, completion_tokens: 9 };
  send({ choices: [{ delta: {}, finish_reason: call ? "tool_calls" : "stop" }], usage });
  response.end("data: [DONE]\n\n");
}).listen(0, "127.0.0.1");
await once(provider, "listening");

const root = fs.realpathSync(fs.mkdtempSync(path.join(tmpdir(), "qi-acp-")));
process.on("exit", () => fs.rmSync(root, { recursive: true, force: true }));
const [home, cwd] = ["agent", "work"].map((name) => path.join(root, name));
[home, cwd].forEach((name) => fs.mkdirSync(name));
const models = ["m", "deep"].map((id) => ({ id, reasoning: true, cost: { input: 1, output: 2 } }));
const mock = { baseUrl: `http://127.0.0.1:${provider.address().port}/v1`, apiKey: "none", models };
fs.writeFileSync(path.join(home, "models.json"), JSON.stringify({ providers: { mock } }));
fs.writeFileSync(path.join(cwd, "a.txt"), "one\ntwo\n");

const agent = spawn(path.resolve(qi), ["--mode", "acp", "--confirm", "--model", "mock/m"], {
  cwd: root,
  env: { PATH: process.env.PATH, HOME: root, QI_AGENT_HOME: home },
  stdio: ["pipe", "pipe", "inherit"],
});
const [exit, toAgent, asked, heard] = [once(agent, "close"), new PassThrough(), new Map(), []];
toAgent.pipe(agent.stdin);
createInterface({ input: toAgent }).on("line", (line) => {
  const { id, method } = JSON.parse(line);
  if (method) asked.set(id, method);
});
createInterface({ input: agent.stdout }).on("line", (line) => heard.push(JSON.parse(line)));

const updates = [];
let onUpdate = () => {};
const take = (kind) => updates.splice(0).filter((update) => update.sessionUpdate === kind);
const words = (kind) => take(kind).map((update) => update.content.text).join("");
const step = async (name, work) => {
  await work();
  console.log(`ok    ${name}`);
};

async function drive(peer) {
  const { session } = methods.agent;
  let sessionId;
  const prompt = async (text, ...more) => {
    updates.length = 0;
    return (await peer.request(session.prompt, { sessionId, prompt: [{ type: "text", text }, ...more] })).stopReason;
  };
  await step("initialize and authenticate", async () => {
    const offer = { protocolVersion: 1, clientCapabilities: { auth: { terminal: true } } };
    const { authMethods } = await peer.request(methods.agent.initialize, offer);
    await peer.request(methods.agent.authenticate, { methodId: authMethods.find((method) => !method.type).id });
  });
  await step("a session, and its options", async () => {
    ({ sessionId } = await peer.request(session.new, { cwd, mcpServers: [] }));
    await peer.request(session.setConfigOption, { sessionId, configId: "model", value: "mock/deep" });
    const set = await peer.request(session.setConfigOption, { sessionId, configId: "thinking", value: "high" });
    assert.deepEqual(set.configOptions.map((option) => option.currentValue), ["mock/deep", "high"]);
  });
  await step("an edit and a command, each with permission", async () => {
    replies.push({ thought: "Hm.", call: ["edit", { path: "a.txt", old_text: "two", new_text: "2" }] });
    replies.push({ call: ["bash", { command: "cat a.txt; sleep 0.3" }] }, { text: "Done." });
    const link = { type: "resource_link", name: "a.txt", uri: pathToFileURL(path.join(cwd, "a.txt")).href };
    assert.equal(await prompt("Change ", link), "end_turn");
    const ends = take("tool_call_update").filter((update) => update.status === "completed");
    assert.equal(new Set(ends.map((end) => end.toolCallId)).size, 2);
    assert.equal(ends[0].content[0].newText, fs.readFileSync(path.join(cwd, "a.txt"), "utf8"));
  });
  await step("cancel", async () => {
    replies.push({ text: "Half", stall: true });
    onUpdate = (update) => update.content?.text === "Half" && peer.notify(session.cancel, { sessionId });
    assert.equal(await prompt("Go on"), "cancelled");
    onUpdate = () => {};
  });
  await step("commands", async () => {
    await prompt("/name Plans");
    assert.equal(take("session_info_update")[0].title, "Plans");
    await prompt("/model mock/m");
    assert.equal(take("config_option_update")[0].configOptions[0].currentValue, "mock/m");
  });
  await step("a refused key", async () => {
    replies.push({ status: 401 });
    await assert.rejects(prompt("Again"), { code: -32000 });
  });
  await step("close, list, load and resume", async () => {
    await peer.request(session.close, { sessionId });
    assert.equal((await peer.request(session.list, { cwd })).sessions[0].title, "Plans");
    await peer.request(session.load, { sessionId, cwd, mcpServers: [] });
    assert.match(words("agent_message_chunk"), /^Done\.Half/);
    await peer.request(session.resume, { sessionId, cwd });
    assert.equal(words("agent_message_chunk"), "");
  });
}

await client({ name: "qi-live" })
  .onNotification(methods.client.session.update, ({ params }) => {
    updates.push(params.update);
    onUpdate(params.update);
  })
  .onRequest(methods.client.session.requestPermission, ({ params }) => {
    const { optionId } = params.options.find((option) => option.kind === "allow_once");
    return { outcome: { outcome: "selected", optionId } };
  })
  .connectWith(ndJsonStream(Writable.toWeb(toAgent), Readable.toWeb(agent.stdout.pipe(new PassThrough()))), drive);

await step("exit at the end of stdin", async () => {
  agent.stdin.end();
  assert.deepEqual(await exit, [0, null]);
});
await step(`${heard.length} messages fit the schema, and a wrong one does not`, () => {
  heard.forEach((message) => assert.equal(fault(message, asked), null, JSON.stringify(message)));
  const params = { sessionId: "s", update: { sessionUpdate: "tool_call" } };
  assert(fault({ jsonrpc: "2.0", method: "session/update", params }, asked));
});
process.exit(0);
