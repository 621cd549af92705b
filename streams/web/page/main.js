// Asks the API again and again, and redraws what has changed.

const PAUSE_MS = 2000;
const FIRST_PAGE = 50;

const limits = { experiment: FIRST_PAGE, arm: FIRST_PAGE };
const drawn = new Map();
let firstListed; // shown while the address names no experiment
let round = 0;
let timer;

async function ask(path, query = {}) {
  // Not relative to the whole address, since `fetch` refuses one that carries a password.
  const url = new URL(`${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(30_000) });
  return response.json();
}

const pageOf = (noun) => ({ search: part(`${noun}-search`).value, limit: limits[noun] });

function chosenName() {
  return new URLSearchParams(`name=${location.hash.slice(1)}`).get("name") || firstListed;
}

// Drawing the same again would only take away the reader's selection and tooltips.
function redraw(show, ...inputs) {
  const key = JSON.stringify([innerWidth, inputs]);
  if (drawn.get(show) !== key) show(...inputs);
  drawn.set(show, key);
}

function showHealth(problem) {
  part("health").textContent = problem ?? "Ready";
  part("health").classList.toggle("bad", Boolean(problem));
}

async function update(isCurrent) {
  const [ready, listing] = await Promise.all([ask("readyz"), ask("v1/experiments", pageOf("experiment"))]);
  if (!listing.error) firstListed ??= experimentsInOrder(listing)[0]?.[0];
  const name = chosenName();
  // The name goes in the query, because a browser would resolve "." and ".." in the path.
  const experiment = name
    ? await ask("v1/experiments/-", { experiment: name, ...pageOf("arm") })
    : { error: listing.error ?? "no experiments yet; each appears with its first reward" };
  if (!isCurrent()) return;
  showHealth(ready.error && `Not ready: ${ready.error}`);
  document.title = name ? `${name} · rearm` : "rearm";
  if (!listing.error) redraw(showExperiments, listing, name);
  part("notice").textContent = experiment.error?.replace(/./, (first) => first.toUpperCase());
  part("notice").hidden = !experiment.error;
  part("experiment").hidden = Boolean(experiment.error);
  if (!experiment.error) redraw(showExperiment, experiment, Number(part("span").value));
}

async function refresh() {
  clearTimeout(timer);
  const [mine, started] = [++round, performance.now()];
  if (document.hidden) return;
  try {
    await update(() => mine === round);
    document.body.classList.remove("stale");
  } catch (error) {
    showHealth("The daemon does not answer");
    document.body.classList.add("stale");
    console.warn(error);
  }
  // A daemon that is slow to answer is asked less often.
  const pause = Math.min(Math.max(PAUSE_MS, 10 * (performance.now() - started)), 30_000);
  if (mine === round) timer = setTimeout(refresh, pause);
}

function refreshSoon() {
  clearTimeout(timer);
  round++;
  timer = setTimeout(refresh, 150);
}

for (const noun of Object.keys(limits)) {
  part(`${noun}-search`).addEventListener("input", () => {
    limits[noun] = FIRST_PAGE;
    refreshSoon();
  });
  part(`more-${noun}s`).addEventListener("click", () => {
    limits[noun] *= 4;
    refresh();
  });
}
addEventListener("hashchange", () => {
  part("arm-search").value = "";
  limits.arm = FIRST_PAGE;
  refresh();
});
addEventListener("resize", refreshSoon);
part("span").addEventListener("change", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
