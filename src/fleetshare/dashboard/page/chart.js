// Use against share over time. A step is [start, end, used, share, waiting], and unrecorded time has none.

import { here, parameter } from "./address.js";
import { element, shape } from "./dom.js";
import { card, nothing } from "./parts.js";
import { amount, clock, date, isGpu, noun } from "./text.js";

const WIDTH = 1000, HEIGHT = 100, USED = 2, SHARE = 3, WAITING = 4;
const SPANS = { day: "Day", week: "Week", month: "Month" };

export function history(page) {
  const chosen = parameter("span") in SPANS ? parameter("span") : "day", found = page.chart;
  const aside = element("span", { class: "choice" }, Object.entries(SPANS).map(([span, title]) =>
    element("a", { href: here({ span: span === "day" ? "" : span }), "aria-current": span === chosen && "true", "data-key": title }, title)));
  const body = !isGpu(page.resource) ? element("p", { class: "quiet" }, "The ledger records only GPUs.")
    : !found ? element("div", { class: "plot" })
    : found.steps.length ? drawn(page, found) : nothing(page, "history", `The ledger has nothing of the last ${chosen}.`);
  return card(page, { id: "history", part: "history", title: `${noun(page.resource)} over time`, aside }, body, found?.notes.map((each) => element("p", { class: "quiet" }, each)));
}

function drawn({ resource }, { start, end, steps }) {
  const most = (index) => Math.max(...steps.map((each) => each[index] ?? 0));
  // A long queue must not flatten the other two.
  const held = Math.max(most(USED), most(SHARE)), top = roundUp(Math.max(held, Math.min(most(WAITING), 2 * held || Infinity)) || 2);
  const x = (at) => +(((at - start) / (end - start)) * WIDTH).toFixed(2), y = (value) => +((1 - Math.min(value, top) / top) * HEIGHT).toFixed(2);
  const right = (step) => Math.max(x(step[1]), x(step[0]) + 2);

  function line(index, isArea) {
    const runs = [];
    for (const step of steps) {
      if (runs.at(-1)?.at(-1)[1] === step[0]) runs.at(-1).push(step);
      else runs.push([step]);
    }
    return runs.map((run) => `M${x(run[0][0])} ${isArea ? HEIGHT : y(run[0][index])}${run.map((each) => `V${y(each[index])}H${right(each)}`).join("")}${isArea ? `V${HEIGHT}Z` : ""}`).join("");
  }

  const figures = (step) => [["used", USED], ["share", SHARE], ["waiting", WAITING]].map(([name, index]) => `${name} ${amount(resource, step[index])}`).join(", ");
  const seconds = steps.reduce((sum, each) => sum + each[1] - each[0], 0), hours = steps.reduce((sum, each) => sum + (each[1] - each[0]) * each[USED], 0) / 3600;
  const summary = `${amount("", Math.round(hours))} ${noun(resource).replace(/s$/, "")}-hours, recorded until ${clock(steps.at(-1)[1])}.`;
  const remarks = [summary, seconds < 0.98 * (end - start) && "Hatched time was not recorded.", most(WAITING) > top && `Waiting reaches ${amount(resource, Math.round(most(WAITING)))}.`];
  return [
    element("div", { class: "plot" },
      element("div", { class: "y" }, [top, top / 2, 0].map((each) => element("small", {}, amount(resource, each)))),
      shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": `${summary} Last: ${figures(steps.at(-1))}.` },
        shape("path", { class: "recorded", d: steps.map((each) => `M${x(each[0])} 0H${right(each)}V${HEIGHT}H${x(each[0])}Z`).join("") }),
        shape("path", { class: "grid", d: [0, HEIGHT / 2, HEIGHT].map((each) => `M0 ${each}H${WIDTH}`).join("") }),
        shape("path", { class: "area", d: line(USED, true) }),
        [["waiting", WAITING], ["used", USED], ["share", SHARE]].map(([name, index]) => shape("path", { class: `line ${name}`, d: line(index) })),
        steps.map((each) => shape("rect", { x: x(each[0]), width: right(each) - x(each[0]), height: HEIGHT }, shape("title", {}, `From ${date(each[0])}: ${figures(each)}`)))),
      element("div", { class: "x" }, [start, (start + end) / 2].map((each) => element("small", {}, date(each))), element("small", {}, "now"))),
    element("p", { class: "legend" }, [["used", "Used"], ["dashed", "Share"], ["dotted", "Waiting"]].map(([style, text]) => element("span", {}, element("i", { class: style }), text)),
      element("span", {}, remarks.filter(Boolean).join(" "))),
  ];
}

function roundUp(value) {
  const step = 2 * 10 ** Math.max(0, Math.floor(Math.log10(value / 5)));
  return Math.ceil(value / step) * step;
}
