// Drives `kordon mcp` with the official client: node mcp.mjs PROGRAM [ARG...]
// Each line of stdin is a request as JSON, and gets one line on stdout.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "kordon-tests", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

async function answer({ tool, args, cancelAfter }) {
	if (!tool) return { server: client.getServerVersion(), ...(await client.listTools()) };
	const signal = cancelAfter && AbortSignal.timeout(cancelAfter);
	const call = client.callTool({ name: tool, arguments: args }, undefined, { signal, timeout: 600_000 });
	// It must be answered while the tool is at work.
	const [result] = await Promise.all([call, client.ping()]);
	return result;
}

for await (const line of createInterface({ input: process.stdin })) {
	const result = await answer(JSON.parse(line)).catch((error) => ({ thrown: error.message }));
	console.log(JSON.stringify(result));
}
await client.close();
