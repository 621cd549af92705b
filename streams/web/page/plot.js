// Draws a history: rewards above, traffic below, and a strip of incidents and overrides on top.

const POOLED_TRIALS = 30; // steps with fewer are drawn together with their neighbours
const FEWEST_TRIALS = 8; // and what still has fewer is left to the readout
const FEWEST_RUNS = 8; // across the chart, however sparse a line is
const TIME_GAPS = [
  5, 15, 30, MINUTE, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE,
  HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY, 14 * DAY, 28 * DAY,
];

const scale = (from, to, start, end) => (value) =>
  Number((start + (end - start) * Math.min(Math.max((value - from) / (to - from), 0), 1)).toFixed(1));

// The trials of some steps, and their mean as observed and as expected.
function pooled(series, first, last) {
  const steps = Array.from({ length: last - first + 1 }, (_, i) => first + i);
  const average = (values) => {
    const known = steps.filter((i) => values[i] !== null);
    return sum(known.map((i) => values[i] * series.trials[i])) / sum(known.map((i) => series.trials[i]));
  };
  const total = (values) => sum(values.slice(first, last + 1));
  const [mean, expected] = [series.mean, series.expected].map(average);
  return { first, last, mean, expected, trials: total(series.trials), changes: total(series.changes) };
}

// Pooling must not blur a fall, so a busy step, a change and each of the `edges` start a new run.
function runsOf(series, least, edges = new Set()) {
  const [runs, longest] = [[], series.trials.length / FEWEST_RUNS];
  let open = null;
  series.trials.forEach((trials, i) => {
    if (edges.has(i) || series.changes[i] || trials >= least || i - open?.first >= longest) open = null;
    if (!trials) return;
    if (!open) runs.push((open = { first: i, trials: 0 }));
    open.last = i;
    open.trials += trials;
    if (open.trials >= least) open = null;
  });
  // The few trials at the very end would look like a sudden move.
  const before = runs.at(-2);
  if (open?.trials < least / 2 && before?.first < before?.last && before.last === open.first - 1) {
    if (!edges.has(open.first) && !series.changes[open.first]) before.last = runs.pop().last;
  }
  return runs.map(({ first, last }) => pooled(series, first, last));
}

// A line has a gap where the arm had no trials, unless it is sparse anyway.
function pathOf(runs, key, xOf, y) {
  const joined = (a, b) => a && b && b.first - a.last - 1 <= Math.max(a.last - a.first, b.last - b.first);
  return runs.filter((run) => !isNaN(run[key])).map((run, i, all) => {
    // A step that stands alone is as wide as its time, or it could not be seen.
    const reach = joined(all[i - 1], run) || joined(run, all[i + 1]) ? 0 : 0.45;
    return `${joined(all[i - 1], run) ? "L" : "M"}${xOf(run.first - reach)},${y(run[key])}H${xOf(run.last + reach)}`;
  }).join("");
}

function roundTicks(low, high, most) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / most));
  const gap = [1, 2, 5, 10].map((n) => n * unit).find((each) => (high - low) / each <= most + 0.001);
  const [first, last] = [Math.floor(low / gap + 1e-9), Math.ceil(high / gap - 1e-9)];
  return Array.from({ length: last - first + 1 }, (_, i) => (first + i) * gap + 0);
}

// Wide enough that noise does not look like a fall, and inside the experiment's range.
function levelTicks(levels, range) {
  const [lowest, highest] = range ?? [-Infinity, Infinity];
  const [low, high] = [Math.min(...levels), Math.max(...levels)];
  const room = range ? Math.min(high - lowest, highest - low) : Math.abs(high) / 2;
  const least = Math.max(room / 2, range ? (highest - lowest) / 1e4 : 0) || 1;
  const slack = Math.max(least - (high - low), 0) / 2;
  return roundTicks(Math.max(low - slack, Math.min(lowest, low)), Math.min(high + slack, Math.max(highest, high)), 5);
}

function timeTicks(from, to, most) {
  const least = (to - from) / most;
  const gap = TIME_GAPS.find((each) => each >= least) ?? Math.ceil(least / DAY) * DAY;
  const ticks = [];
  for (let at = Math.ceil(from / gap) * gap; at <= to; at += gap) {
    ticks.push([at, at % DAY ? clockOf(at, gap < MINUTE) : dayOf(at, to - from > 300 * DAY)]);
  }
  return ticks;
}

function frameOf(history, width) {
  const [from, step, steps] = [seconds(history.start), history.step_seconds, history.overall.trials.length];
  const [left, right, to] = [48, width - 4, from + step * steps];
  const x = scale(from, to, left, right);
  const floor = width < 500 ? 200 : 250;
  return {
    width, left, right, from, to, step, steps, x,
    top: 24, floor, trafficTop: floor + 30, bottom: floor + 100, height: floor + 122,
    xOf: (i) => x(from + (i + 0.5) * step),
    timeAt: (pixel) => from + (to - from) * Math.min(Math.max((pixel - left) / (right - left), 0), 1),
    stepAt: (at) => Math.min(Math.floor((at - from) / step), steps - 1),
  };
}

const gridLine = (frame, y, label) => [
  svg("path", { class: "grid", d: `M${frame.left},${y}H${frame.right}` }),
  svg("text", { x: frame.left - 6, y: y + 4, "text-anchor": "end" }, label),
];

// Traffic leaves an arm that falls, so its steps may be too sparse to show the fall, and the first
// has healthy trials too. It is then drawn at the incident's own figure, up to the latest traffic.
function withFall(runs, series, fall, frame, overall) {
  const [first, last] = [Math.max(frame.stepAt(seconds(fall.since)), 0), overall.trials.findLastIndex(Boolean)];
  const solid = runs.filter((run) => run.first > first && run.trials >= FEWEST_TRIALS);
  if (first > last || sum(solid.map((run) => run.last - run.first + 1)) > (last - first) / 2 && fall.trials > 2 * POOLED_TRIALS) return runs;
  return [...runs.filter((run) => run.last < first), { ...pooled(series, first, last), mean: fall.mean, expected: fall.expected }];
}

// Labels must fit the margin, however large or small the rewards are.
function tickFormat(experiment, size) {
  if (isRate(experiment) || (size >= 0.01 && size < 1e4)) return rewardFormat(experiment);
  return size < 1 ? (tick) => (tick ? Number(tick.toPrecision(3)).toExponential() : "0") : BRIEF.format;
}

// `lines` have a `name`, `colour` and `series`. The overall one is last.
function rewardPlot(frame, lines, experiment, singled, marks) {
  const falls = marks.flatMap((mark) => mark.falls ?? []).filter((fall) => fall.arm !== null && seconds(fall.since) < frame.to);
  const times = [...marks.flatMap(({ from, to }) => [from, to]), ...falls.map((fall) => seconds(fall.since))];
  const edges = new Set(times.filter((at) => at < frame.to).map(frame.stepAt));
  const drawn = lines.map((line) => {
    const all = runsOf(line.series, POOLED_TRIALS, edges);
    const own = marks.filter((mark) => mark.arms?.includes(line.name) && line.name !== null);
    const inIncident = (run) => own.some(({ from, to }) => run.last >= frame.stepAt(from) && run.first <= frame.stepAt(to));
    const solid = all.filter((run) => run.trials >= FEWEST_TRIALS || run.changes || inIncident(run));
    const alone = line.name === null || singled;
    const [runs, fall] = [alone && solid.length < all.length / 2 ? all : solid, falls.find(({ arm }) => arm === line.name)];
    return { ...line, runs: fall ? withFall(runs, line.series, fall, frame, lines.at(-1).series) : runs };
  });
  const dots = singled ? runsOf(lines[0].series, 1) : [];
  const expects = (line) => (singled ? line.name !== null : line.name === null || lines.length <= 5);
  const levels = drawn
    .flatMap((line) => line.runs.flatMap((run) => [run.mean, expects(line) ? run.expected : NaN]))
    .concat(dots.filter((dot) => dot.trials >= FEWEST_TRIALS).map((dot) => dot.mean))
    .filter((level) => !isNaN(level));
  if (!levels.length) return [];
  const ticks = levelTicks(levels, experiment.range);
  const y = scale(ticks[0], ticks.at(-1), frame.floor, frame.top);
  const label = tickFormat(experiment, Math.max(...ticks.map(Math.abs)));
  const rings = drawn.slice(0, -1).flatMap(({ runs, colour }) =>
    runs.filter((run) => run.changes).map((run) => ({ "--arm": colour, cx: frame.xOf(run.first), cy: y(run.mean) })));
  const crowded = rings.length > frame.width / 12;
  const kind = (line) => (line.name === null ? (singled ? "overall faint" : "overall") : lines.length > 5 && "thin");
  return [
    ticks.map((level) => gridLine(frame, y(level), label(level))),
    svg("path", {
      class: "dots", "--arm": lines[0].colour,
      d: dots.filter(({ mean }) => mean >= ticks[0] && mean <= ticks.at(-1))
        .map(({ first, mean }) => `M${frame.xOf(first)},${y(mean)}h0`).join(""),
    }),
    (singled ? drawn.toReversed() : drawn).map((line) =>
      svg("g", { "--arm": line.colour, class: kind(line) },
        expects(line) && svg("path", { class: "expected", d: pathOf(line.runs, "expected", frame.xOf, y) }),
        svg("path", { class: "observed", d: pathOf(line.runs, "mean", frame.xOf, y) }))),
    rings.map((ring) => svg("circle", { ...ring, class: crowded ? "change crowded" : "change", r: crowded ? 2 : 3.5 })),
  ];
}

// The arms are stacked, and the overall traffic behind them shows as that of the others.
function trafficPlot(frame, lines) {
  const all = lines.at(-1).series.trials;
  const most = roundTicks(0, Math.max(...all, 1), 4).at(-1);
  const y = scale(0, most, frame.bottom, frame.trafficTop);
  let heights = all.map(() => 0);
  const layers = lines.map((line) => {
    heights = line.name === null ? all : heights.map((below, i) => below + line.series.trials[i]);
    const tops = heights.map((height, i) => `V${y(height)}H${frame.x(frame.from + (i + 1) * frame.step)}`);
    const d = `M${frame.left},${frame.bottom}${tops.join("")}V${frame.bottom}Z`;
    return svg("path", { class: "traffic", "--arm": line.name === null ? "var(--others)" : line.colour, d });
  });
  return [
    svg("text", { x: frame.left, y: frame.trafficTop - 6 }, `Traffic: trials in ${lasting(frame.step)}`),
    gridLine(frame, frame.trafficTop, BRIEF.format(most)),
    gridLine(frame, frame.bottom, "0"),
    layers.reverse(),
  ];
}

// A mark has `kind`, `from`, `to`, `title` and perhaps `href`.
function markPlot(frame, marks) {
  return marks.map(({ kind, from, to, title, href }) => {
    const [x, y] = [Math.min(frame.x(from), frame.right - 3), kind === "incident" ? 2 : 12];
    const width = Math.max(frame.x(to) - x, 3);
    const strip = svg("rect", { class: "strip", x, y, width, height: 8, rx: 2 }, svg("title", {}, title));
    return svg("g", { class: `mark ${kind}` },
      svg("rect", { class: "band", x, y: frame.top, width, height: frame.floor - frame.top }),
      href ? svg("a", { href, tabindex: -1 }, strip) : strip);
  });
}

function timePlot(frame) {
  return timeTicks(frame.from, frame.to, frame.width / 90).map(([at, label]) => {
    const x = frame.x(at);
    return [
      svg("path", { class: "grid", d: `M${x},${frame.bottom}v5` }),
      svg("text", { x, y: frame.height - 4, "text-anchor": x > frame.right - 28 ? "end" : "middle" }, label),
    ];
  });
}
