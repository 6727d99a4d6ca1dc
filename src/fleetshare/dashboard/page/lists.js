// The tables. Each takes the server's answer and one of its lists, and gives a card.

import { here, jobLink, link, parameter, tenantLink } from "./address.js";
import { element } from "./dom.js";
import { askedFigure, card, figure, nothing, stack, staleness, table } from "./parts.js";
import { amount, clock, counted, noun, span } from "./text.js";

const STUCK = ["CannotFit", "Unschedulable", "JobStuck", "ReleaseFailed", "VolumeNotReady", "ClaimNotReady"];

const below = (...children) => element("small", { class: "below" }, ...children);
const narrow = (...children) => element("small", { class: "below narrow" }, ...children);
const isOfMany = (page) => !page.namespace && !["tenant", "group"].includes(page.view);
const userLink = (page, user) => (user ? link({ view: "search", q: user.includes("accounts:") ? user : `user/${user}` }, user) : element("span", { class: "quiet" }, "unknown"));

function cellOf(page, row, field) {
  const value = row[field];
  if (value === null) return element("span", { class: "quiet", title: "not measured" }, "–");
  return field === "waiting" ? askedFigure(page, value, field) : figure(page, typeof value === "number" ? value : value[page.resource], field);
}

function list(page, found, options, columns, ifEmpty, ...after) {
  return card(page, { id: found.name, ...options }, found.count ? table(found, columns) : nothing(page, options.part, ifEmpty), ...after);
}

function ofJobs(page) {
  const name = (row) => [jobLink(row), row.bumped && element("span", { class: "tag" }, "bumped"), row.idle && element("span", { class: "tag warning" }, "idle"),
    narrow([isOfMany(page) && row.tenant, row.user].filter(Boolean).join(" · "))];
  return {
    who: [
      { title: "Job", class: "name", sort: "name", cell: name },
      isOfMany(page) && { title: "Tenant", class: "minor name", sort: "tenant", cell: (row) => tenantLink(row.tenant) },
      { title: "User", class: "minor name", sort: "user", cell: (row) => userLink(page, row.user) },
    ],
    size: [
      { title: "Pods", class: "minor number", sort: "pods", cell: (row) => `${row.pods}` },
      { title: noun(page.resource), class: "number", sort: "amount", cell: (row) => askedFigure(page, row.requests) },
    ],
  };
}

export function expected(page, row) {
  if (row.state === "Released") return row.reason ? "unknown" : "now";
  if (!row.at || staleness(page, "queue")) return row.reason === "Reclaiming" ? "soon" : "unknown";
  return row.at > page.now + 1 ? `in ${span(row.at - page.now)}` : "now";
}

export function queue(page, found, options = {}) {
  const { who, size } = ofJobs(page);
  const why = (row) => element("span", { class: STUCK.includes(row.reason) && "bad", title: row.message }, row.short);
  const start = (row) => element("span", { class: !row.at && "quiet", title: row.at ? clock(row.at) : row.noStart }, expected(page, row));
  const aside = page.view === "queue" ? "In the order that they will start. A place counts within its tenant." : undefined;
  return list(page, found, { part: "queue", title: counted(found.count, "waiting job"), aside, ...options }, [
    { title: "Place", class: "number", sort: "place", cell: (row) => `${row.place ?? "–"}` },
    { ...who[0], cell: (row) => [who[0].cell(row), narrow(why(row))] }, ...who.slice(1), ...size,
    { title: "Waited", class: "minor number", sort: "age", cell: (row) => span(page.now - row.since) },
    { title: "Starts", sort: "at", cell: start },
    { title: "Why", class: "minor why", sort: "reason", cell: why },
  ], options.ifEmpty ?? "No job waits.");
}

export function running(page, found) {
  const { who, size } = ofJobs(page);
  return list(page, found, { part: "queue", title: counted(found.count, "running job") }, [
    ...who, ...size,
    { title: "Has run", class: "number", sort: "age", cell: (row) => span(page.now - row.since) },
    { title: "Ends by", class: "minor", sort: "at", cell: (row) => (row.at ? clock(row.at) : element("span", { class: "quiet" }, "no limit")) },
  ], "No job runs.");
}

export function useBar(page, row, most) {
  const [share, used, borrowed] = [row.share, row.used, row.borrowed].map((each) => each[page.resource] ?? 0);
  return element("div", { class: "against", "aria-hidden": true },
    stack(most || 1, [["used", used - borrowed], ["borrowed", borrowed]]),
    element("span", { class: "mark", style: { left: `${(100 * share) / (most || 1)}%` } }));
}

export function tenants(page, found) {
  const folded = parameter("fold").split(",").filter(Boolean), isTree = found.depth !== null;
  function name(row) {
    const isOpen = !folded.includes(row.name), fold = (isOpen ? [...folded, row.name] : folded.filter((each) => each !== row.name)).join(",");
    return element("div", { class: isTree && "branch", style: isTree ? { "--depth": row.above.length - found.depth } : {} },
      isTree && row.group && element("a", { class: "fold", href: here({ fold }), "data-key": `fold ${row.name}`, "aria-expanded": `${isOpen}`, "aria-label": `Members of ${row.name}` }),
      link({ view: row.group ? "group" : "tenant", name: row.name }, row.name, { class: row.group && "group" }),
      row.problem && element("span", { class: "tag bad", title: row.problem }, row.problem.split(":")[0]),
      !isTree && row.above.length > 0 && below(row.above.join(" / ")));
  }
  const of = (title, style = "") => {
    const field = title.toLowerCase();
    return { title, class: `number ${style}`, sort: field, cell: (row) => cellOf(page, row, field) };
  };
  const legend = element("span", { class: "legend minor" }, [["used", "Its own"], ["borrowed", "Borrowed"], ["mark", "Share"]].map(([style, text]) => element("span", {}, element("i", { class: style }), text)));
  return list(page, found, { part: "shares", title: `${page.view === "group" ? "Members" : "Tenants"}: ${noun(page.resource)}`, aside: legend }, [
    { title: "Name", class: "name", sort: "name", cell: name },
    { title: "Weight", class: "minor number", sort: "weight", cell: (row) => `${row.weight}` },
    of("Share"), of("Used"), of("Borrowed", "minor"), of("Waiting"),
    { title: "Use against share", class: "minor wide", cell: (row) => useBar(page, row, found.most) },
  ], "There is no tenant yet. A QuotaAllocator makes its namespace one.");
}

export function users(page, found) {
  const isKnown = found.rows.some((row) => row.name);
  return list(page, found, { part: "queue", title: `Users: ${noun(page.resource)}`, aside: !isKnown && found.count > 0 && "`users: {}` in its QuotaAllocator records them." }, [
    { title: "User", class: "name", sort: "name", cell: (row) => userLink(page, row.name) },
    { title: "Used", class: "number", sort: "used", cell: (row) => cellOf(page, row, "used") },
    { title: "Waiting", class: "number", sort: "waiting", cell: (row) => cellOf(page, row, "waiting") },
    { title: "Jobs running", class: "minor number", sort: "running", cell: (row) => `${row.running}` },
    { title: "Jobs waiting", class: "minor number", sort: "queued", cell: (row) => `${row.queued}` },
  ], "No one has a job.");
}

export function evictions(page, found) {
  const cut = found.most ? `Only the last ${found.most.toLocaleString("en")} are kept.` : "Kubernetes keeps Events for an hour, and the dashboard while it runs.";
  return list(page, found, { part: "evictions", title: `${counted(found.count, "eviction")} since ${clock(found.since)}`, aside: cut }, [
    { title: "Time", sort: "at", cell: (row) => clock(row.at) },
    isOfMany(page) && { title: "Tenant", class: "minor name", sort: "tenant", cell: (row) => tenantLink(row.tenant) },
    { title: "Pod", class: "name", sort: "pod", cell: (row) => [row.pod, narrow(isOfMany(page) && `${row.tenant}. `, row.message)] },
    { title: "Why", class: "minor prose", sort: "reason", cell: (row) => row.message },
  ], "No pod has been evicted.");
}

export function podsOfJob(page, found) {
  const node = (row) => row.node && (page.namespace ? row.node : link({ view: "node", name: row.node }, row.node));
  return list(page, found, { part: "queue", title: counted(found.count, "pod") }, [
    { title: "Pod", class: "name", sort: "name", cell: (row) => [row.name, row.message && below(row.message), narrow(node(row))] },
    { title: "State", sort: "state", cell: (row) => row.state },
    { title: noun(page.resource), class: "number", sort: "amount", cell: (row) => figure(page, row.amount) },
    { title: "Node", class: "minor name", sort: "node", cell: node },
  ], "It has none. A suspended job gets its pods once it has room.");
}

export function podsOfNode(page, found) {
  const whose = (row) => (row.isOutside ? [row.tenant, element("span", { class: "tag" }, "no tenant")] : tenantLink(row.tenant));
  return list(page, found, { part: "nodes", title: counted(found.count, "pod") }, [
    { title: "Pod", class: "name", sort: "name", cell: (row) => [row.name, row.state === "Leaving" && element("span", { class: "tag" }, "leaving"), narrow(whose(row))] },
    { title: "Namespace", class: "minor name", sort: "tenant", cell: whose },
    { title: "Job", class: "minor name", sort: "job", cell: (row) => !row.isOutside && jobLink({ ...row, name: row.job }) },
    { title: "User", class: "minor name", sort: "user", cell: (row) => userLink(page, row.user) },
    { title: noun(page.resource), class: "number", sort: "amount", cell: (row) => figure(page, row.amount) },
  ], "No pod is on it.");
}

export function clusters(page, found) {
  const of = (title, style = "") => ({ title, class: `number ${style}`, sort: title.toLowerCase(), cell: (row) => cellOf(page, row, title.toLowerCase()) });
  const name = (row) => [link({ view: "cluster", name: row.name }, row.name), row.problem && element("span", { class: "tag bad", title: row.problem }, row.problem.split(":")[0])];
  const bar = (row) => stack(Math.max(row.pool, row.busy + row.idle) || 1, ["busy", "idle", "stranded"].map((each) => [each, row[each], `${amount(page.resource, row[each] ?? 0)} ${each}`]));
  return list(page, found, { part: "shares", title: `Clusters: ${noun(page.resource)}` }, [
    { title: "Cluster", class: "name", sort: "name", cell: name },
    of("Pool", "minor"), of("Busy"), of("Idle", "minor"), of("Stranded", "minor"), of("Free"), of("Waiting"),
    { title: "Use", class: "minor wide", cell: bar },
  ], "No cluster has joined. `fleetshare join` adds one.");
}

export function places(page, found) {
  const of = (title, field) => ({ title, class: "number", sort: field, cell: (row) => cellOf(page, row, field) });
  const state = (row) => row.state && element("span", { class: "tag bad" }, row.state);
  return list(page, found, { part: "shares", title: `By cluster: ${noun(page.resource)}`, aside: "Open a cluster for its jobs and nodes." }, [
    page.view !== "tenant" && { title: "Tenant", class: "name", sort: "tenant", cell: (row) => [tenantLink(row.tenant), page.view === "cluster" && state(row)] },
    page.view !== "cluster" && { title: "Cluster", class: "name", sort: "cluster", cell: (row) => [link({ view: "cluster", name: row.cluster }, row.cluster), state(row)] },
    of("Slice", "share"), of("Used", "used"), of("Waiting", "waiting"),
  ], "Nothing runs or waits.");
}
