// Elements. Strings only ever become text nodes, never markup.

const HANDLERS = [
  "onclick", "oninput", "onsubmit", "onkeydown", "onblur",
  "onpointerdown", "onpointermove", "onpointerup", "onpointerleave", "onpointercancel",
];

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (HANDLERS.includes(name)) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const part = (id) => document.getElementById(id);

// Changes only what differs, so that focus, selected text and half-typed input survive a refresh.
function patch(parent, ...children) {
  const wanted = children.flat(Infinity).filter(Boolean).map((each) =>
    typeof each === "string" ? document.createTextNode(each) : each);
  const ids = new Set(wanted.map((node) => node.id));
  [...parent.children].filter((old) => old.id && !ids.has(old.id)).forEach((old) => old.remove());
  wanted.forEach((fresh, i) => {
    let old = parent.childNodes[i];
    const same = fresh.id && [...parent.children].find((each) => each.id === fresh.id);
    for (; same && old !== same; old = parent.childNodes[i]) old.remove();
    if (!old || (old.id && old.id !== fresh.id)) parent.insertBefore(fresh, old ?? null);
    else if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) old.replaceWith(fresh);
    else if (old.nodeType !== Node.TEXT_NODE) patchElement(old, fresh);
    else if (old.data !== fresh.data) old.data = fresh.data;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patchElement(old, fresh) {
  if (old.nodeName === "INPUT") {
    if ((old.form ?? old).matches(":focus-within")) return;
    old.value = fresh.value;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The page's policy allows styles only through the object model.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  patch(old, [...fresh.childNodes]);
}

const card = (id, title, ...children) =>
  html("section", { id, class: "card" }, html("h3", {}, title), children);
const aside = (...children) => html("p", { class: "aside" }, children);
const userText = (text) => html("bdi", {}, text);
const badge = (kind, text) => html("span", { class: `badge ${kind}` }, text);

const facts = (pairs) =>
  html("dl", { class: "facts" }, pairs
    .filter(([, value]) => value !== null && value !== undefined && value !== false)
    .map(([term, value]) => html("div", {}, html("dt", {}, term), html("dd", {}, String(value)))));

// A column is its heading, a function that gives a row's cell, and perhaps its classes and a hint.
const table = (id, rows, columns) =>
  html("table", {},
    html("thead", {}, html("tr", {}, columns.map(([heading, , kind, hint]) =>
      html("th", { class: kind, title: hint, scope: "col" }, heading)))),
    html("tbody", { id }, rows.map((row) =>
      html("tr", {}, columns.map(([, cell, kind]) => html("td", { class: kind }, cell(row)))))));

// The daemon's advice has commands between backticks.
const withCode = (text) => text.split("`").map((piece, i) => (i % 2 ? html("code", {}, piece) : piece));
