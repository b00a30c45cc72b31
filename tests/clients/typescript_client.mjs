// Lists and calls tools with the official TypeScript clients, in the stateful and the stateless protocol.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as OlderClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as OlderTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const server = { command: process.argv[2], env: process.env };
const info = { name: "tests", version: "1" };
const catalog = JSON.parse(execFileSync(server.command, ["tools"])).data;
const defaultToolsets = process.env.DEFAULT_TOOLSETS.split(",");
const expectedToolNames = catalog.filter((tool) => defaultToolsets.includes(tool.toolset)).map((tool) => tool.name);

async function checkClient(label, client, transport, revision) {
  await client.connect(transport);
  assert.equal(client.getNegotiatedProtocolVersion?.(), revision);
  assert.deepEqual((await client.listTools()).tools.map(({ name }) => name), expectedToolNames);

  const created = await client.callTool({ name: "create_issue", arguments: { project_id: "sandbox", subject: label } });
  assert.equal(JSON.parse(created.content[0].text).subject, label);
  assert.equal((await client.callTool({ name: "get_issue", arguments: { id: 999 } })).isError, true);

  const completionParams = { ref: { type: "ref/prompt", name: "triage" }, argument: { name: "project", value: "sand" } };
  assert.deepEqual((await client.complete(completionParams)).completion.values, ["sandbox"]);
  assert.equal((await client.readResource({ uri: "redmine://projects" })).contents.length, 1);
  await client.close();
  console.log(`${label} ok`);
}

await checkClient("TypeScript SDK 1", new OlderClient(info), new OlderTransport(server));
await checkClient("TypeScript client 2, 2025-11-25", new Client(info), new StdioClientTransport(server), "2025-11-25");
const negotiatingClient = new Client(info, { versionNegotiation: { mode: "auto" } });
await checkClient("TypeScript client 2, 2026-07-28", negotiatingClient, new StdioClientTransport(server), "2026-07-28");
