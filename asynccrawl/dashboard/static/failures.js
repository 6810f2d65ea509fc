// Failures by cause, the URLs behind each, and retrying them.

import { ask, onPress } from "./api.js";
import { byId, html, keyedList, setText, toast } from "./dom.js";
import { count, plural } from "./format.js";

const AT_ONCE = 10;
const MOST = 1000;

let isRunning = true;

async function retry(which) {
  const { retried } = await ask("POST", "retry", { body: JSON.stringify(which) });
  return `${plural(retried, "request")} queued ${isRunning ? "again" : "for when the crawl goes on"}.`;
}

function retryButton(label, which) {
  const button = html("button", { type: "button", class: "small", "aria-label": `Retry ${label}` }, "Retry");
  onPress(button, () => retry(which));
  return button;
}

function failureRow({ id, url, cause, at, traceback }) {
  const about = html("span", { class: "url", title: `${url}\n${cause}\n${new Date(at).toLocaleString()}` }, url);
  const trace = traceback ? [html("details", {}, html("summary", {}, "Traceback"), html("pre", { tabindex: 0 }, traceback))] : [];
  return [html("li", {}, html("div", { class: "line-up" }, about, retryButton(url, { ids: [id] })), ...trace)];
}

function causeRow({ cause }) {
  const number = html("b", {});
  const toggle = html("button", { type: "button", class: "toggle", "aria-expanded": false }, html("span", {}, cause), number);
  const list = html("ol", {});
  const more = html("button", { type: "button", class: "small" }, "Show more");
  const details = html("div", { class: "urls", hidden: "" }, list, more);
  const showRows = keyedList(list, (failure) => failure.id, failureRow);
  let limit = AT_ONCE;
  let version = null;
  let loaded = null;
  let loading = false;

  async function load() {
    if (details.hidden || loading || loaded === `${version} ${limit}`) return;
    loading = true;
    loaded = `${version} ${limit}`;
    try {
      const { failures } = await ask("GET", "failures", { query: { cause, limit: Math.min(limit + 1, MOST) } });
      more.hidden = failures.length <= limit;
      if (list.isConnected) showRows(failures.slice(0, limit));
    } catch (error) {
      toast(error.message, true);
    } finally {
      loading = false;
    }
  }

  more.hidden = true;
  more.addEventListener("click", () => {
    limit = Math.min(limit * 4, MOST);
    load();
  });
  toggle.addEventListener("click", () => {
    details.hidden = !details.hidden;
    toggle.ariaExpanded = !details.hidden;
    load();
  });
  const update = (row) => {
    setText(number, count(row.count));
    // A retry that fails again leaves the count as it was, under a new id.
    version = `${row.count} ${row.everFailed}`;
    load();
  };
  return [html("li", {}, html("div", { class: "line-up" }, toggle, retryButton(`all of ${cause}`, { cause })), details), update];
}

const showCauses = keyedList(byId("causes"), (row) => row.cause, causeRow);

export function showFailures({ state, status }) {
  if (!state) return;
  isRunning = status === "running";
  showCauses(state.causes.map((row) => ({ ...row, everFailed: state.total.failed })));
  byId("retry-all").hidden = !state.failures;
  setText(byId("retry-all"), `Retry all ${count(state.failures)}`);
  const more = state.more_causes ? `And ${plural(state.more_causes, "rarer cause")}.` : "";
  setText(byId("causes-empty"), state.failures ? more : "There are no failures to retry.");
}

onPress(byId("retry-all"), () => retry({}));
