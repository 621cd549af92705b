// The chart's card: choosing a span and an arm, and reading values.

const COLOURS = 8;
const SHORTEST_SPAN = MINUTE;
const SPANS = [
  ["5 min", 5 * MINUTE], ["Hour", HOUR], ["Day", DAY], ["Week", 7 * DAY], ["Month", 28 * DAY], ["All", "all"],
];

// Times: the one that is being read, and where a drag began.
const pointer = { at: null, dragged: null };

// Colours go by name, so that they stay when one arm overtakes another or the span moves.
function coloursOf(experiment, history) {
  const names = Object.keys(history?.arms ?? {});
  const few = experiment.arm_count <= COLOURS && experiment.total === experiment.arm_count;
  const order = (few ? Object.keys(experiment.arms) : names).sort();
  return (name) => (order.includes(name) ? `var(--arm-${order.indexOf(name) % COLOURS})` : "var(--others)");
}

const armLabel = (name, colour) => html("span", { class: "arm", "--arm": colour }, userText(name));
const armLink = (name, colour) =>
  html("a", { href: linkWith({ arm: name }), title: "Show only this arm" }, armLabel(name, colour));

function linesOf({ experiment, history, address }) {
  const colour = coloursOf(experiment, history);
  const arms = Object.entries(history.arms)
    .filter(([name, series]) => (address.arm ? name === address.arm : series.trials.some(Boolean)))
    .sort(([, a], [, b]) => sum(b.trials) - sum(a.trials))
    .map(([name, series]) => ({ name, series, colour: colour(name) }));
  return [...arms, { name: null, series: history.overall, colour: "var(--text)" }];
}

// The troubles that have a level of their own just now.
const fallsOf = ({ troubles }) => troubles.filter((each) => each.condition === "fallen" && each.since && each.mean !== null);

function marksOf({ experiment, incidents, address }, frame) {
  const until = (time) => (time ? seconds(time) : Infinity);
  const ofIncidents = incidents.incidents.map((each) => ({
    kind: "incident",
    from: seconds(each.began_at ?? each.opened_at),
    to: until(each.resolved_at),
    title: `Incident: ${sentenceOf(each, each.opening.summary)}`,
    href: link({ incident: each.id }),
    arms: [...each.arms, ...each.troubles.map(({ arm }) => arm)],
    falls: fallsOf(each),
  }));
  const ofOverrides = (experiment.overrides ?? [])
    .filter((each) => !address.arm || (each.arm ?? address.arm) === address.arm)
    .map((each) => ({
      kind: "override", from: seconds(each.started_at), to: until(each.ended_at), title: overrideInWords(each),
    }));
  return [...ofIncidents, ...ofOverrides].filter((mark) => mark.from < frame.to && mark.to > frame.from);
}

function zoom(frame, factor, shift = 0) {
  const length = frame.to - frame.from;
  const middle = (factor < 1 && pointer.at !== null ? pointer.at : frame.from + length / 2) + shift * length;
  const half = Math.min(Math.max(length * factor, SHORTEST_SPAN), 400 * DAY) / 2;
  go({ span: { from: middle - half, to: middle + half } });
}

function spanControls({ address, span }, frame) {
  const choice = ([label, last]) =>
    html("a", { href: linkWith({ span: { last } }), "aria-current": (address.span ?? span)?.last === last && "true" }, label);
  const move = (label, text, ...how) =>
    html("button", { type: "button", "aria-label": label, title: label, onclick: () => zoom(frame, ...how) }, text);
  const field = (label, name, at) =>
    html("label", {}, label, html("input", { type: "datetime-local", name, "aria-label": `${name}, in UTC`, required: "", value: iso(at).slice(0, 16) }));
  const onsubmit = (event) => {
    event.preventDefault();
    const times = ["from", "to"].map((name) => seconds(`${event.target.elements[name].value}Z`));
    const [from, to] = [Math.min(...times), Math.max(...times)];
    if (!isNaN(from)) go({ span: { from, to: Math.max(to, from + SHORTEST_SPAN) } });
    event.target.querySelector("button").focus();
  };
  return html("div", { id: "controls" },
    html("div", { class: "group", role: "group", "aria-label": "Span, up to now" },
      address.incident && html("a", { href: linkWith({ span: null }), "aria-current": !address.span && "true" }, "Incident"),
      SPANS.map(choice)),
    html("div", { class: "group" },
      move("Earlier", "‹", 1, -0.5), move("Zoom out", "−", 3), move("Zoom in", "+", 1 / 3), move("Later", "›", 1, 0.5)),
    html("form", { onsubmit },
      field("UTC", "from", frame.from), field("to", "to", Math.ceil(frame.to / MINUTE) * MINUTE),
      html("button", {}, "Show")));
}

function plotHandlers(frame) {
  const timeOf = (event) => frame.timeAt(event.clientX - event.currentTarget.getBoundingClientRect().left);
  const point = (at, dragged = pointer.dragged) => {
    Object.assign(pointer, { at, dragged });
    draw();
  };
  const stepBy = (count) => {
    const at = (pointer.at ?? frame.to + frame.step / 2) + count * frame.step;
    point(Math.min(Math.max(at, frame.from + frame.step / 2), frame.to - frame.step / 2));
  };
  const keys = {
    ArrowLeft: () => stepBy(-1), ArrowRight: () => stepBy(1), PageUp: () => stepBy(-10), PageDown: () => stepBy(10),
    Home: () => stepBy(-Infinity), End: () => stepBy(Infinity), Escape: () => point(null, null),
    "+": () => zoom(frame, 1 / 3), "=": () => zoom(frame, 1 / 3), "-": () => zoom(frame, 3),
  };
  return {
    onpointermove: (event) => point(timeOf(event)),
    onpointerdown(event) {
      // A finger reads values as it moves, and zooms with the buttons.
      const drags = event.pointerType === "mouse" && event.button === 0 && !event.target.closest("a");
      if (drags) event.currentTarget.setPointerCapture(event.pointerId);
      point(timeOf(event), drags ? timeOf(event) : null);
    },
    onpointerup(event) {
      const [from, to] = [pointer.dragged ?? timeOf(event), timeOf(event)].sort((a, b) => a - b);
      point(timeOf(event), null);
      if (frame.x(to) - frame.x(from) > 5) go({ span: { from, to: Math.max(to, from + SHORTEST_SPAN) } });
    },
    onpointerleave: (event) => event.pointerType === "mouse" && point(null, null),
    onpointercancel: () => point(null, null),
    onkeydown(event) {
      if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
      event.preventDefault();
      keys[event.key]();
    },
  };
}

// The legend gives the figures of the step under the pointer, or else of the whole span.
function readout(view, frame, lines, marks, step) {
  const [first, last] = step === null ? [0, frame.steps - 1] : [step, step];
  const [from, to] = [first, last + 1].map((i) => frame.from + i * frame.step);
  const reward = rewardFormat(view.experiment);
  const all = pooled(view.history.overall, first, last);
  const items = [lines.at(-1), ...lines.slice(0, -1)].map(({ name, series, colour }) => {
    const { mean, expected, trials, changes } = pooled(series, first, last);
    return html("li", {},
      name === null ? armLabel("All arms", colour) : armLink(name, colour),
      html("b", {}, reward(mean)),
      changes > 0 && html("span", { class: "aside" }, ` · ${counted(changes, "change")}`),
      html("small", {}, [
        !isNaN(expected) && `expected ${reward(expected)}`,
        counted(trials, "trial", trials < 1e5 ? WHOLE : BRIEF) + (name !== null && trials ? ` (${SHARE.format(trials / all.trials)})` : ""),
      ].filter(Boolean).join(" · ")));
  });
  return html("div", { id: "readout", "aria-live": step === null ? "off" : "polite" },
    html("p", { id: "period" }, period(from, to)),
    html("ul", { id: "legend" }, items),
    step !== null && marks.filter((mark) => mark.from < to && mark.to > from).slice(0, 3).map((mark) => aside(mark.title)));
}

// The same beside the pointer, since the legend may be out of sight.
function tooltip({ experiment }, frame, lines, step) {
  const [reward, from, x] = [rewardFormat(experiment), frame.from + step * frame.step, frame.xOf(step)];
  const side = x < frame.width / 2 ? { "--left": `${x + 14}px` } : { "--right": `${frame.width - x + 14}px` };
  return html("div", { id: "tooltip", "aria-hidden": "true", ...side },
    html("b", {}, period(from, from + frame.step)),
    table(null, lines, [
      ["", ({ name, colour }) => armLabel(name ?? "All arms", colour)],
      ["Observed", ({ series }) => reward(series.mean[step]), "number"],
      ["Expected", ({ series }) => reward(series.expected[step]), "number"],
      ["Trials", ({ series }) => WHOLE.format(series.trials[step]), "number"],
    ]));
}

function chartNotes({ experiment, history, incidents, address }, frame, lines) {
  const own = address.arm && lines.length > 1 && seconds(lines[0].series.first_at);
  const [first, last] = [history.overall.first_at, history.last_at].map(seconds);
  const around = linkWith({ span: { from: Math.max(first, last - DAY), to: last + 1 } });
  return [
    !history.overall.trials.some(Boolean) && html("p", { id: "no-events", class: "notice" },
      `No events in this span. The history runs from ${when(first)} to ${when(last)}. `,
      html("a", { href: around }, "Show its end")),
    address.arm && html("p", { id: "singled", class: "notice" },
      lines.length > 1 ? "Only " : "Nothing is recorded of ", userText(address.arm),
      lines.length > 1 ? " is shown. " : ". Either there is no such arm, or it is past limits.history_series. ",
      own > Math.max(first, frame.from) + frame.step && `Its history starts at ${when(own)}. `,
      html("a", { href: linkWith({ arm: null }) }, "Show all arms")),
    !address.arm && experiment.arm_count > COLOURS &&
      aside(`Up to ${COLOURS} of ${counted(experiment.arm_count, "arm")} are drawn. Choose any other in the experiment's table of arms.`),
    incidents.total > incidents.incidents.length && aside(`Only the latest ${incidents.incidents.length} incidents are marked.`),
  ];
}

function chartCard(view) {
  const { experiment, history } = view;
  const title = ["Observed and expected", experiment.lower_is_better && html("small", {}, " lower is better")];
  if (!history?.overall) {
    const full = "Nothing is recorded of this experiment yet. Its events may be waiting to settle, " +
      "or it may be past limits.history_series.";
    return card("chart", title, aside(experiment.events ? full : "No rewards to show."));
  }
  const frame = frameOf(history, Math.max(part("view").clientWidth - 30, 200));
  const [lines, marks] = [linesOf(view), marksOf(view, frame)];
  const step = pointer.at !== null && pointer.at >= frame.from && pointer.at <= frame.to ? frame.stepAt(pointer.at) : null;
  const [from, to] = [pointer.dragged ?? pointer.at, pointer.at].map(frame.x).sort((a, b) => a - b);
  const key = (kind, text) => html("span", { class: `key ${kind}` }, text);
  return card("chart", title,
    spanControls(view, frame),
    chartNotes(view, frame, lines),
    html("div", { id: "anchor" }, step !== null && pointer.dragged === null && tooltip(view, frame, lines, step)),
    svg("svg", {
      id: "plot", width: frame.width, height: frame.height, tabindex: 0, role: "application", ...plotHandlers(frame),
      "aria-label": "Chart of rewards and traffic. Arrow keys read values; plus and minus zoom.",
    },
      svg("g", {}, markPlot(frame, marks)),
      svg("g", {}, rewardPlot(frame, lines, experiment, view.address.arm && lines.length > 1, marks)),
      svg("g", {}, trafficPlot(frame, lines), timePlot(frame)),
      step !== null && svg("path", { class: "cursor", d: `M${frame.xOf(step)},${frame.top}V${frame.bottom}` }),
      pointer.dragged !== null &&
        svg("rect", { class: "selection", x: from, y: frame.top, width: to - from, height: frame.bottom - frame.top })),
    html("p", { id: "keys", class: "aside" },
      key("solid", "observed"), key("dashed", "expected"), key("ring", "change"), key("incident", "incident"),
      key("override", "override"), html("span", {}, "Sparse steps are pooled or left out."),
      html("span", { class: "wide" }, "Drag to zoom.")),
    readout(view, frame, lines, marks, step));
}
