// Asks the API again and again, and draws what it says.

const PAUSE_MS = 2000;
const PATIENCE_MS = { status: 5000, view: 20_000 };
const FIRST_LIMITS = { experiment: 50, arm: 50, incident: 10 };
const MARKED_INCIDENTS = 100;

const limits = { ...FIRST_LIMITS };
const searches = { experiment: "", arm: "" };
// The latest answers, and which of the two questions have gone unanswered since.
const known = { status: null, view: null, unanswered: new Set(), signedOut: false };

// An answer that is not a success has `error`.
async function ask(path, query = {}, patience = PATIENCE_MS.view) {
  const pairs = Object.entries(query).flatMap(([key, value]) => [value].flat().map((each) => [key, each]));
  // Not relative to the whole address, since `fetch` refuses one that carries a password.
  const url = new URL(`${path}?${new URLSearchParams(pairs)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(patience) });
  known.signedOut = response.status === 401;
  if (known.signedOut) throw new Error("the token was refused");
  return response.json();
}

async function askStatus() {
  const status = await ask("v1/status", {}, PATIENCE_MS.status);
  if (status.error) throw new Error(status.error);
  return status;
}

const pageOf = (noun) => ({ search: searches[noun], limit: limits[noun] });

// A name goes in the query, because a browser would resolve "." and ".." in the path.
function askHistory(experiment, { from, to, last }, arms) {
  const span = from !== undefined ? { start: iso(from), end: iso(to) } : last === "all" ? {} : { last };
  return ask("v1/experiments/-/history", { experiment, arm: arms, ...span });
}

async function loadExperiment(name) {
  const experiment = await ask("v1/experiments/-", { experiment: name, ...pageOf("arm") });
  const limit = Math.max(MARKED_INCIDENTS, limits.incident);
  return { experiment, incidents: await ask("v1/incidents", { experiment: name, limit }) };
}

async function loadIncident({ incident: id, span }, arms, now) {
  const incident = await ask(`v1/incidents/${encodeURIComponent(id)}`);
  if (incident.error) return incident;
  const { experiment, incidents } = await loadExperiment(incident.experiment);
  if (experiment.error) return { incident };
  const [times, named] = [timesOf(incident, experiment, now), incident.arms.slice(0, COLOURS / 2)];
  const around = await askHistory(experiment.name, times, named);
  const own = span || arms.length ? await askHistory(experiment.name, span ?? times, [...arms, ...named]) : around;
  return { incident, experiment, incidents, around, history: own, error: own.error };
}

async function loadView(address) {
  const [arms, now] = [address.arm ? [address.arm] : [], seconds(known.status.now)];
  if (address.incident) return loadIncident(address, arms, now);
  if (!address.name) {
    const { overrides } = await ask("v1/overrides");
    return { overrides, incidents: await ask("v1/incidents", { limit: 2 * limits.incident }) };
  }
  const { experiment, incidents } = await loadExperiment(address.name);
  if (experiment.error) return experiment;
  const span = address.span ?? { last: presentOf(experiment, now) < now ? "all" : DAY };
  const ailing = experiment.open_incidents.flatMap((each) => each.arms).slice(0, COLOURS / 2);
  const history = await askHistory(experiment.name, span, [...arms, ...ailing]);
  return { experiment, incidents, history, span, error: history.error };
}

function health({ status, view, unanswered, signedOut }) {
  if (signedOut) return ["critical", "Sign in again"];
  if (!status || unanswered.has("status")) return ["critical", "The daemon does not answer"];
  const [troubles, open] = [status.troubles, view?.open];
  const words = [open && counted(open, "open incident"), troubles.length && counted(troubles.length, "daemon trouble")];
  if (open || troubles.length) {
    return [open || troubles[0].severity === "critical" ? "critical" : "warning", words.filter(Boolean).join(", ")];
  }
  if (unanswered.size) return ["warning", "Out of date"];
  if (status.standby) return ["quiet", "Standby"];
  return status.events && view ? ["good", "Watching"] : ["quiet", status.events ? "" : "Waiting for events"];
}

function unansweredCard({ view, unanswered, signedOut }) {
  const [heading, remedy] = signedOut
    ? ["Sign in again", "The daemon's token has changed. Reload this page, and give the new token as the password."]
    : [unanswered.has("status") ? "The daemon does not answer" : "The daemon does not give its figures",
      "Check that it is running, and read the end of its log. This page keeps trying."];
  return unanswered.size > 0 && html("section", { id: "unanswered", class: "card critical", role: "alert" },
    html("h3", {}, heading),
    html("p", {}, view && `What you see is from ${when(view.at)}. `, remedy));
}

function content(view, status) {
  const error = view.error ?? view.incidents?.error;
  if (error) {
    return !status.standby && html("p", { id: "notice", class: "card" },
      `${capitalised(error)}. `, html("a", { href: "#" }, "See what is wrong now"));
  }
  return (view.incident ? incidentView : view.experiment ? experimentView : overview)(view, status);
}

function draw() {
  const { status, view, unanswered } = known;
  if (!status && !unanswered.size) return;
  const [kind, words] = health(known);
  part("health").className = kind;
  patch(part("health"), words);
  document.body.classList.toggle("stale", unanswered.size > 0);
  patch(part("daemon"), unansweredCard(known), status && [status.troubles.map(troubleCard), ownersCard(status)]);
  if (!view) return;
  const name = view.incident?.experiment ?? view.experiment?.name;
  document.title = [view.open && `(${view.open})`, view.incident && "Incident in", name && `${name} ·`, "rearm"].filter(Boolean).join(" ");
  part("home").setAttribute("aria-current", view.address.name || view.address.incident ? "false" : "page");
  if (!view.listing.error) patch(part("listing"), experimentList(view.listing, name, seconds(status.now)));
  patch(part("view"), content(view, status));
}

// Returns a function that asks now, or after a delay, and from then on at intervals.
function poller(name, load) {
  let [round, timer] = [0, null];
  async function poll() {
    const [mine, started] = [round, performance.now()];
    if (document.hidden) return;
    const answer = await load().catch(() => null);
    if (mine !== round) return;
    known[name] = answer ?? known[name];
    known.unanswered[answer ? "delete" : "add"](name);
    // A daemon that is slow to answer is asked less often.
    timer = setTimeout(poll, Math.min(Math.max(PAUSE_MS, 10 * (performance.now() - started)), 2 * PATIENCE_MS[name]));
    draw();
  }
  return (delay = 0) => {
    clearTimeout(timer);
    round++;
    timer = setTimeout(poll, delay);
  };
}

// The status is asked for on its own, since it is answered even while ingest is stuck.
const refreshStatus = poller("status", askStatus);

const refreshView = poller("view", async () => {
  known.status ??= await askStatus();
  const address = readAddress();
  const view = await loadView(address);
  const listing = await ask("v1/experiments", pageOf("experiment"));
  const { open } = await ask("v1/incidents", { state: "open", limit: 1 });
  return { ...view, address, listing, open, at: seconds(known.status.now) };
});

function refresh() {
  refreshStatus();
  refreshView();
}

function search(noun, text) {
  [searches[noun], limits[noun]] = [text, FIRST_LIMITS[noun]];
  refreshView(150);
}

addEventListener("hashchange", () => {
  const [before, after] = [known.view?.address, readAddress()];
  if (before?.name !== after.name || before?.incident !== after.incident) {
    Object.assign(limits, { arm: FIRST_LIMITS.arm, incident: FIRST_LIMITS.incident });
    [searches.arm, pointer.at] = ["", null];
    part("main").focus({ preventScroll: true });
    scrollTo(0, 0);
  } else if (before.arm !== after.arm) {
    part("chart")?.scrollIntoView({ block: "nearest" });
  }
  refreshView();
});
addEventListener("resize", draw);
document.addEventListener("visibilitychange", refresh);
part("experiment-search").addEventListener("input", (event) => search("experiment", event.target.value));
refresh();
