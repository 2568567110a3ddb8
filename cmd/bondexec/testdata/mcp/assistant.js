// Uses the demo's objects through one of the official TypeScript clients, and prints what it learns.
// Usage: node assistant.js sdk|client URL, or node assistant.js sdk|client COMMAND ARGUMENT...
const [library, target, ...args] = process.argv.slice(2);
const overHTTP = target.startsWith("http");
const identity = { name: "assistant", version: "1" };

// The package sdk speaks the revisions up to 2025-11-25.
async function olderClient(onUpdate) {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
  const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const { ResourceUpdatedNotificationSchema } = await import("@modelcontextprotocol/sdk/types.js");
  const client = new Client(identity);
  client.setNotificationHandler(ResourceUpdatedNotificationSchema, onUpdate);
  await client.connect(overHTTP ? new StreamableHTTPClientTransport(new URL(target)) : new StdioClientTransport({ command: target, args }));
  return { client, subscribe: (uri) => client.subscribeResource({ uri }) };
}

async function newerClient(onUpdate) {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
  const client = new Client(identity, { versionNegotiation: { mode: { pin: "2026-07-28" } } });
  client.setNotificationHandler("notifications/resources/updated", onUpdate);
  await client.connect(overHTTP ? new StreamableHTTPClientTransport(new URL(target)) : new StdioClientTransport({ command: target, args }));
  return { client, subscribe: (uri) => client.listen({ resourceSubscriptions: [uri] }) };
}

let updatedURI;
const onUpdate = (notification) => (updatedURI = notification.params.uri);
const { client, subscribe } = await (library === "sdk" ? olderClient : newerClient)(onUpdate);

async function call(name, given) {
  const result = await client.callTool({ name, arguments: given });
  return result.isError ? result.content[0].text : JSON.stringify(result.structuredContent);
}

console.log((await client.listTools()).tools.map((tool) => tool.name).join(" "));
console.log(await call("counter_add", { n: 2 }));
console.log(await call("echo_echo", { value: { "a b": [null, '") (exit'] } }));
console.log(await call("account_deposit", { object: "Ann@example.com", amount: 5 }));
console.log(await call("account_transfer", { object: "Ann@example.com", to: "bob", amount: 6 }));
console.log((await client.readResource({ uri: "bond://objects/account/Ann%40example.com" })).contents[0].text);

// A client may open its stream for notifications only after it has subscribed, so one change may be too early.
await subscribe("bond://objects/counter");
while (updatedURI === undefined) {
  await call("counter_add", { n: 1 });
}
console.log(updatedURI);
await client.close();
