// What all views are made of. `page` is the server's answer.

import { here, parameter } from "./address.js";
import { element } from "./dom.js";
import { amount, clock } from "./text.js";

// Whether the figures of this part are not current; and if so, since when. It may name several, with spaces.
export function staleness(page, part) {
  const own = page.stale.filter((each) => part.split(" ").some((name) => each.parts.includes(name)));
  return own.length ? { since: own.some((each) => each.since === null) ? null : Math.min(...own.map((each) => each.since)) } : null;
}

export function card(page, { id, part, title, aside }, ...children) {
  const stale = staleness(page, part);
  return element("section", { id, "data-part": part, "aria-labelledby": `${id}-title` },
    element("div", { class: "heading" },
      element("h2", { id: `${id}-title` }, title),
      element("span", { class: "tag bad", hidden: !stale }, stale && (stale.since ? `as of ${clock(stale.since)}` : "incomplete")),
      element("span", { class: "aside" }, aside)),
    ...children);
}

// That there is none is said only of figures that are current.
export function nothing(page, part, text) {
  const stale = staleness(page, part);
  const said = stale ? `Not known${stale.since ? `: there was none at ${clock(stale.since)}` : ""}. See the top of the page.` : parameter("q") ? "Nothing here matches." : text;
  return element("p", { class: "quiet" }, said);
}

export function figure(page, value, style) {
  return element("span", { class: value ? style : "quiet" }, amount(page.resource, value));
}

// What is asked for of a model, and what of any model.
export function asked(page, figures) {
  const [plain, model] = page.resource.split("@"), named = Object.entries(figures).filter(([name]) => name.startsWith(`${plain}@`));
  const any = model ? named.reduce((left, [, each]) => left - each, figures[plain] ?? 0) : 0;
  return [amount(page.resource, figures[page.resource]), any > 0 && `+${amount(plain, any)} any`];
}

export function askedFigure(page, figures, style) {
  return [figure(page, figures[page.resource], style), element("small", { class: "below" }, asked(page, figures)[1])];
}

export function waitingTile(page, figures, isKnown = true) {
  const [own, any] = asked(page, figures);
  return ["Waiting", isKnown ? own : "–", any ? `${any} model` : "asked for by jobs", "waiting"];
}

// A column has a `title`, a `cell(row)`, and perhaps a `class` and a key to `sort` by. A narrow screen hides the class "minor".
export function table(found, columns) {
  const shown = columns.filter(Boolean);
  const line = (row) => element("tr", {}, shown.map((each) => element("td", { class: each.class }, each.cell(row))));
  return [
    element("table", {},
      element("thead", {}, element("tr", {}, shown.map((each) => heading(found.name, each)))),
      element("tbody", {}, found.rows.map(line))),
    pager(found),
  ];
}

function heading(table, { title, sort, class: style }) {
  if (!sort) return element("th", { class: style, scope: "col" }, title);
  const [first, second] = style?.includes("number") && sort !== "place" ? [`-${sort}`, sort] : [sort, `-${sort}`];
  const present = parameter(`sort.${table}`), next = present === first ? second : present === second ? "" : first;
  const order = present === sort ? "ascending" : present === `-${sort}` ? "descending" : undefined;
  const href = here({ [`sort.${table}`]: next, [`page.${table}`]: "" });
  return element("th", { class: style, scope: "col", "aria-sort": order }, element("a", { href, "data-key": `sort ${sort}` }, title));
}

export function pager({ name, rows, count, start, size }) {
  const turn = (text, first) => (first >= 0 && first < count
    ? element("a", { href: here({ [`page.${name}`]: first ? first / size + 1 : "" }), "data-key": text }, text)
    : element("span", {}, text));
  const [from, until, of] = [start + 1, start + rows.length, count].map((each) => each.toLocaleString("en"));
  return count > size && element("p", { class: "pager" }, element("span", {}, `${from} to ${until} of ${of}`), turn("Previous", start - size), turn("Next", start + size));
}

export function tiles(...found) {
  return element("dl", { class: "tiles" }, found.filter(Boolean).map(([title, value, remark, style]) =>
    element("div", { class: style }, element("dt", {}, title), element("dd", {}, value), element("dd", { class: "quiet" }, remark))));
}

// Each piece is a class, an amount and a title.
export function stack(whole, pieces, attributes = {}) {
  return element("div", { class: "stack", ...attributes }, pieces.filter((each) => each[1] > 0).map(([style, part, title]) =>
    element("span", { class: style, title, style: { width: `${(100 * part) / whole}%` } })));
}
