// Each stage's queue, and which stage holds the crawl up.

import { byId, html, setText } from "./dom.js";
import { count, plural } from "./format.js";

const STAGES = {
  requests: ["Scheduler", "requests ready"],
  downloads: ["Downloader", "in flight"],
  pages: ["Processor", "pages waiting"],
  unwritten: ["Pipelines", "items unwritten"],
};

// The stage to mark, and what to tell.
const BOTTLENECKS = {
  seeds: ["requests", "Too few URLs are known to keep the crawl busy."],
  hosts: ["requests", "Requests wait for their hosts: each has its delay and its concurrency."],
  downloader: ["downloads", "Every download slot is in use. A higher concurrency may help."],
  loop: ["downloads", "The event loop is using a whole core. More nodes would go faster."],
  processor: ["pages", "Pages come faster than they are processed. More workers, or processes, may help."],
  pipelines: ["unwritten", "A function pipeline, or the code that takes the items, cannot keep up."],
  outputs: ["unwritten", "An output cannot keep up, so new requests wait for it."],
};
const AT_REST = { paused: "Paused: no new request starts.", stopping: "Finishing what is in flight." };

const boxes = Object.entries(STAGES).map(([queue, [name, unit]]) => {
  const [size, limit] = [html("b", {}), html("span", {})];
  const meter = html("div", { class: "meter", role: "meter", "aria-label": `${name}: ${unit}` });
  const title = html("h3", {}, name, html("span", { class: "tag warn" }, "Bottleneck"));
  const box = html("li", { id: `stage-${queue}` }, title, meter, html("p", {}, size, limit, html("span", { class: "unit" }, unit)));
  byId("stages").append(box);
  return { queue, box, meter, size, limit };
});

function verdict({ activity, alone, state, status }) {
  // Delayed requests are pending, but are in no host's backlog.
  if (activity.bottleneck === "hosts" && state?.pending && !state.backlogs.length) {
    return [null, "Every pending request is waiting for its time."];
  }
  const idle = alone ? "Idle: there is nothing to fetch." : "No stage of this node holds the crawl up.";
  return BOTTLENECKS[activity.bottleneck] ?? [null, AT_REST[status] ?? idle];
}

function whyUnknown({ run, state }) {
  if (run) return "The queues are shown while the crawl runs.";
  const known = state ? ` It has ${plural(state.pending, "pending request")} and ${plural(state.unwritten, "unwritten item")}.` : "";
  return `Queues and the bottleneck are known only inside a crawl’s process, and this dashboard reads its state.${known}`;
}

export function showStages(overview) {
  const { activity } = overview;
  const [slowest, advice] = activity ? verdict(overview) : [null, ""];
  byId("stages").hidden = !activity;
  setText(byId("stages-empty"), activity ? "" : whyUnknown(overview));
  setText(byId("bottleneck"), advice);
  for (const { queue, box, meter, size, limit } of activity ? boxes : []) {
    const fill = activity.queues[queue];
    box.classList.toggle("slowest", queue === slowest);
    meter.style.setProperty("--share", Math.min(1, fill.size / fill.limit));
    Object.assign(meter, { ariaValueNow: fill.size, ariaValueMax: fill.limit });
    setText(size, count(fill.size));
    setText(limit, ` / ${count(fill.limit)} `);
  }
}
