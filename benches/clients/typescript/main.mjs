// The tool runner of Anthropic's TypeScript SDK. `betaTool` validates nothing, which is its fastest form.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import Anthropic from "@anthropic-ai/sdk";
import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";

const chat = JSON.parse(readFileSync(process.argv[2], "utf8"));
const client = new Anthropic({ apiKey: "key", baseURL: chat.url, maxRetries: 0 });

const work = betaTool({
  name: "work",
  description: "Fetch one page of rows.",
  allowed_callers: ["code_execution_20260120"],
  inputSchema: {
    type: "object",
    properties: { n: { type: "integer" }, filter: { type: "object" } },
    required: ["n"],
  },
  async run({ n, filter }) {
    if (chat.tool_ms > 0) await sleep(chat.tool_ms);
    const terms = filter?.clauses.reduce((sum, clause) => sum + clause.any_of.length, 0) ?? 0;
    return `{"n":${n},"terms":${terms},"rows":${chat.rows}}`;
  },
});

/** Runs one conversation and returns the bytes of text that it received. */
async function run(number) {
  const prompt = `Do the work of bench_run_${String(number).padStart(6, "0")}.`;
  const runner = client.beta.messages.toolRunner({
    model: "claude-sonnet-4-6",
    max_tokens: 16000,
    messages: [{ role: "user", content: prompt }],
    tools: [{ type: "code_execution_20260120", name: "code_execution" }, work],
    stream: chat.stream,
    ...(chat.threads ? {} : { thread: false }),
  });
  if (!chat.stream) return Buffer.byteLength((await runner).content.at(-1).text);
  let textBytes = 0;
  for await (const stream of runner) {
    stream.on("text", (delta) => (textBytes += Buffer.byteLength(delta)));
    await stream.done();
  }
  return textBytes;
}

try {
  await run(0);
  console.log("started");
  const start = performance.now();
  const texts = await Promise.all(Array.from({ length: chat.runs }, (_, index) => run(index + 1)));
  const seconds = (performance.now() - start) / 1000;
  console.log(JSON.stringify({ seconds, proof: texts.reduce((sum, bytes) => sum + bytes) }));
  // Stay alive while the driver reads the peak memory.
  process.stdin.on("end", () => process.exit()).resume();
} catch (error) {
  console.error(String(error));
  process.exit(1);
}
