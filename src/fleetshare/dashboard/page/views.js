// Each view, from the server's answer.

import { link, parameter, tenantLink, to } from "./address.js";
import { history } from "./chart.js";
import { element } from "./dom.js";
import * as lists from "./lists.js";
import { bar, holders, nodes, reservations } from "./map.js";
import { card, nothing, pager, stack, staleness, tiles, waitingTile } from "./parts.js";
import { amount, amounts, clock, count, counted, date, noun, span } from "./text.js";

export const TITLES = {
  overview: "Overview", queue: "Queue", running: "Running", clusters: "Clusters", tenants: "Tenants", places: "By cluster",
  nodes: "Nodes", reservations: "Reservations", evictions: "Evictions",
};
const LISTS = { ...lists, nodes, reservations };
const DETAILS = { overview, tenant, group, job, node, cluster, search };
const STATES = [
  ["busy", "Busy", "held by tenants' pods"], ["idle", "Idle", "held, and not used"], ["stranded", "Stranded", "free, but too scattered"],
  ["free", "Free", "held by no pod"], ["outside", "Outside", "held by no tenant"], ["closed", "Out of use", "cordoned or not ready"],
];

export function hasChart({ view, isMissing }) {
  return ["overview", "tenant", "group", "cluster"].includes(view) && !isMissing;
}

export function view(page) {
  if (page.isMissing) {
    const text = `Namespace ${page.namespace} has no ${page.of === "fleet" ? "FleetAllocator" : "QuotaAllocator"}, and so no share and no queue. Check --namespace. On a hub, ask for the ClusterRole fleetshare-hub-reader.`;
    return card(page, { id: "missing", part: "shares", title: page.namespace }, staleness(page, "shares")?.since === null ? nothing(page, "shares") : element("p", { class: "bad" }, text));
  }
  const whose = { tenant: parameter("name"), job: parameter("tenant") }[page.view] ?? (["group", "node"].includes(page.view) ? "" : page.namespace);
  if (page.namespace && whose !== page.namespace) {
    return card(page, { id: "subject", part: "shares", title: parameter("name") }, element("p", {}, `This dashboard shows only ${page.namespace}, by --namespace.`));
  }
  return Object.hasOwn(DETAILS, page.view) ? DETAILS[page.view](page, page.content) : [elsewhere(page), LISTS[page.view](page, page.content[page.view])];
}

function elsewhere(page) {
  const q = parameter("q"), others = Object.entries(page.counts).filter(([name, found]) => found && name !== page.view);
  return element("p", { id: "elsewhere", hidden: !(q && others.length) }, q && ["Also found in ", others.map(([name, found], index) =>
    [index > 0 && ", ", link({ view: name, q }, `${TITLES[name]} (${found.toLocaleString("en")})`)])]);
}

function search(page, content) {
  const cards = Object.entries(content).map(([name, found]) => LISTS[name](page, found));
  return cards.length ? cards : card(page, { id: "found", part: "queue", title: "Search" }, nothing(page, "queue", "Type a name."));
}

function supply(page, figures) {
  const [ofPods, ofQueue] = page.of === "fleet" ? ["shares", "shares"] : ["nodes", "queue"];
  const shown = STATES.filter(([name], index) => index < 4 || figures[name]), whole = shown.reduce((sum, [name]) => sum + (figures[name] ?? 0), 0);
  const isKnown = (part) => staleness(page, part)?.since !== null;
  const number = (value, part = ofPods) => (isKnown(part) && value !== null ? amount(page.resource, value) : "–");
  const tile = ([name, title, remark], index) => [title, number(figures[name], index === 1 || index === 2 ? ofQueue : ofPods), figures[name] === null ? "not measured" : remark, name];
  const [busy, ...rest] = shown.map(tile);
  return card(page, { id: "supply", part: `${ofPods} ${ofQueue}`, title: `${number(whole)} ${noun(page.resource)}`, aside: page.view === "overview" && reports(page) },
    tiles(busy, waitingTile(page, figures.waiting, isKnown(ofQueue)), ...rest),
    stack(whole || 1, shown.map(([name, title]) => [name, figures[name], title]), { class: "stack tall" }));
}

function attention(page, found) {
  const item = ({ level, text, link: target }) => element("li", { class: level }, text, " ", target.view && link(target, "Show"));
  const calm = page.stale.length ? element("p", { class: "quiet" }, "Not known. See the top of the page.") : element("p", { class: "good" }, "Nothing.");
  return card(page, { id: "attention", part: "shares", title: "Needs attention" }, found.count ? element("ul", {}, found.rows.map(item)) : calm, pager(found));
}

const columns = (...cards) => element("div", { class: "columns" }, cards);

function overview(page, content) {
  if (page.namespace) return [content.attention.count > 0 && attention(page, content.attention), tenant(page, content)];
  return [
    supply(page, content.tiles),
    columns(attention(page, content.attention), history(page)),
    content.clusters && lists.clusters(page, content.clusters),
    lists.tenants(page, content.tenants),
    content.queue && lists.queue(page, content.queue, { aside: link({ view: "queue" }, "The whole queue") }),
  ];
}

function absent(page, kind, part) {
  return card(page, { id: "subject", part, title: parameter("name") }, nothing(page, part, `There is no such ${kind}.`));
}

function reports(page, name) {
  const now = new Date(page.now * 1000), months = [0, 1].map((back) => new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - back)).toISOString().slice(0, 7));
  return [name ? "Report, as CSV: " : "Report of all, as CSV: ", months.map((month, index) => [index > 0 && ", ", element("a", { href: `api/report${to({ name, month })}`, download: "" }, month)])];
}

function standing(page, row) {
  const number = (field) => amount(page.resource, row[field][page.resource]);
  const kind = element("span", { class: "quiet" }, row.group ? "Group " : "Tenant ");
  const groups = (row.above ?? []).map((name, index) => [index > 0 && " / ", page.namespace ? name : link({ view: "group", name }, name)]);
  return card(page, { id: "subject", part: "shares", title: [kind, row.name], aside: row.group ? reports(page) : reports(page, row.name) },
    element("p", { class: "quiet" }, `Weight ${row.weight}`, groups.length > 0 && [", in ", groups], `. ${noun(page.resource)}:`),
    row.problem && element("p", { class: "bad" }, row.problem),
    tiles(["Used", number("used"), "", "busy"], ["Share", number("share"), "by demand now"], ["Borrowed", number("borrowed"), page.of === "fleet" ? "beyond its slices" : "beyond what is assured", "idle"],
      waitingTile(page, row.waiting), row.assured && ["Assured", number("assured"), "if all wanted everything"]),
    lists.useBar(page, row, Math.max(row.share[page.resource] ?? 0, row.used[page.resource] ?? 0)));
}

function budget(page, { hours, spent, runsOut, resets }) {
  const line = ([key, most]) => [
    element("p", {}, `${amount("", spent[key])} of ${amount("", most)} ${noun(key).replace(/s$/, "")}-hours spent`),
    stack(Math.max(most, spent[key] ?? 0) || 1, [[spent[key] >= most ? "stranded" : "used", spent[key]]], { class: "stack tall" })];
  const ends = runsOut > page.now ? `At the present use it runs out on ${date(runsOut)}. ` : "";
  return card(page, { id: "budget", part: "shares", title: "Budget" }, Object.entries(hours).map(line), element("p", { class: "quiet" }, `${ends}It is renewed on ${date(resets)}.`));
}

function tenant(page, content) {
  const row = content.subject;
  if (!row) return absent(page, "tenant", "shares");
  const side = element("div", { class: "rows" }, row.budget && budget(page, row.budget), content.users ? lists.users(page, content.users) : lists.places(page, content.places));
  return [
    standing(page, row), columns(side, history(page)),
    content.queue && [lists.queue(page, content.queue), lists.running(page, content.running), lists.evictions(page, content.evictions)],
  ];
}

function group(page, { subject, tenants }) {
  if (!subject) return absent(page, "group", "shares");
  return [standing(page, subject), subject.budget ? columns(budget(page, subject.budget), history(page)) : history(page), lists.tenants(page, tenants)];
}

function job(page, { parts, ahead, pods, evictions }) {
  function part(row) {
    const runs = row.state === "Running";
    const times = runs ? [["Has run", span(page.now - row.since), `since ${clock(row.since)}`], ["Ends", row.at ? `in ${span(row.at - page.now)}` : "no limit", row.at && `at the latest, ${clock(row.at)}`]]
      : [row.place && ["Place", `${row.place}`, `in ${row.tenant}`], ["Waited", span(page.now - row.since), `since ${clock(row.since)}`],
        ["Starts", lists.expected(page, row), row.at ? `by ${clock(row.at)}` : row.noStart]];
    return [
      tiles([row.state, count(row.pods, "pod"), amounts(row.requests), runs ? "busy" : "waiting"], ...times),
      element("p", { class: row.idle ? "bad" : "reason" }, row.idle ? "Its GPUs are idle." : !runs && row.message),
    ];
  }
  const ofOwn = { aside: "Other tenants' jobs are not shown, and may start before it.", ifEmpty: `It is first in ${page.namespace}.` };
  const users = [...new Set(parts.map((each) => each.user))].filter(Boolean).join(", ");
  const title = [element("span", { class: "quiet" }, `${parts[0]?.kind ?? parameter("kind")} `), parameter("name")];
  return [
    card(page, { id: "subject", part: "queue", title, aside: ["Of ", users && `${users}, in `, tenantLink(parameter("tenant"))] },
      parts.length ? parts.map(part) : nothing(page, "queue", "It neither runs nor waits: it has ended, was deleted, or is suspended by its user.")),
    ahead && lists.queue(page, ahead, { title: `${counted(ahead.count, "job")} ahead of it`, ...(page.namespace ? ofOwn : { ifEmpty: "It is next." }) }),
    parts.length > 0 && lists.podsOfJob(page, pods),
    evictions.count > 0 && lists.evictions(page, evictions),
  ];
}

function node(page, { subject, pods }) {
  if (!subject) return absent(page, "node in the pool", "nodes");
  const rack = subject.domain.some(Boolean) && link({ view: "nodes", rack: subject.domain.join("/") }, subject.domain.join(" / "));
  return [
    card(page, { id: "subject", part: "nodes", title: [element("span", { class: "quiet" }, "Node "), subject.name], aside: rack },
      element("p", {}, `${noun(page.resource)}: ${holders(page, subject)}`), bar(page, subject)),
    lists.podsOfNode(page, pods),
  ];
}

function cluster(page, { subject, places, hasContext }) {
  if (!subject) return absent(page, "cluster", "shares");
  const inside = hasContext
    ? ["Open its ", ["queue", "running", ...(page.namespace ? [] : ["nodes", "reservations"]), "evictions"].map((name, index) =>
      [index > 0 && ", ", link({ context: subject.name, of: "cluster", view: name }, TITLES[name])]), `, through your kubeconfig's context ${subject.name}.`]
    : `The hub knows no jobs or nodes. To open them here, name that cluster's context ${subject.name} in your kubeconfig, and start the dashboard again.`;
  return [
    card(page, { id: "subject", part: "shares", title: [element("span", { class: "quiet" }, "Cluster "), subject.name] },
      subject.problem && element("p", { class: "bad" }, subject.problem), element("p", {}, inside)),
    !page.namespace && supply(page, subject),
    columns(lists.places(page, places), history(page)),
  ];
}
