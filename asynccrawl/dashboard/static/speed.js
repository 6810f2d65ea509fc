// Pages and items each second, as figures and as a chart.

import { byId, setText, svg } from "./dom.js";
import { clock, compact, count, plural, rate, span } from "./format.js";

const MARGIN = { left: 40, right: 6, top: 8, bottom: 22 };
const [SHORTEST, LONGEST] = [60, 300]; // seconds shown
const AVERAGED_OVER = 5;
const SERIES = [[1, "pages"], [2, "items"]];

const chart = byId("chart");
let latest = null;
let pointerAt = null;

export function showSpeed(overview) {
  latest = overview;
  const { activity, history, run, state } = overview;
  const recent = history.filter(([at]) => at > history.at(-1)[0] - AVERAGED_OVER);
  const [pages, items] = [1, 2].map((at) => rate(recent.reduce((sum, point) => sum + point[at], 0) / (recent.length || 1)));
  const pending = activity ? run.pending : state?.pending;
  setText(byId("pages-rate"), pages);
  setText(byId("items-rate"), items);
  setText(byId("pending"), pending === undefined ? "–" : count(pending));
  chart.ariaLabel = `A chart of the last minutes. Now ${pages} pages and ${items} items a second.`;
  draw();
}

// The round step that covers `most` in four lines or fewer.
function stepFor(most) {
  const power = 10 ** Math.floor(Math.log10(most / 4));
  return [1, 2, 2.5, 5, 10].map((times) => times * power).find((step) => step * 4 >= most);
}

function draw() {
  if (!latest) return;
  const { clientWidth: width, clientHeight: height } = chart;
  const end = latest.history.at(-1)?.[0] ?? latest.now;
  const known = end - (latest.history[0]?.[0] ?? end);
  const seconds = Math.min(LONGEST, Math.max(SHORTEST, known));
  const every = seconds <= 90 ? 15 : seconds <= 150 ? 30 : 60;
  const points = latest.history.filter(([at]) => end - at <= seconds);
  const most = Math.max(2, ...points.flatMap(([, pages, items]) => [pages, items]));
  const step = stepFor(most);
  const lines = Math.ceil(most / step);
  const x = (at) => MARGIN.left + (1 - (end - at) / seconds) * (width - MARGIN.left - MARGIN.right);
  const y = (value) => MARGIN.top + (1 - value / (lines * step)) * (height - MARGIN.top - MARGIN.bottom);

  const parts = [];
  for (let line = 0; line <= lines; line++) {
    const level = Math.round(y(line * step)) + 0.5;
    parts.push(svg("path", { class: "grid", d: `M${MARGIN.left} ${level}H${width - MARGIN.right}` }));
    parts.push(svg("text", { x: MARGIN.left - 8, y: level + 4, "text-anchor": "end" }, compact(line * step)));
  }
  for (let back = 0; back < seconds; back += every) {
    const place = { x: x(end - back), y: height - 4, "text-anchor": back ? "middle" : "end" };
    parts.push(svg("text", place, back ? `−${span(back)}` : "now"));
  }
  for (const [index, name] of points.length > 1 ? SERIES : []) {
    const line = `M${points.map((point) => `${x(point[0]).toFixed(1)} ${y(point[index]).toFixed(1)}`).join("L")}`;
    parts.push(svg("path", { class: `area ${name}`, d: `${line}V${y(0)}H${x(points[0][0])}Z` }));
    parts.push(svg("path", { class: `line ${name}`, d: line }));
  }

  const distance = (point) => Math.abs(x(point[0]) - pointerAt);
  const chosen = pointerAt !== null && points.length && points.reduce((a, b) => (distance(b) < distance(a) ? b : a));
  if (chosen) {
    parts.push(svg("path", { class: "cursor", d: `M${x(chosen[0])} ${MARGIN.top}V${y(0)}` }));
    for (const [index, name] of SERIES) parts.push(svg("circle", { class: name, cx: x(chosen[0]), cy: y(chosen[index]), r: 4 }));
  }
  const whose = latest.state?.nodes.length > 1 ? "All nodes, last" : "Last";
  const reading = chosen && `${clock(chosen[0] * 1000)} · ${rate(chosen[1])} pages · ${rate(chosen[2])} items`;
  setText(byId("speed-note"), reading || `${whose} ${plural(Math.round(seconds / 60), "minute")}`);
  chart.replaceChildren(svg("svg", { width, height, "aria-hidden": true }, ...parts));
}

function point(at) {
  pointerAt = at;
  draw();
}

chart.addEventListener("pointermove", (event) => point(event.clientX - chart.getBoundingClientRect().left));
chart.addEventListener("pointerleave", () => point(null));
new ResizeObserver(draw).observe(chart);
