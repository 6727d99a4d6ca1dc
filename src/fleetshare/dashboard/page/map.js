// The map of nodes, and the time line of reservations.

import { here, link, parameter, tenantLink, to } from "./address.js";
import { element } from "./dom.js";
import { card, nothing, pager, stack } from "./parts.js";
import { amount, amounts, count, counted, date, isGpu, noun, span } from "./text.js";

const MOST_TICKS = 16, DAY = 86400;

export function bar(page, row) {
  const pieces = [...row.parts.map((each) => [`colour-${each.colour}`, each.amount, each.name]), ["closed", row.closed, "out of use"]];
  const taken = pieces.reduce((sum, each) => sum + each[1], 0), hasTicks = isGpu(page.resource) && row.size <= MOST_TICKS;
  return stack(Math.max(row.size, taken) || 1, pieces.map(([style, part, name]) => [style, part, `${name}: ${amount(page.resource, part)}`]),
    { class: `stack tall ${hasTicks ? "ticked" : ""}`, style: { "--ticks": row.size } });
}

export function holders(page, row) {
  const held = row.parts.map((each) => `${each.name} ${amount(page.resource, each.amount)}`);
  const reserved = row.reserved.length && `Reserved: ${row.reserved.join("; ")}.`;
  return [`${[...held, row.open ? `${amount(page.resource, row.free)} free` : "cordoned or not ready"].join(", ")}.`, reserved].filter(Boolean).join(" ");
}

export function nodes(page, found) {
  const cell = (row) => element("a", {
    class: `cell ${row.reserved.length ? "reserved" : ""}`, title: `${row.name}: ${holders(page, row)}`, "aria-label": `${row.name}: ${holders(page, row)}`,
    href: found.byRack ? here({ view: "nodes", rack: row.rack, "page.nodes": "" }) : to({ view: "node", name: row.name }),
  }, element("span", {}, row.name || "no label"), bar(page, row));
  const racks = Map.groupBy(found.rows, (row) => row.domain.map((each) => each || "no label").join(" / "));
  const swatch = (style, ...text) => element("span", {}, element("i", { class: style }), ...text);
  const legend = element("p", { class: "legend" },
    found.legend.map(({ name, colour, amount: held }) => swatch(`colour-${colour}`, typeof colour === "number" ? tenantLink(name) : name, ` ${amount(page.resource, held)}`)),
    swatch("free", "free"), swatch("closed", "cordoned or not ready"), swatch("reserved", "reserved"));
  const aside = parameter("rack") ? element("a", { href: here({ rack: undefined }) }, "All racks")
    : found.byRack ? "Each bar is a rack. Open one for its nodes." : !found.levels.length && "`topology` in the SharePolicy groups them by rack.";
  return card(page, { id: "nodes", part: "nodes", title: `${counted(found.nodes, "node")}: ${noun(page.resource)}`, aside },
    found.count ? [legend, element("div", { class: `racks ${racks.size > 1 && !found.byRack ? "many" : ""}` },
      [...racks].map(([name, rows]) => element("div", { class: "rack" }, name && element("h3", {}, name), element("div", { class: "cells" }, rows.map(cell)))))]
      : nothing(page, "nodes", parameter("rack") ? "This rack has no such node." : "No node of the pool has any."),
    pager(found));
}

export function reservations(page, found) {
  const current = found.rows.filter((row) => row.end > page.now && (row.nodes > 0 || !row.problem));
  const last = Math.max(page.now + DAY, ...current.map((row) => row.end)), first = page.now - (last - page.now) / 12;
  const x = (at) => Math.min(100, Math.max(0, (100 * (at - first)) / (last - first)));
  const when = (row) => (row.end <= page.now ? "ended" : row.start > page.now ? `starts in ${span(row.start - page.now)}` : `ends in ${span(row.end - page.now)}`);
  const line = (row) => element("li", {},
    element("div", {}, element("b", {}, row.name), " for ", tenantLink(row.tenant), `: ${amounts(row.asks)}, ${when(row)}`,
      element("small", { class: "below" }, `${date(row.start)} to ${date(row.end)}`, row.nodes > 0 && [", on ", link({ view: "nodes", q: `reservation/${row.name}` }, count(row.nodes, "node"))]),
      row.reason !== "Ended" && row.problem && element("small", { class: "below bad" }, row.problem)),
    element("div", { class: "track" },
      element("span", { class: row.reason === "InForce" ? "used" : "closed", style: { left: `${x(row.start)}%`, width: `${x(row.end) - x(row.start)}%` } }),
      element("i", { style: { left: `${x(page.now)}%` } })));
  const axis = element("li", { class: "axis", "aria-hidden": true }, element("div"), element("div", { class: "track" },
    [[page.now, "now"], [(page.now + last) / 2], [last]].map(([at, text]) => element("small", { style: { right: `${100 - x(at)}%` } }, text ?? date(at)))));
  return card(page, { id: "reservations", part: "reservations", title: counted(found.count, "reservation") },
    found.count ? element("ul", { class: "timeline" }, axis, found.rows.map(line)) : nothing(page, "reservations", "There is no CapacityReservation."), pager(found));
}
