// All that the page remembers is in its URL.

import { element } from "./dom.js";

const EVERYWHERE = ["context", "of", "resource", "span"];

export function parameter(name) {
  return new URLSearchParams(location.search).get(name) ?? "";
}

function address(entries) {
  const query = new URLSearchParams(Object.entries(entries).filter(([name, value]) => value || (name === "rack" && value === "")));
  return query.size ? `?${query}`.replaceAll("%2F", "/").replaceAll("%2C", ",") : location.pathname;
}

// This view, with some parameters changed.
export function here(changes) {
  return address({ ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });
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
