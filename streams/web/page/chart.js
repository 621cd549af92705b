// Arms' levels as steps, with a ring at each change.

const seconds = (time) => Date.parse(time) / 1000;

// Without times, an arm's trials are the axis: 0 is its first and 1 its latest.
function axisOf(experiment, span) {
  const heard = Object.values(experiment.arms).filter((arm) => arm.count);
  const times = heard.flatMap((arm) => [seconds(arm.first_event_at), seconds(arm.last_event_at)]);
  const first = times.reduce((a, b) => Math.min(a, b), Infinity);
  const to = times.reduce((a, b) => Math.max(a, b), -Infinity);
  const timed = first < to && experiment.history.every((change) => change.started_at);
  return timed ? { timed, from: Math.max(first, to - span), to } : { timed, from: 0, to: 1 };
}

// Each step has `from`, `to`, `level` and, if it begins with one, `change`.
function stepsOf(name, arm, history, axis) {
  const changes = history.filter((change) => change.arm === name);
  const steps = changes.map((change, i) => ({
    change,
    from: axis.timed ? seconds(change.started_at) : change.started_index / arm.count,
    level: changes[i + 1]?.mean_before ?? arm.mean ?? change.mean_after,
  }));
  if (changes.length === arm.changes) {
    const from = axis.timed ? seconds(arm.first_event_at) : 0;
    steps.unshift({ from, level: changes[0]?.mean_before ?? arm.mean });
  } else if (!changes.length) {
    // Its changes are older than the history that is kept.
    const from = axis.timed ? seconds(arm.changed_at) : 1 - arm.trials / arm.count;
    steps.push({ from, level: arm.mean });
  }
  const end = axis.timed ? seconds(arm.last_event_at) : 1;
  return steps
    .map((step, i) => ({ ...step, to: steps[i + 1]?.from ?? end }))
    .filter((step) => step.level !== null && step.to >= axis.from);
}

const scale = (from, to, start, end) => (value) =>
  start + (end - start) * Math.min(Math.max((value - from) / (to - from), 0), 1);

// Round levels that span the lines, and stay inside the experiment's range.
function levelTicks(lines, [lowest, highest]) {
  const levels = lines.flatMap((line) => line.steps.map((step) => step.level));
  let [low, high] = [Math.min(...levels), Math.max(...levels)];
  const least = Math.max(Math.min(high - lowest, highest - low) / 2, (highest - lowest) / 1e4);
  const slack = Math.max(least - (high - low), 0) / 2;
  [low, high] = [Math.max(low - slack, lowest), Math.min(high + slack, highest)];
  const unit = 10 ** Math.floor(Math.log10((high - low) / 5));
  const gap = [1, 2, 5, 10].map((n) => n * unit).find((each) => (high - low) / each <= 5.001);
  const [first, last] = [Math.floor(low / gap + 1e-9), Math.ceil(high / gap - 1e-9)];
  return Array.from({ length: last - first + 1 }, (_, i) => (first + i) * gap);
}

const DAY = 86400;
const TIME_GAPS = [1, 5, 15, 60, 300, 900, 3600, 10800, 21600, DAY, 2 * DAY, 7 * DAY, 28 * DAY];

// Each tick is a place on the axis and its label, in the reader's time zone.
function axisTicks(axis, most) {
  if (!axis.timed) return [[0, "first trial"], [1, "latest"]];
  const least = (axis.to - axis.from) / most;
  const gap = TIME_GAPS.find((each) => each >= least) ?? Math.ceil(least / DAY) * DAY;
  const day = { month: "short", day: "numeric", year: gap > 28 * DAY ? "numeric" : undefined };
  const clock = { timeStyle: gap < 60 ? "medium" : "short", hourCycle: "h23" };
  const zone = new Date(axis.to * 1000).getTimezoneOffset() * 60;
  const ticks = [];
  for (let local = Math.ceil((axis.from - zone) / gap) * gap; local + zone <= axis.to; local += gap) {
    const style = { ...(local % DAY ? clock : day), timeZone: "UTC" };
    ticks.push([local + zone, new Date(local * 1000).toLocaleString(undefined, style)]);
  }
  return ticks;
}

function stepLine(line, axis, x, y, radius) {
  const path = line.steps.map((step, i) => {
    const move = i ? `V${y(step.level)}` : `M${x(step.from)},${y(step.level)}`;
    return `${move}H${x(step.to)}`;
  });
  const rings = line.steps
    .filter((step) => step.change && step.from >= axis.from)
    .map(({ from, level, change }) =>
      svg("circle", { class: "change", cx: x(from), cy: y(level), r: radius },
        svg("title", {}, line.describe(change))));
  return svg("g", { "--arm": line.colour },
    svg("path", { class: "level", d: path.join("") }, svg("title", {}, line.name)), rings);
}

function levelChart(lines, axis, experiment, width) {
  const [left, height, foot] = [52, 230, 26];
  const ticks = levelTicks(lines, experiment.range);
  const x = scale(axis.from, axis.to, left, width - 8);
  const y = scale(ticks[0], ticks.at(-1), height - foot, 8);
  const opened = experiment.open_incidents.map((each) => seconds(each.opened_at)).filter(Boolean);
  const since = x(Math.min(...opened));
  const anchor = (at) => (x(at) < left + 25 ? "start" : x(at) > width - 35 ? "end" : "middle");
  return svg("svg", { width, height, role: "img", "aria-label": "Each arm's level over time" },
    axis.timed && opened.length > 0 &&
      svg("rect", { class: "troubled", x: since, y: 8, width: x(axis.to) - since, height: height - foot - 8 }),
    ticks.flatMap((level) => [
      svg("path", { class: "grid", d: `M${left},${y(level)}H${x(axis.to)}` }),
      svg("text", { x: left - 8, y: y(level) + 4, "text-anchor": "end" }, rewardFormat(experiment)(level)),
    ]),
    axisTicks(axis, width / 85).map(([at, label]) =>
      svg("text", { x: x(at), y: height - 8, "text-anchor": anchor(at) }, label)),
    lines.map((line) => stepLine(line, axis, x, y, 3.5)).reverse());
}

function sparkline(line, axis, range) {
  const [width, height] = [150, 24];
  const ticks = levelTicks([line], range);
  const x = scale(axis.from, axis.to, 0, width);
  const y = scale(ticks[0], ticks.at(-1), height - 2, 2);
  return svg("svg", { width, height, "aria-hidden": true }, stepLine(line, axis, x, y, 2));
}
