// One experiment: its incidents, chart, arms, overrides and changes.

const LISTED_CHANGES = 10;

// Where a span that runs to the present should end. A log of long ago ends at its last event.
function presentOf(experiment, now) {
  const last = seconds(experiment?.last_event_at);
  return isNaN(last) ? now : now - last > DAY ? last : Math.max(now, last);
}

function staleNotice(experiment, now) {
  const last = seconds(experiment?.last_event_at);
  return now - last > HOUR && html("p", { id: "old", class: "card warning" },
    `The last event is from ${when(last)}, ${ago(last, now)}. The figures here are as of then.`);
}

function experimentView(view, status) {
  const { experiment, incidents } = view;
  const now = seconds(status.now);
  return [
    html("h2", { id: "name" }, userText(experiment.name)),
    experimentFacts(experiment, now),
    staleNotice(experiment, now),
    experiment.backend_error && html("p", { id: "backend", class: "card warning" },
      `The backend fails, and the default policy stands in: ${experiment.backend_error}`),
    openIncidents(incidents, false, now),
    chartCard(view),
    armsCard(view),
    overridesCard(experiment.overrides ?? []),
    pastIncidents(incidents, false, now),
    changesCard(view),
  ];
}

function experimentFacts(experiment, now) {
  const last = seconds(experiment.last_event_at);
  const report = Object.entries(experiment.report).map(([key, value]) => [
    key.replaceAll("_", " "),
    typeof value === "number" ? (Number.isInteger(value) ? WHOLE : FIGURE).format(value) : value?.toString(),
  ]);
  return facts([
    ...Object.entries(experiment.labels ?? {}),
    ["Policy", experiment.policy],
    ["Verdict", experiment.verdict_summary],
    ["Events", WHOLE.format(experiment.events)],
    ["Changes", WHOLE.format(experiment.changes)],
    ["Incidents so far", WHOLE.format(experiment.incidents)],
    ["Last event", !isNaN(last) && ago(last, now)],
    ["Times", isNaN(last) && experiment.events > 0 && "of arrival, as events have none"],
    ...report,
  ]);
}

const shareBar = (value, colour) =>
  isNaN(value ?? NaN) ? "–" : html("div", { class: "share" },
    html("span", {}, SHARE.format(value)),
    html("div", { class: "bar", "--share": `${100 * value}%`, "--arm": colour }));

const overridesOn = (experiment, arm) =>
  (experiment?.overrides ?? []).filter((each) => each.arm === arm && !each.ended_at)
    .map((each) => badge("override", each.kind));

function armsCard({ experiment, history }) {
  const [reward, colour] = [rewardFormat(experiment), coloursOf(experiment, history)];
  const ailing = new Set(experiment.open_incidents.flatMap((each) => each.arms));
  const arms = Object.entries(experiment.arms).map(([name, arm]) => ({ name, ...arm }))
    .sort((a, b) => ailing.has(b.name) - ailing.has(a.name) || b.count - a.count);
  const oninput = (event) => search("arm", event.target.value);
  const find = { id: "arm-search", type: "search", maxlength: 256, value: searches.arm, oninput };
  return card("arms-card", "Arms",
    html("input", { ...find, placeholder: "Find an arm", "aria-label": "Find an arm" }),
    table("arms", arms, [
      ["Arm", (arm) => [
        armLink(arm.name, colour(arm.name)),
        ailing.has(arm.name) && badge("critical", "incident"),
        overridesOn(experiment, arm.name),
        Object.hasOwn(experiment.shares, arm.name) && !overridesOn(experiment, arm.name).length &&
          badge("", `${SHARE.format(experiment.shares[arm.name].min)}–${SHARE.format(experiment.shares[arm.name].max)}`),
        arm.weight_limit < 1 && badge("warning", "limited"),
        arm.retired && badge("", "retired"),
      ]],
      ["Mean", (arm) => [reward(arm.mean), arm.mean !== null && arm.lower !== null && html("small", {}, `${reward(arm.lower)}–${reward(arm.upper)}`)],
        "number", "Since the policy last restarted this arm, with a 95% interval"],
      ["Expected", (arm) => reward(arm.expected), "number wide", "What is usual for it at this time"],
      ["Weight", (arm) => shareBar(arm.weight, colour(arm.name)), null, "The chance that a decision chooses it"],
      ["Traffic", (arm) => shareBar(arm.share, colour(arm.name)), null, "Its observed share of the latest events"],
      ["Trials", (arm) => WHOLE.format(arm.count), "number wide"],
      ["Changes", (arm) => WHOLE.format(arm.changes), "number wide"],
    ]),
    moreButton("arm", arms.length, experiment.total));
}

function overrideInWords({ arm, kind, min, max, reason }) {
  const bounds = `held between ${SHARE.format(min ?? 0)} and ${SHARE.format(max ?? 1)}`;
  const done = { drain: "drained", pin: "pinned", mute: "muted", bound: bounds }[kind] ?? kind;
  return `${arm ?? "The experiment"} ${done}${reason ? `: ${reason}` : ""}`;
}

function overrideItem(each) {
  const end = each.ended_at ?? each.until;
  return html("li", { class: "line" },
    badge(each.ended_at ? "" : "override", each.ended_at ? "Ended" : "In force"),
    each.experiment && html("a", { href: link({ name: each.experiment }) }, userText(each.experiment)),
    html("span", {}, overrideInWords(each)),
    html("small", {}, end ? period(seconds(each.started_at), seconds(end)) : `Since ${when(seconds(each.started_at))}`));
}

function overridesCard(overrides) {
  const order = (a, b) => Boolean(a.ended_at) - Boolean(b.ended_at) || seconds(b.started_at) - seconds(a.started_at);
  return overrides.length > 0 &&
    card("overrides", "Overrides", html("ul", { class: "items" }, overrides.toSorted(order).map(overrideItem)));
}

function changesCard({ experiment, history, address }) {
  const [reward, colour] = [rewardFormat(experiment), coloursOf(experiment, history)];
  const latest = experiment.history.filter(({ arm }) => arm === (address.arm ?? arm)).slice(-LISTED_CHANGES);
  const item = ({ arm, mean_before, mean_after, started_at, started_index, detected_index }) =>
    html("li", { class: "line" },
      html("span", {}, armLabel(arm, colour(arm)),
        ` ${mean_after < mean_before ? "fell" : "rose"} from ${reward(mean_before)} to ${reward(mean_after)}`),
      html("small", {}, started_at ? when(seconds(started_at)) : `Trial ${WHOLE.format(started_index)}`,
        `, found after ${counted(detected_index - started_index + 1, "trial")}`));
  return latest.length > 0 &&
    card("changes", "Latest changes", html("ol", { class: "items" }, latest.reverse().map(item)));
}
