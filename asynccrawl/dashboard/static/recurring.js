// Recurring seeds, and removing them.

import { ask, onPress } from "./api.js";
import { byId, html, keyedList, setText } from "./dom.js";
import { count, span } from "./format.js";

const SHOWN = 10;
const RELOAD_AFTER = 5;

const filter = byId("recurring-filter");
let rows = [];
let loaded = { at: 0 };
let loading = false;
let now = 0;

const showRows = keyedList(byId("recurring"), (one) => one.id, ({ id, url }) => {
  const timing = html("span", { class: "quiet" });
  const remove = html("button", { type: "button", class: "small", "aria-label": `Remove ${url}` }, "Remove");
  onPress(remove, async () => {
    await ask("DELETE", `recurring/${id}`);
    return `${url} no longer recurs.`;
  });
  const update = ({ every, due, priority }) => {
    const left = Math.round(Date.parse(due) / 1000 - now);
    const next = due && left > 0 ? `next in ${span(left)}` : "due now";
    setText(timing, `Every ${span(every)} · ${next}${priority ? ` · priority ${priority}` : ""}`);
  };
  const about = html("div", { class: "stack" }, html("span", { class: "url", title: url }, url), timing);
  return [html("li", { class: "line-up" }, about, remove), update];
});

async function load(total) {
  const containing = filter.value;
  const isFresh = total === loaded.total && containing === loaded.containing && (!total || now - loaded.at < RELOAD_AFTER);
  if (loading || isFresh) return;
  loading = true;
  loaded = { total, containing, at: now };
  try {
    const found = total ? await ask("GET", "recurring", { query: { containing, limit: SHOWN } }) : { count: 0, recurring: [] };
    showRows((rows = found.recurring));
    setText(byId("recurring-note"), found.count > rows.length ? `${rows.length} of ${count(found.count)}` : "");
    setText(byId("recurring-empty"), rows.length ? "" : total ? "None matches." : "None. A seed that is given a period is listed here.");
  } catch (error) {
    setText(byId("recurring-empty"), error.message);
  } finally {
    loading = false;
  }
}

export function showRecurring(overview) {
  if (!overview.state) return;
  now = overview.now;
  filter.hidden = overview.state.recurring <= SHOWN && !filter.value;
  showRows(rows);
  load(overview.state.recurring);
}

filter.addEventListener("input", () => load(loaded.total));
addEventListener("steered", () => (loaded.at = 0));
