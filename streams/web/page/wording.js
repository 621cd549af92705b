// Numbers and times in words. Every time is in UTC, as in the sentences of incidents.

const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const BRIEF = new Intl.NumberFormat("en", { notation: "compact" });
const FIGURE = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const ROUGH = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const SHARE = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 });

const counted = (count, noun, format = WHOLE) =>
  `${format.format(count)} ${noun}${count === 1 ? "" : "s"}`;
const capitalised = (text) => text.replace(/./, (first) => first.toUpperCase());
const sum = (values) => values.reduce((a, b) => a + b, 0);

// Epoch seconds, or NaN for null.
const seconds = (time) => Date.parse(time) / 1000;
const iso = (at) => new Date(Math.round(at) * 1000).toISOString().replace(".000", "");
const clockOf = (at, exact) => iso(Math.floor(at)).slice(11, exact ? 19 : 16);

function dayOf(at, withYear = true) {
  const date = new Date(at * 1000);
  const day = `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}`;
  return withYear ? `${day} ${date.getUTCFullYear()}` : day;
}

const when = (at) => (isNaN(at) ? "an unknown time" : `${dayOf(at)}, ${clockOf(at, true)} UTC`);

function period(from, to) {
  if (from % DAY === 0 && to % DAY === 0) {
    return `${dayOf(from)}${to - from > DAY ? ` to ${dayOf(to - 1)}` : ""} (UTC)`;
  }
  const exact = to - from < 10 * MINUTE;
  const day = dayOf(from) === dayOf(to) ? "" : `${dayOf(to)}, `;
  return `${dayOf(from)}, ${clockOf(from, exact)} to ${day}${clockOf(to, exact)} UTC`;
}

function lasting(span) {
  const units = [[365.25 * DAY, "year"], [DAY, "day"], [HOUR, "hour"], [MINUTE, "minute"]];
  const [length, noun] = units.find(([each]) => span >= 2 * each || span === each) ?? [1, "second"];
  return counted(Math.round(Math.max(span, 0) / length), noun);
}

const ago = (at, now) => (at > now + MINUTE ? `${lasting(at - now)} ahead of the clock` : `${lasting(now - at)} ago`);

const isRate = (experiment) => experiment?.range?.[0] === 0 && experiment.range[1] === 1;

// Rewards in [0, 1] read as percentages, with more digits where they are close to either end.
function rewardFormat(experiment) {
  return (value) => {
    if (value === null || isNaN(value)) return "–";
    if (!isRate(experiment)) return FIGURE.format(value);
    const margin = Math.max(Math.min(value, 1 - value), 1e-6);
    const digits = Math.max(Math.ceil(-Math.log10(margin)) - 1, 1);
    return `${Number((100 * value).toFixed(digits))}%`;
  };
}
