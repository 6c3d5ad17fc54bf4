import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { Client } from "polyarm";

const { PORT = "3000", POLYARM_URL = "http://127.0.0.1:8000", POLYARM_API_KEY = "" } = process.env;
const BANNERS = ["Free shipping on every mug", "Our mugs are blue"];
// A visitor who has not bought within the window counts as lost. A real shop would wait an hour or a day.
const EXPERIMENT = { id: "banner", arms: BANNERS, policy: { name: "race" }, reward: { window_seconds: 10 } };
const COOKIE = "Max-Age=2592000; HttpOnly; SameSite=Lax";
const PAGE = readFileSync(new URL("page.html", import.meta.url), "utf8");

const polyarm = new Client(POLYARM_URL, { apiKey: POLYARM_API_KEY });

/**
 * @param {import("node:http").IncomingMessage} request
 * @param {import("node:http").ServerResponse} response
 */
async function serve(request, response) {
  const cookies = request.url === "/?new-visitor" ? "" : (request.headers.cookie ?? "");
  const key = cookies.match(/(?:^|; )visitor=([\w-]{36})/)?.[1] ?? randomUUID();
  // An order goes to the decision that the visitor saw, and not to their key: a select that timed out may
  // still have given the key a banner, while the visitor was shown the fallback.
  let seen = cookies.match(/(?:^|; )seen=([\w-]{1,50})/)?.[1] ?? null;
  let headline;
  if (request.method === "POST" && request.url === "/orders") {
    // The customer does not wait for this, and an order does not fail with it.
    polyarm.rewardLater("banner", 1, { decision_id: seen, event: "ordered" });
    headline = "Thank you for your order";
  } else if (request.url?.split("?")[0] === "/") {
    const decision = await polyarm.select("banner", { key, fallback: BANNERS[0] });
    headline = decision.arm;
    seen = decision.decision_id ?? seen;
  } else {
    response.writeHead(404).end();
    return;
  }
  response.writeHead(200, {
    "content-type": "text/html; charset=utf-8",
    "cache-control": "no-store",
    "set-cookie": [`visitor=${key}; ${COOKIE}`, `seen=${seen ?? ""}; ${COOKIE}`],
  });
  response.end(PAGE.replace("{headline}", () => headline.replaceAll("&", "&amp;").replaceAll("<", "&lt;")));
}

async function createExperiment() {
  const reply = await fetch(`${POLYARM_URL}/experiments`, {
    method: "POST",
    headers: { authorization: `Bearer ${POLYARM_API_KEY}` },
    body: JSON.stringify(EXPERIMENT),
  }).catch(() => null);
  if (!reply)
    console.warn(`Nothing answers at ${POLYARM_URL}. Run "polyarm serve", and start the shop again.`);
  else if (!reply.ok && reply.status !== 409) console.warn("No experiment was created:", await reply.text());
}

await createExperiment();
createServer((request, response) =>
  serve(request, response).catch((error) => {
    console.error(error);
    response.writeHead(500).end();
  }),
).listen(Number(PORT), "127.0.0.1", () => console.log(`The shop is open at http://127.0.0.1:${PORT}`));
