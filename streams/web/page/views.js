// Draws the answers of the API.

const CHARTED = 8; // as many as there are colours
const LISTED_CHANGES = 10;

const link = (name) => `#${encodeURIComponent(name)}`;
const armLabel = (line) => html("span", { class: "arm", "--arm": line.colour }, html("bdi", {}, line.name));
const ailing = (experiment) => new Set(experiment.open_incidents.flatMap((each) => each.arms));

// A parsed object has its numeric keys first, so the API's order has to be made again.
function experimentsInOrder({ experiments }) {
  const troubled = ([, each]) => each.open_incidents.length > 0;
  return Object.entries(experiments).sort((a, b) => troubled(b) - troubled(a));
}

function armsInOrder(experiment) {
  const first = ailing(experiment);
  return Object.entries(experiment.arms).sort(
    ([a, one], [b, other]) => first.has(b) - first.has(a) || other.count - one.count);
}

function showCount(noun, shown, total) {
  const all = counted(total, noun);
  part(`${noun}-count`).textContent = shown < total ? `${WHOLE.format(shown)} of ${all}` : all;
  part(`more-${noun}s`).hidden = shown >= total;
}

function showExperiments(answer, chosen) {
  const focused = document.activeElement.closest("#experiments a")?.hash;
  const items = experimentsInOrder(answer).map(([name, each]) =>
    html("li", {},
      html("a", { href: link(name), title: name, "aria-current": name === chosen },
        html("bdi", {}, name),
        html("small", {},
          each.open_incidents.length > 0 && html("b", { class: "bad" }, "Incident · "),
          `${counted(each.arm_count, "arm", BRIEF)} · ${counted(each.events, "event", BRIEF)}`))));
  part("experiments").replaceChildren(...items);
  items.find((item) => item.firstChild.hash === focused)?.firstChild.focus({ preventScroll: true });
  showCount("experiment", items.length, answer.total);
}

function showExperiment(experiment, span) {
  const axis = axisOf(experiment, span);
  const lines = linesOf(experiment, axis);
  part("name").textContent = experiment.name;
  part("facts").replaceChildren(...facts(experiment));
  part("incidents").replaceChildren(...experiment.open_incidents.map(incidentCard));
  showChart(experiment, lines, axis);
  part("arms").replaceChildren(...lines.map((line) => armRow(experiment, line, axis)));
  showCount("arm", lines.length, experiment.total);
  const latest = experiment.history.slice(-LISTED_CHANGES).reverse();
  part("changes").replaceChildren(...latest.map((change) => changeItem(experiment, change, lines)));
  part("changes-card").hidden = !latest.length;
}

function linesOf(experiment, axis) {
  const arms = armsInOrder(experiment);
  // Colours go by name, so that they stay when one arm overtakes another.
  const charted = arms.slice(0, CHARTED).map(([name]) => name).sort();
  return arms.map(([name, arm]) => ({
    name,
    arm,
    colour: charted.includes(name) ? `var(--arm-${charted.indexOf(name)})` : "var(--quiet)",
    steps: stepsOf(name, arm, experiment.history, axis),
    describe: (change) => `${name} ${movement(experiment, change)}, ${timing(change)}`,
  }));
}

function facts(experiment) {
  const report = Object.entries(experiment.report).map(([key, value]) => [
    key.replaceAll("_", " "),
    typeof value === "number" ? (Number.isInteger(value) ? WHOLE : FIGURE).format(value) : value,
  ]);
  return [
    ...Object.entries(experiment.labels ?? {}),
    ["Policy", experiment.policy],
    ["Verdict", experiment.verdict],
    ["Events", WHOLE.format(experiment.events)],
    ["Changes", WHOLE.format(experiment.changes)],
    ["Incidents so far", WHOLE.format(experiment.incidents)],
    ["Last event", experiment.last_event_at && when(experiment.last_event_at)],
    ...report,
  ]
    .filter(([, value]) => value !== null)
    .map(([term, value]) => html("div", {}, html("dt", {}, term), html("dd", {}, String(value))));
}

function incidentCard({ opened_at, summary }) {
  return html("section", { class: "card incident" },
    html("h3", { class: "bad" }, opened_at ? `Incident, open since ${when(opened_at)}` : "Open incident"),
    html("p", {}, summary));
}

function showChart(experiment, lines, axis) {
  const charted = lines.slice(0, CHARTED).filter((line) => line.steps.length);
  const chart = part("chart");
  chart.replaceChildren(
    charted.length ? levelChart(charted, axis, experiment, chart.clientWidth) : "No rewards to show.");
  part("legend").replaceChildren(...charted.map((line) => html("li", {}, armLabel(line))));
  part("span").hidden = !axis.timed;
  part("chart-note").textContent = [
    experiment.total > CHARTED ? `The first ${CHARTED} arms below.` : "",
    "Rings mark changes.",
    experiment.lower_is_better ? "Lower is better." : "",
  ].join(" ");
}

function armRow(experiment, line, axis) {
  const { arm } = line;
  const reward = rewardFormat(experiment);
  const share = (value) =>
    html("div", { class: "share" },
      html("span", {}, SHARE.format(value)),
      html("div", { class: "bar", "--share": `${100 * value}%` }));
  return html("tr", { "--arm": line.colour },
    html("td", {}, armLabel(line),
      ailing(experiment).has(line.name) && html("small", { class: "bad" }, " incident"),
      arm.retired && html("small", {}, " retired")),
    html("td", { class: "wide" }, line.steps.length > 0 && sparkline(line, axis, experiment.range)),
    html("td", { class: "number" }, reward(arm.mean),
      arm.mean !== null && html("small", {}, `${reward(arm.lower)}–${reward(arm.upper)}`)),
    html("td", {}, share(arm.weight)),
    html("td", {}, share(arm.share)),
    html("td", { class: "number wide" }, WHOLE.format(arm.count)),
    html("td", { class: "number wide" }, WHOLE.format(arm.changes)));
}

function movement(experiment, { mean_before, mean_after }) {
  const reward = rewardFormat(experiment);
  const verb = mean_after < mean_before ? "fell" : "rose";
  return `${verb} from ${reward(mean_before)} to ${reward(mean_after)}`;
}

function timing({ started_at, started_index, detected_index }) {
  const start = started_at ? when(started_at) : `trial ${WHOLE.format(started_index)}`;
  return `${start}, found after ${counted(detected_index - started_index + 1, "trial")}`;
}

function changeItem(experiment, change, lines) {
  const line = lines.find(({ name }) => name === change.arm);
  return html("li", {},
    html("span", {}, armLabel(line), ` ${movement(experiment, change)}`),
    html("small", {}, timing(change)));
}
