// Sends one call with an official TypeScript client until it has a result. It must stand beside node_modules.
// Usage: node typescript_client.mjs 1|2 URL TOKEN, with the key in GATEWAY_KEY

const [major, url, token] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } =
  major === "2"
    ? await import("@modelcontextprotocol/client")
    : {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      };
const requestInit = { headers: { Authorization: `Bearer ${process.env.GATEWAY_KEY}` } };
const options = major === "2" ? { versionNegotiation: { mode: "auto" } } : {};

let broken = 0;
for (let tries = 0; tries < 300; tries++) {
  const client = new Client({ name: "caller", version: "1" }, options);
  const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit });
  try {
    await client.connect(transport);
    await client.listTools();
    const result = await client.callTool({ name: "gated_unkeyed", arguments: { token } });
    if (result.structuredContent?.status !== "pending") {
      console.log(JSON.stringify({ broken, protocol: transport.protocolVersion, answer: result.content[0].text }));
      process.exit(0);
    }
  } catch (error) {
    broken++;
    console.error(String(error));
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
}
process.exit(1);
