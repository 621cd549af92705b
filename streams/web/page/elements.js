// Elements and the wording of numbers. Strings only ever become text nodes, never markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) node.style.setProperty(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const part = (id) => document.getElementById(id);

const WHOLE = new Intl.NumberFormat("en");
const BRIEF = new Intl.NumberFormat("en", { notation: "compact" });
const FIGURE = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const SHARE = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

const counted = (count, noun, format = WHOLE) =>
  `${format.format(count)} ${noun}${count === 1 ? "" : "s"}`;
const when = (time) => MOMENT.format(new Date(time));

// Rewards in [0, 1] read as percentages, with more digits where they are close to either end.
function rewardFormat({ range: [low, high] }) {
  return (value) => {
    if (value === null) return "–";
    if (low !== 0 || high !== 1) return FIGURE.format(value);
    const margin = Math.max(Math.min(value, 1 - value), 1e-6);
    const digits = Math.max(Math.ceil(-Math.log10(margin)) - 1, 1);
    return `${Number((100 * value).toFixed(digits))}%`;
  };
}
