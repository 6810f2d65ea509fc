// Polling, and handing each answer to the panels.

import { ask, findToken, setToken } from "./api.js";
import { showControls, showStatus } from "./controls.js";
import { byId, setText } from "./dom.js";
import { showFailures } from "./failures.js";
import { showHosts } from "./hosts.js";
import { showItems } from "./items.js";
import { showNodes } from "./nodes.js";
import { showRecurring } from "./recurring.js";
import "./seeds.js";
import { showSpeed } from "./speed.js";
import { showStages } from "./stages.js";
import { showTotals } from "./totals.js";

const PERIOD = 1000;
const PANELS = [showControls, showSpeed, showTotals, showStages, showNodes, showHosts, showItems, showFailures, showRecurring];

let timer;
let polling = false;
let again = false;

function showBanner(text) {
  byId("banner").hidden = !text;
  setText(byId("banner"), text);
}

function showOverview(overview) {
  byId("gate").hidden = true;
  byId("main").hidden = false;
  byId("main").classList.remove("stale");
  byId("main").classList.toggle("state-only", !overview.run);
  showBanner(overview.state_error ? `The crawl’s state cannot be read. ${overview.state_error}` : "");
  for (const show of PANELS) show(overview);
}

function showGate() {
  showStatus("locked");
  showBanner("");
  byId("main").hidden = byId("controls").hidden = true;
  byId("gate").hidden = false;
  setText(byId("gate-error"), byId("token").value ? "That is not this dashboard’s token." : "");
  byId("token").focus();
}

function showOffline(error) {
  showStatus("offline");
  showBanner(error.status ? error.message : "The dashboard no longer answers, so its crawl may have ended. These are the last figures.");
  byId("main").classList.add("stale");
  byId("controls").hidden = true;
}

// The next poll is set only when this one is over, so a slow answer never has others queued behind it.
async function poll() {
  clearTimeout(timer);
  again = polling;
  if (polling || document.hidden) return;
  polling = true;
  const answer = await ask("GET", "overview").catch((error) => error);
  polling = false;
  if (answer.status === 401 && !again) return showGate();
  timer = setTimeout(poll, again ? 0 : PERIOD);
  if (answer instanceof Error) showOffline(answer);
  else showOverview(answer);
}

function start() {
  findToken();
  poll();
}

byId("gate").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(byId("token").value);
  poll();
});
addEventListener("hashchange", start);
addEventListener("steered", poll);
document.addEventListener("visibilitychange", poll);
start();
