// Ask the server for the view that the URL names: once a second, and at once when that changes.

import { comeBack, go, here, link, parameter, query, to } from "./address.js";
import { element, update } from "./dom.js";
import { clock, listed, noun, sentence } from "./text.js";
import { TITLES, hasChart, view } from "./views.js";

const POLL_MS = 1000, PATIENCE_MS = 5000, CHART_MS = 10_000, LOADING = "it is being loaded";
const PARTS = { shares: "shares", queue: "jobs", nodes: "nodes", reservations: "reservations", evictions: "evictions", history: "history" };
const byId = (id) => document.getElementById(id);

let page = null, failure = "", drawn = null, chart = {}, isPressed = false, asking = new AbortController(), timer;

async function get(path, signal) {
  const response = await fetch(path + query, { signal });
  if (!response.ok) throw new RangeError((await response.text()).trim());
  return response.json();
}

async function poll() {
  clearTimeout(timer);
  asking.abort();
  const own = (asking = new AbortController()), address = query;
  try {
    page = { ...(await get("api/view", AbortSignal.any([own.signal, AbortSignal.timeout(PATIENCE_MS)]))), address };
    failure = "";
    if (hasChart(page)) renewChart();
  } catch (error) {
    if (own.signal.aborted) return;
    failure = error instanceof RangeError ? error.message : "`fleetshare dashboard` does not answer; start it again";
  }
  draw();
  timer = setTimeout(poll, POLL_MS);
}

function chartKey() {
  return JSON.stringify([page.of, page.view, page.resource, ...["context", "name", "span"].map(parameter), page.stale.length]);
}

async function renewChart() {
  const key = chartKey();
  if (chart.key === key && Date.now() < chart.at + CHART_MS) return;
  const own = (chart = { key, at: Date.now(), found: chart.key === key ? chart.found : undefined });
  own.found = await get("api/chart", AbortSignal.timeout(CHART_MS)).catch(() => undefined);
  draw();
}

function hasSelection() {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(byId("view"), true);
}

// Nothing moves under a pressed button or under selected text. Only the line that says so does.
function draw() {
  const isOfHere = page?.address === query;
  const lost = failure ? [{ parts: Object.keys(PARTS), since: isOfHere ? page.now : null, why: failure }] : [];
  const stale = [...lost, ...(isOfHere && !failure ? page.stale : [])];
  const isHeld = drawn?.address === query && (isPressed || hasSelection());
  say(stale, isHeld && !isPressed);
  if (isPressed && isHeld) return;
  update(byId("stale"), stale.filter((each) => each.why !== LOADING).map(notice));
  document.body.dataset.stale = stale.flatMap((each) => each.parts).join(" ");
  if (isHeld) return;
  if (!isOfHere) return failure && update(byId("view"), element("p", {}, element("a", { href: location.pathname }, "To the overview")));
  const isNew = !drawn || ["view", "name"].some((name) => new URLSearchParams(drawn?.address).get(name) !== new URLSearchParams(page.address).get(name));
  drawFrame();
  update(byId("view"), view({ ...page, stale, chart: chart.key === chartKey() ? chart.found : undefined }));
  if (isNew) scrollTo(0, history.state?.top ?? 0);
  drawn = page;
}

function notice({ parts, since, why }) {
  const what = parts.length > 3 ? "these figures" : listed(parts.map((each) => PARTS[each]));
  const head = !parts.length ? `Stale${since ? ` since ${clock(since)}` : ""}.` : since ? `Not current since ${clock(since)}: ${what}.` : `Not known: ${what}.`;
  return element("li", {}, element("b", {}, head), ` ${why.startsWith("http") ? `${why}.` : sentence(why)}`);
}

function say(stale, isPaused) {
  const real = stale.filter((each) => each.why !== LOADING), times = real.map((each) => each.since).filter(Boolean);
  const [text, style] = real.length ? [times.length ? `Stale since ${clock(Math.min(...times))}` : "Incomplete", "bad"]
    : stale.length ? ["Loading", ""] : isPaused ? [`Paused at ${clock(drawn.now)}, while text is selected`, "warning"] : ["Live", "good"];
  if (byId("live").textContent !== text) Object.assign(byId("live"), { textContent: text, className: style });
}

function drawFrame() {
  const context = parameter("context"), q = parameter("q");
  const scopes = context ? [["The fleet", { context: "", of: "" }], [context, {}, true]]
    : page.trees.length > 1 ? page.trees.map((of) => [of === "fleet" ? "The fleet" : "This cluster", { of }, of === page.of]) : [];
  update(byId("where"),
    scopes.length > 0 && element("span", { class: "choice" }, scopes.map(([text, target, isCurrent]) => link(target, text, { "aria-current": isCurrent && "true" }))),
    element("span", { class: "quiet minor" }, page.server), page.namespace && element("b", {}, page.namespace));
  update(byId("tabs"), ["overview", ...Object.keys(page.counts)].map((name) =>
    link(name === "overview" ? {} : { view: name, q }, TITLES[name], { "aria-current": name === page.view && "page", "data-key": name })));
  const label = (name) => (page.resources.filter((each) => noun(each) === noun(name)).length > 1 ? name : noun(name));
  update(byId("resource"), page.resources.map((name) => element("option", { value: name }, label(name))));
  byId("resource").hidden = page.resources.length < 2;
  if (byId("resource").value !== page.resource) byId("resource").value = page.resource;
  document.title = `${parameter("name") || TITLES[page.view] || "Search"} · Fleetshare`;
}

function arrive() {
  if (byId("search").value !== parameter("q")) byId("search").value = parameter("q");
  poll();
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("a[href]:not([download])");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  getSelection().removeAllRanges();
  go(target.href, target.search === query);
  arrive();
});
document.addEventListener("pointerdown", (event) => { isPressed = event.button === 0 && !event.target.closest("select"); });
for (const name of ["pointerup", "pointercancel", "blur"]) addEventListener(name, () => setTimeout(() => { isPressed = false; }));
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").select();
  byId("search").focus();
});
byId("search").addEventListener("input", ({ target: { value: q } }) => {
  // A list is narrowed. From any other view, all is searched. Back undoes the whole search.
  const name = parameter("view"), isList = name in TITLES && name !== "overview";
  go(isList ? here({ q, [`page.${name}`]: "" }) : to({ q }), Boolean(parameter("q")));
  arrive();
});
byId("resource").addEventListener("change", (event) => {
  go(here({ resource: event.target.value }));
  arrive();
});
addEventListener("popstate", () => {
  comeBack();
  arrive();
});
// A hidden page's timers are slowed, so what it shows is old.
document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  Object.assign(byId("live"), { textContent: "Loading", className: "" });
  poll();
});
addEventListener("scrollend", () => history.replaceState({ top: scrollY }, ""));
history.scrollRestoration = "manual";
arrive();
