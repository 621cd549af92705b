// The address holds the whole view:
//   #                  what is wrong now
//   #NAME              an experiment
//   #?incident=ID      an incident
// The last two take `arm`, and either `from` and `to` or `last`, which is in seconds or "all".

function readAddress() {
  const [, name, rest] = location.hash.match(/^#?([^?]*)\??(.*)/s);
  const query = new URLSearchParams(rest);
  const [from, to] = ["from", "to"].map((key) => seconds(query.get(key)));
  const last = query.get("last") === "all" ? "all" : Math.max(Number(query.get("last")), 0);
  return {
    name: new URLSearchParams(`name=${name}`).get("name") || null,
    incident: query.get("incident"),
    arm: query.get("arm"),
    span: from < to ? { from, to } : last ? { last } : null,
  };
}

function link({ name, incident, arm, span }) {
  const { from, to, last } = span ?? {};
  const times = from === undefined ? {} : { from: iso(Math.floor(from)), to: iso(Math.ceil(to)) };
  const pairs = Object.entries({ incident, arm, last, ...times }).filter(([, value]) => value);
  const query = String(new URLSearchParams(pairs)).replaceAll("%3A", ":");
  return `#${encodeURIComponent(name ?? "")}${query && "?"}${query}`;
}

const linkWith = (changes) => link({ ...readAddress(), ...changes });

function go(changes) {
  location.hash = linkWith(changes);
}
