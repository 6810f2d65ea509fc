// Today's and all-time counts, and a bar for each day.

import { byId, html, keyedList, setText } from "./dom.js";
import { count, day, plural, span } from "./format.js";

const COUNTS = { pages: "Pages", items: "Items", failed: "Failed", dropped: "Dropped" };
const OLD_AFTER = 5;

for (const [name, label] of Object.entries(COUNTS)) {
  const cells = ["today", "total"].map((period) => html("td", { id: `${period}-${name}`, class: "number" }, "–"));
  byId("totals").append(html("tr", {}, html("th", { scope: "row" }, label), ...cells));
}

const showDays = keyedList(byId("days"), (one) => one.date, () => {
  const bar = html("li", {});
  const update = ({ date, pages, items, failed, share }) => {
    bar.style.setProperty("--share", share);
    bar.classList.toggle("none", !pages);
    bar.title = bar.ariaLabel = `${day(date)}: ${plural(pages, "page")}, ${plural(items, "item")}, ${count(failed)} failed`;
  };
  return [bar, update];
});

export function showTotals({ state }) {
  if (!state) return setText(byId("totals-note"), "Reading the state…");
  setText(byId("totals-note"), state.age > OLD_AFTER ? `As of ${span(Math.round(state.age))} ago` : "Days are in UTC");
  for (const name of Object.keys(COUNTS)) {
    for (const period of ["today", "total"]) setText(byId(`${period}-${name}`), count(state[period][name]));
  }
  // A young crawl gets a week of wide bars, and not a month of empty ones.
  const first = state.days.findIndex((one) => one.pages);
  const days = state.days.slice(first < 0 ? -7 : Math.min(first, state.days.length - 7));
  const most = Math.max(1, ...days.map((one) => one.pages));
  showDays(days.map((one) => ({ ...one, share: one.pages / most })));
  setText(byId("first-day"), day(days[0].date));
}
