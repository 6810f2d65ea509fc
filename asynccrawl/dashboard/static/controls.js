// The status, and pausing, resuming and stopping.

import { ask, onPress } from "./api.js";
import { byId, setText } from "./dom.js";

const NAMES = {
  new: "Not started",
  running: "Running",
  paused: "Paused",
  stopping: "Stopping",
  stopped: "Stopped",
  unknown: "Unknown",
  offline: "Offline",
  locked: "Locked",
};

let paused = false;

export function showStatus(status) {
  byId("status").dataset.status = status;
  setText(byId("status"), NAMES[status]);
  document.title = `${NAMES[status]} · asynccrawl`;
}

export function showControls({ status }) {
  showStatus(status);
  paused = status === "paused";
  byId("controls").hidden = false;
  setText(byId("pause"), paused ? "Resume" : "Pause");
  byId("pause").classList.toggle("primary", paused);
  byId("pause").disabled = byId("stop").disabled = !(paused || status === "running");
}

onPress(byId("pause"), async () => {
  await ask("POST", paused ? "resume" : "pause");
});
onPress(byId("confirm-yes"), async () => {
  byId("confirm").close();
  await ask("POST", "stop");
  return "Stopping once the requests in flight are done.";
});
byId("stop").addEventListener("click", () => byId("confirm").showModal());
byId("confirm-no").addEventListener("click", () => byId("confirm").close());
byId("jump").addEventListener("click", () => byId("seed-text").focus());
