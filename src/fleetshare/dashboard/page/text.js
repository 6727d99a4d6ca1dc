// Figures and times, as people say them.

const WHOLE_GPU = /^(nvidia\.com\/gpu|amd\.com\/gpu|gpu\.intel\.com\/(i915|xe))(@|$)/;
const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 1 }), SMALL = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const TIME = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DATE = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" });
const HALF_A_YEAR_MS = 183 * 86400_000;

export function isBytes(resource) {
  return /^(memory|(ephemeral-)?storage|hugepages-.*|.*\/requests\.storage)$/.test(resource);
}

export function isGpu(resource) {
  return WHOLE_GPU.test(resource) || /^([^/]+\/v?gpu|nvidia\.com\/(mig-.+|gpu\.shared)|amd\.com\/.px_nps\d+)(@|$)/.test(resource);
}

export function noun(resource) {
  const model = resource.split("@")[1];
  if (WHOLE_GPU.test(resource)) return model === "other" ? "Other GPUs" : `${model?.toUpperCase() ?? "GPU"}s`;
  return { cpu: "CPUs", memory: "Memory" }[resource] ?? resource;
}

export function amount(resource, value = 0) {
  let unit = "";
  for (const larger of isBytes(resource) ? ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"] : []) {
    if (value >= 1024) [value, unit] = [value / 1024, larger];
  }
  return `${(unit || value >= 10 ? NUMBER : SMALL).format(value)}${unit}`;
}

export function amounts(figures) {
  const one = (name) => (figures[name] === 1 ? noun(name).replace(/s$/, "") : noun(name));
  const names = Object.keys(figures).filter((name) => name !== "pods" && figures[name] && !Object.keys(figures).some((each) => each.startsWith(`${name}@`)));
  return names.sort((a, b) => isGpu(b) - isGpu(a)).map((name) => `${amount(name, figures[name])} ${isBytes(name) ? `of ${name}` : one(name)}`).join(", ");
}

export function clock(seconds) {
  const when = new Date(seconds * 1000);
  return when.toDateString() === new Date().toDateString() ? TIME.format(when) : date(seconds);
}

export function date(seconds) {
  const when = new Date(seconds * 1000);
  return Math.abs(when - Date.now()) < HALF_A_YEAR_MS ? DATE.format(when) : when.toLocaleDateString("en-GB", { dateStyle: "medium" });
}

export function span(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["min", 60]].find((each) => seconds >= 2 * each[1]) ?? ["s", 1];
  return `${Math.max(0, Math.round(seconds / size))} ${unit}`;
}

export function count(number, word) {
  return `${NUMBER.format(number)} ${word}${number === 1 ? "" : "s"}`;
}

// For a heading. It has no 0, since the text below it says whether that is known.
export function counted(number, word) {
  return number ? count(number, word) : `${word[0].toUpperCase()}${word.slice(1)}s`;
}

export function listed(names) {
  return new Intl.ListFormat("en-GB").format(names);
}

export function sentence(text) {
  return text[0].toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
}
