// One incident: what happened, what is true now, where the traffic went and what it has cost.

const LATEST_TRIALS = 50;
const STEP_NAMES = {
  opened: ["critical", "Opened"], updated: ["critical", "Updated"], relapsed: ["critical", "Relapsed"],
  recovering: ["warning", "Recovering"], ended: ["", "Ended"], resolved: ["", "Resolved"],
};

// The incident's own times, and a span with some time before and after.
function timesOf(incident, experiment, now) {
  const present = presentOf(experiment, now);
  const ended = incident.resolved_at ? seconds(incident.resolved_at) : present;
  const began = Math.min(seconds(incident.began_at ?? incident.opened_at) || ended - HOUR, ended);
  const margin = Math.max((ended - began) / 2, 5 * MINUTE);
  const back = incident.timeline.findLast((entry) => entry.step !== "resolved");
  return {
    began, ended, present,
    // An incident stays open for a while after its recovery, and traffic is back by then.
    troubleEnded: back?.step === "recovering" && isRecovering(incident) ? seconds(back.at) : ended,
    from: began - margin,
    to: Math.max(Math.min(ended + margin, present), ended) + 1,
  };
}

function costInWords({ cost, cost_unit, opening }) {
  if (cost === null) return null;
  if (!cost && opening.troubles.some((each) => each.condition === "silent")) return "not known, as rewards were missing";
  if (cost_unit !== "failures") return `about ${ROUGH.format(cost)} worse than expected, in sum`;
  return cost < 0.5 ? "no extra failures" : `about ${counted(Math.round(cost), "extra failure", ROUGH)}`;
}

// The mean since the fall lags behind a partial recovery, or a further decline. The latest trials
// tell more only if there are enough of them, and they are the lesser part of those since the fall.
function latestOf(around, { arm, since, condition, trials: sinceFall }) {
  const series = arm === null ? around?.overall : Object.hasOwn(around?.arms ?? {}, arm) && around.arms[arm];
  if (!series || condition !== "fallen") return null;
  const [last, fell] = [series.trials.length - 1, frameOf(around, 0).stepAt(seconds(since))];
  let [first, trials] = [last + 1, 0];
  while (trials < LATEST_TRIALS && first > Math.max(fell + 1 || 0, 0)) trials += series.trials[--first];
  return trials >= LATEST_TRIALS && trials <= sinceFall / 2 ? pooled(series, first, last) : null;
}

function troublesTable(id, troubles, { experiment, history, around }, current) {
  const [reward, colour] = [rewardFormat(experiment), experiment ? coloursOf(experiment, history) : () => "var(--others)"];
  const armOf = ({ arm }) => (arm !== null && Object.hasOwn(experiment?.arms ?? {}, arm) ? experiment.arms[arm] : null);
  const share = (value) => (value === null || value === undefined ? "–" : SHARE.format(value));
  const meanCell = (figures) =>
    (figures?.trials ? [reward(figures.mean), html("small", {}, counted(figures.trials, "trial", BRIEF))] : "–");
  return troubles.length > 0 && table(id, troubles, [
    ["Arm", (each) => [
      each.arm === null ? armLabel("All arms", "var(--text)") : armLink(each.arm, colour(each.arm)),
      badge(each.condition === "recovering" ? "warning" : "critical",
        each.condition === "fallen" && experiment?.lower_is_better ? "risen" : each.condition),
      current && overridesOn(experiment, each.arm),
    ]],
    ["Observed", meanCell, "number", "Since it fell or, if it is recovering, since it came back"],
    current && troubles.some((each) => latestOf(around, each)) &&
      ["Lately", (each) => meanCell(latestOf(around, each)), "number wide", "Its latest trials"],
    ["Expected", (each) => reward(each.expected), "number"],
    ["Traffic", (each) => [share(each.condition === "silent" ? null : each.share), current && armOf(each) && html("small", {}, `weight ${share(armOf(each).weight)}`)],
      "number", "Its share of the latest events"],
  ].filter(Boolean));
}

function trafficCard({ incident, experiment, history, around }, times) {
  if (!around?.overall) return null;
  const frame = frameOf(around, 0);
  const [began, ended] = [times.began, times.troubleEnded].map((at) => Math.max(frame.stepAt(at), 0));
  const over = times.troubleEnded < times.ended || incident.resolved_at;
  // The steps in which the trouble began and ended have healthy traffic too, so they are left out.
  const during = [began + 1, Math.max(over ? ended - 1 : ended, began)];
  const phases = [["Before", 0, began - 1], ["During", ...during]];
  if (over) phases.push(["After", ended + 1, frame.steps - 1]);
  const [reward, colour] = [rewardFormat(experiment), coloursOf(experiment, history)];
  const rows = Object.entries(around.arms).filter(([, series]) => series.trials.some(Boolean))
    .sort(([, a], [, b]) => sum(b.trials) - sum(a.trials));
  const cell = (heading, first, last) => ([name, series]) => {
    const [own, all] = [series, around.overall].map((each) => pooled(each, first, last));
    const fall = heading === "During" && fallsOf(incident).find((each) => each.arm === name);
    const level = fall ? `at ${reward(fall.mean)} since ${clockOf(seconds(fall.since))}` : own.trials > 0 && `at ${reward(own.mean)}`;
    const traffic = name === null ? counted(all.trials, "trial", BRIEF) : shareBar(own.trials / all.trials, colour(name));
    return [all.trials > 0 ? traffic : "–", level && html("small", {}, level)];
  };
  return card("traffic", "Where the traffic went",
    table("shares", [...rows, [null, around.overall]], [
      ["Arm", ([name]) => (name === null ? armLabel("All arms", "var(--text)") : armLink(name, colour(name)))],
      ...phases.map(([heading, first, last]) => [heading, cell(heading, first, last), "phase"]),
    ]),
    frame.step > (times.troubleEnded - times.began) / 3 &&
      aside(`These come from steps of ${lasting(frame.step)}, without ${over ? "those in which the trouble began and ended" : "the one in which the trouble began"}.`));
}

function timelineCard({ incident, experiment }, times) {
  const entries = incident.timeline.map(({ at, step, summary }) =>
    [seconds(at), ...(STEP_NAMES[step] ?? ["", step]), sentenceOf(incident, summary)]);
  if (incident.began_at) entries.unshift([times.began, "", "Began", "The trouble probably started here."]);
  // Overrides go in front, so that a drain comes before the resolution that it causes at the same moment.
  for (const each of (experiment?.overrides ?? []).toReversed()) {
    for (const [time, label] of [[each.ended_at, "Override ended"], [each.started_at, "Override"]]) {
      const at = seconds(time);
      if (at >= times.from && at <= times.to) entries.unshift([at, "override", label, overrideInWords(each)]);
    }
  }
  return card("timeline", "What happened",
    html("ol", { class: "items" }, entries.sort((a, b) => a[0] - b[0]).map(([at, kind, label, text]) =>
      html("li", {}, html("p", { class: "line" }, badge(kind, label), html("small", {}, when(at))), html("p", {}, text)))),
    incident.omitted_entries > 0 && aside(`${WHOLE.format(incident.omitted_entries)} entries from the middle are not kept.`));
}

function incidentView(view, status) {
  const { incident, experiment } = view;
  const now = seconds(status.now);
  const [times, opened, open] = [timesOf(incident, experiment, now), seconds(incident.opened_at), !incident.resolved_at];
  const kind = open ? (isRecovering(incident) ? "warning" : "critical") : incident.reason === "recovered" ? "good" : "";
  return [
    html("h2", { id: "name" }, "Incident in ",
      html("a", { href: link({ name: incident.experiment }) }, userText(incident.experiment)), stateBadge(incident)),
    facts([
      ["Opened", when(opened)],
      ["Resolved", !open && when(times.ended)],
      ["Open for", !isNaN(opened) && lasting(times.ended - opened)],
      [open ? "Cost so far" : "Cost", costInWords(incident)],
    ]),
    open && staleNotice(experiment, now),
    overridesCard((experiment?.overrides ?? []).filter((each) => !each.ended_at && (open || incident.arms.includes(each.arm)))),
    html("div", { id: "figures", class: "pair" },
      html("section", { id: "now", class: `card ${kind}` },
        html("h3", {}, open ? "Now" : "How it ended"),
        html("p", {}, sentenceOf(incident, incident.summary)),
        troublesTable("troubles-now", incident.troubles, view, true)),
      card("opening", "At the opening",
        html("p", {}, sentenceOf(incident, incident.opening.summary)),
        troublesTable("troubles-then", incident.opening.troubles, view, false))),
    experiment ? chartCard(view) : card("chart", "No chart", aside("The experiment has expired, and its history with it.")),
    html("div", { id: "story", class: "pair" }, trafficCard(view, times), timelineCard(view, times)),
  ];
}
