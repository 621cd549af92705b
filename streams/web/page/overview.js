// What is wrong now: with the daemon, and in any experiment.

// An incident's sentences start with its experiment's name, which the page shows anyway.
const sentenceOf = ({ experiment }, summary) =>
  (summary.startsWith(`${experiment}: `) ? summary.slice(experiment.length + 2) : summary)
    .replace(/^(the overall mean|the experiment|no rewards|rewards are|there are) /, capitalised);

const isRecovering = (incident) => incident.troubles.every((each) => each.condition === "recovering");

function stateBadge(incident) {
  if (incident.resolved_at) return badge(incident.reason === "recovered" ? "good" : "", capitalised(incident.reason));
  return isRecovering(incident) ? badge("warning", "Recovering") : badge("critical", "Open");
}

function incidentItem(incident, named, now) {
  const [opened, resolved] = [incident.opened_at, incident.resolved_at].map(seconds);
  const length = incident.resolved_at ? `open for ${lasting(resolved - opened)}` : ago(opened, now);
  return html("li", {},
    html("a", { href: link({ incident: incident.id }) },
      html("p", { class: "line" },
        stateBadge(incident),
        named && html("b", {}, userText(incident.experiment)),
        html("small", {}, `Opened ${incident.opened_at ? `${when(opened)} · ${length}` : "at an unknown time"}`)),
      html("p", {}, sentenceOf(incident, incident.summary))));
}

function moreButton(noun, shown, total) {
  const onclick = () => {
    limits[noun] *= 4;
    refreshView();
  };
  return html("p", { id: `${noun}-count`, class: "aside" },
    html("span", {}, (shown < total ? `${WHOLE.format(shown)} of ` : "") + counted(total, noun)),
    shown < total && html("button", { id: `more-${noun}s`, onclick }, "Show more"));
}

function openIncidents({ incidents, open }, named, now) {
  const shown = incidents.filter((each) => !each.resolved_at);
  return open > 0 && html("section", { id: "open", class: "card critical" },
    html("h3", {}, counted(open, "open incident")),
    html("ul", { class: "items" }, shown.map((each) => incidentItem(each, named, now))),
    shown.length < open && moreButton("incident", shown.length, open));
}

function pastIncidents({ incidents, open, total }, named, now) {
  const shown = incidents.filter((each) => each.resolved_at).slice(0, limits.incident);
  return shown.length > 0 && card("past", "Past incidents",
    html("ul", { class: "items" }, shown.map((each) => incidentItem(each, named, now))),
    moreButton("incident", shown.length, total - open));
}

const troubleCard = ({ kind, severity, summary, remedy, sample }) =>
  html("section", { class: `card trouble ${severity}`, "data-kind": kind },
    html("h3", {}, summary),
    sample && html("pre", {}, sample),
    html("p", {}, withCode(remedy)));

function ownersCard({ standby, owners }) {
  const known = owners.filter(({ url }) => /^https?:\/\//.test(url));
  return (standby || known.length > 0) && card("owners",
    standby ? "This instance is a standby" : "Other instances have the other shards",
    html("p", {}, standby
      ? "It answers decisions from the published weights, and takes over if an owner fails. Figures and incidents are with the owner."
      : "This page has only the experiments and incidents of this instance."),
    standby && !known.length && aside("No owner has published weights yet, so its address is not known."),
    html("ul", {}, known.map(({ shard, url }) =>
      html("li", {}, `Shard ${shard}: `, html("a", { href: `${url}/${location.hash}` }, url)))));
}

const firstSteps = ({ source }) =>
  card("first-steps", "No events yet",
    html("p", {}, `rearm is reading ${source || "its source"}, and no event has counted so far. One looks like this:`),
    html("pre", {}, '{"experiment": "checkout", "arm": "gateway-a", "reward": 1}'),
    html("ul", { class: "advice" }, [
      "Send such an event there, and its experiment appears here within seconds.",
      "If your events have other fields, `rearm inspect` finds the flags that read them.",
      source.startsWith("the topic") && "A first start reads only new records. For older ones, start from new state with `--from-beginning`.",
      "`rearm demo` shows an incident from start to end.",
    ].filter(Boolean).map((text) => html("li", {}, withCode(text)))));

function overview({ incidents, overrides }, status) {
  const [now, watching] = [seconds(status.now), status.shards.length > 0];
  const blind = status.troubles.length > 0;
  const calm = watching && status.events > 0 && !incidents.open;
  return [
    watching && !status.events && firstSteps(status),
    openIncidents(incidents, true, now),
    calm && html("section", { id: "calm", class: `card ${blind ? "" : "good"}` },
      html("h3", {}, "No open incidents"),
      html("p", {}, blind ? "That may not be the whole truth while the daemon has the troubles above."
        : `rearm is reading ${status.source || "its source"}, and has counted ${counted(status.events, "event")}.`)),
    overridesCard(overrides),
    pastIncidents(incidents, true, now),
  ];
}

// A parsed object has its numeric keys first, so the API's order has to be made again.
function experimentList({ experiments, total }, chosen, now) {
  const troubled = ([, each]) => each.open_incidents.length > 0;
  const items = Object.entries(experiments).sort((a, b) => troubled(b) - troubled(a)).map(([name, each]) => {
    const quiet = now - seconds(each.last_event_at);
    return html("li", {},
      html("a", { href: link({ name }), title: name, "aria-current": name === chosen && "page" },
        userText(name),
        html("small", {},
          each.open_incidents.length > 0 && html("b", { class: "bad" }, "Incident · "),
          `${counted(each.arm_count, "arm", BRIEF)} · ${counted(each.events, "event", BRIEF)}`,
          quiet > HOUR && html("span", { class: "quiet-for" }, `No event for ${lasting(quiet)}`))));
  });
  return [html("ul", { id: "experiments" }, items), moreButton("experiment", items.length, total)];
}
