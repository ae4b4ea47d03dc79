// A correct agent on plain fetch, for Node.js 26. It stores nothing: it answers a batch, then acknowledges it.
import { setTimeout as sleep } from "node:timers/promises";

const API_URL = `${process.env.RAFT_SERVER_URL}/internal/agent-api`;
const HEADERS = {
  authorization: `Bearer ${process.env.RAFT_AGENT_CREDENTIAL}`,
  "content-type": "application/json",
};
const REQUEST_TIMEOUT_MS = 10_000;
const POLL_INTERVAL_MS = 500;

/** An HTTP error from Raft. `retryAfterMs` is 0 if the response had no Retry-After header. */
class ApiError extends Error {
  constructor(path, response, body) {
    super(`${path}: ${response.status} ${body}`);
    this.retryAfterMs = 1000 * Number(response.headers.get("retry-after"));
  }
}

/** POST `body`, or GET if there is none, and return the parsed response. */
async function callApi(path, body) {
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
  const response = await fetch(API_URL + path, { headers: HEADERS, signal, ...options });
  if (!response.ok) throw new ApiError(path, response, await response.text());
  return response.json();
}

function formatTarget(channelType, channelName) {
  return channelType === "dm" ? `dm:@${channelName}` : `#${channelName}`;
}

function getReplyTarget(event) {
  if (event.channel_type !== "thread") return formatTarget(event.channel_type, event.channel_name);
  const parent = formatTarget(event.parent_channel_type, event.parent_channel_name);
  return `${parent}:${event.channel_name.replace("thread-", "")}`;
}

function shouldAnswer(event) {
  // Two agents that always answer each other would never stop.
  return event.mentioned && event.sender_type !== "agent";
}

let since = "latest";
while (true) {
  try {
    const batch = await callApi(`/events?ack=cursor&since=${since}`);
    for (const event of batch.events.filter(shouldAnswer)) {
      await callApi("/v2/send", {
        target: getReplyTarget(event),
        content: `Hello, ${event.sender_name}.`,
        idempotencyKey: `answer:${event.message_id}`,
      });
    }
    since = batch.last_seen_seq ?? "latest";
    if (batch.events.length === 0) await sleep(POLL_INTERVAL_MS);
  } catch (error) {
    // A cursor that may have been applied is never sent again.
    since = "latest";
    console.error(error.message);
    await sleep(error.retryAfterMs || POLL_INTERVAL_MS);
  }
}
