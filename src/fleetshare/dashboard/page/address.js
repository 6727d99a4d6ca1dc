// All that the page remembers is in its URL.

import { element } from "./dom.js";

const EVERYWHERE = ["context", "of", "resource", "span"];
const TYPING_MS = 150;

export let query = location.search;
let timer;

export function parameter(name) {
  return new URLSearchParams(query).get(name) ?? "";
}

// A change of the browser's history takes longer than an answer. So one that only replaces waits for a pause in typing.
export function go(address, replaces) {
  const replace = () => history.replaceState({ top: scrollY }, "", query || location.pathname);
  clearTimeout(timer);
  if (!replaces) {
    replace();
    history.pushState(null, "", address);
  }
  query = new URL(address, location).search;
  if (replaces) timer = setTimeout(replace, TYPING_MS);
}

export function comeBack() {
  clearTimeout(timer);
  query = location.search;
}

function address(entries) {
  const found = new URLSearchParams(Object.entries(entries).filter(([name, value]) => value || (name === "rack" && value === "")));
  return found.size ? `?${found}`.replaceAll("%2F", "/").replaceAll("%2C", ",") : location.pathname;
}

// This view, with some parameters changed.
export function here(changes) {
  return address({ ...Object.fromEntries(new URLSearchParams(query)), ...changes });
}

// Another view.
export function to(parameters) {
  return address({ ...Object.fromEntries(EVERYWHERE.map((name) => [name, parameter(name)])), ...parameters });
}

export function link(parameters, text, attributes = {}) {
  return element("a", { href: to(parameters), ...attributes }, text);
}

export function tenantLink(name) {
  return link({ view: "tenant", name }, name);
}

export function jobLink({ tenant, kind, name }) {
  return link({ view: "job", tenant, kind, name }, `${kind.toLowerCase()}/${name}`);
}
