// The latest items.

import { byId, html, keyedList, setText } from "./dom.js";
import { clock, plural } from "./format.js";

const hold = byId("hold");

const showRows = keyedList(byId("items"), (item) => item.key, ({ url, at, fields, more }) => {
  const pairs = fields
    .filter(([, value]) => value !== url || fields.length === 1)
    .map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", { title: value }, value)));
  const rest = more ? [html("div", { class: "quiet" }, `and ${plural(more, "more field")}`)] : [];
  const source = html("p", { class: "source" }, html("span", { class: "url", title: url }, url), html("time", {}, clock(at)));
  return [html("li", {}, html("dl", {}, ...pairs, ...rest), source)];
});

function whyNone({ run, activity }) {
  if (activity) return "No item has come yet.";
  return run ? "Items are shown while the crawl runs." : "The state does not keep items once they are written. Look in the crawl’s outputs.";
}

export function showItems(overview) {
  const isSelecting = !getSelection().isCollapsed && byId("items").contains(getSelection().anchorNode);
  if (overview.activity && hold.ariaPressed !== "true" && !isSelecting) {
    showRows(overview.activity.items.map((item, place) => ({ ...item, key: `${place} ${item.at} ${item.url}` })));
  }
  hold.hidden = !byId("items").children.length;
  setText(byId("items-empty"), hold.hidden ? whyNone(overview) : "");
}

hold.addEventListener("click", () => (hold.ariaPressed = hold.ariaPressed !== "true"));
