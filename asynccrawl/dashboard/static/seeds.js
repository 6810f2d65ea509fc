// The form that adds seeds.

import { announceChange, ask } from "./api.js";
import { byId } from "./dom.js";
import { count, plural } from "./format.js";

const form = byId("seeds");
const [text, file, message] = ["seed-text", "seed-file", "seed-message"].map(byId);

function say(words, tone = "") {
  message.textContent = words;
  message.className = `message across ${tone}`;
}

function fields() {
  const query = { priority: Number(byId("seed-priority").value), revisit: byId("seed-revisit").checked };
  if (byId("seed-every").value) query.every = byId("seed-every").value * byId("seed-unit").value;
  return query;
}

async function submit() {
  const lists = [];
  if (text.value.trim()) lists.push([text, text.value, ""]);
  if (file.files.length) lists.push([file, file.files[0], file.files[0].name]);
  if (!lists.length) return say("Type a URL, or choose a file.", "bad");
  say("Adding…");
  let [read, added] = [0, 0];
  const problems = [];
  for (const [input, body, name] of lists) {
    try {
      const answer = await ask("POST", "seeds", { query: { ...fields(), name }, body });
      read += answer.read;
      added += answer.added;
      // A list with a bad line stays, to be mended.
      if (answer.problem) problems.push(answer.problem);
      else input.value = "";
    } catch (error) {
      problems.push(error.message);
    }
  }
  const known = read > added ? ` ${count(read - added)} had been seen before, or lay outside the crawl’s scope.` : "";
  if (read) say([`Added ${plural(added, "seed")}.${known}`, ...problems].join("\n"), problems.length ? "warn" : "");
  else say(problems.join("\n"), "bad");
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  await submit();
  form.ariaBusy = null;
  announceChange();
});
text.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
