// The nodes of a cluster.

import { byId, keyedList, setText, tableRow } from "./dom.js";
import { count, plural, rate, span } from "./format.js";

const showRows = keyedList(byId("nodes"), (node) => node.name, () =>
  tableRow(["name", "", ...Array(6).fill("number")], (node) => [
    node.name,
    node.role ?? "all stages",
    node.rate === null ? "–" : rate(node.rate),
    ...[node.pages, node.items, node.failed, node.leased].map(count),
    node.seen < 2 ? "now" : `${span(Math.round(node.seen))} ago`,
  ]),
);

export function showNodes({ alone, state, run }) {
  const nodes = state?.nodes ?? [];
  // A lone node that is this very process would only repeat the rest of the page.
  byId("nodes-card").hidden = alone || !nodes.length;
  setText(byId("nodes-note"), plural(nodes.length, "node") + (run ? ". Stages, hosts and items are this node’s own." : ""));
  showRows(nodes);
}
