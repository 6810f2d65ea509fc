// Numbers and times as people read them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const tenths = formatter({ minimumFractionDigits: 1, maximumFractionDigits: 1 });
const brief = formatter({ maximumFractionDigits: 1 });

export const count = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const rate = (value) => (value >= 100 || value === 0 ? count(value) : tenths(value));
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const clock = (moment) => new Date(moment).toLocaleTimeString("en-GB");
export const day = (date) => new Date(date).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });

export function span(seconds) {
  if (seconds > 0 && seconds < 1) return `${count(seconds * 1000)} ms`;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${brief(seconds / size)} ${unit}`;
}
