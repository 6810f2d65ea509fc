// Hosts, with their rate, delay, errors and backlog.

import { byId, html, keyedList, setText, tableRow } from "./dom.js";
import { count, rate, span } from "./format.js";

const MOST = 10;

function trouble({ down, resting, throttled_to: limit }) {
  if (down) return ["bad", "Down", down];
  if (resting >= 1) return ["warn", `Resting ${span(Math.round(resting))}`, "It asked for a rest, or does not answer"];
  return limit ? ["warn", "Slowed", `${limit} at a time, until it answers well again`] : ["", "", ""];
}

const showRows = keyedList(byId("hosts"), (one) => one.host, ({ host }) => {
  const [row, fillCells] = tableRow(["number live rate", "number live", "number live", "number"], (one) => [
    ...(one.rate === undefined ? ["–", "–", "–"] : [rate(one.rate), one.delay ? span(one.delay) : "none", count(one.errors)]),
    one.pending === undefined ? "–" : count(one.pending),
  ]);
  const tag = html("span", {});
  row.prepend(html("td", { class: "name" }, html("bdi", {}, host), tag));
  const update = (one) => {
    const [kind, label, detail] = trouble(one);
    fillCells(one);
    Object.assign(tag, { className: kind && `tag ${kind}`, title: detail });
    setText(tag, label);
    row.cells[1].style.setProperty("--share", one.share || 0);
    row.cells[3].classList.toggle("bad", one.errors > 0);
  };
  return [row, update];
});

export function showHosts({ activity, run, state }) {
  const backlogs = new Map((state?.backlogs ?? []).map(({ host, pending }) => [host, pending]));
  // Only the longest backlogs are sent, so a host that is missing has none only if the list is whole.
  const otherwise = state?.more_backlogs === false ? 0 : undefined;
  const hosts = new Map((activity?.hosts ?? []).map((one) => [one.host, one]));
  for (const host of backlogs.keys()) if (!hosts.has(host)) hosts.set(host, { host });
  const rows = [...hosts.values()].slice(0, MOST).sort((a, b) => (b.rate ?? -1) - (a.rate ?? -1));
  showRows(rows.map((one) => ({ ...one, pending: backlogs.get(one.host) ?? otherwise, share: one.rate / rows[0].rate })));
  byId("hosts-table").hidden = !rows.length;
  byId("hosts-table").classList.toggle("stored", !activity);
  setText(byId("hosts-empty"), rows.length ? "" : "No host has requests waiting.");
  setText(byId("hosts-note"), run ? "The busiest, and those in trouble" : "The state knows backlogs, but no rates, delays or errors");
}
