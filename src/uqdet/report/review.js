// Shows the queue a page at a time, and keeps the decisions. Names are the user's, and are only ever set as text.
const PER_PAGE = 24;
const CHOICES = { label: "Label wrong", detector: "Detector wrong", unsure: "Unsure" };
const byId = (id) => document.getElementById(id);
const { rows, frames: pictured, file } = JSON.parse(byId("data").content.textContent);
const frames = new Map(pictured);
rows.forEach((row, place) => Object.assign(row, { place, key: JSON.stringify(row.finding) }));

// Each decision is an item of its own, so that two tabs do not overwrite each other's.
const prefix = `uqdet review ${file?.labels} `;
const keeping = (work) => {
  try {
    work();
  } catch {
    byId("unkept").hidden = false;
  }
};
const restore = () => file && keeping(() => rows.forEach((row) => (row.wrong = localStorage.getItem(prefix + row.key))));

let shown = rows;
let current = 0;
const firstOfPage = () => current - (current % PER_PAGE);
const cardAt = (place) => byId("cards").children[place - firstOfPage()];

function element(tag, text, attributes = {}) {
  const isSvg = ["svg", "image", "rect"].includes(tag);
  const made = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  made.textContent = text;
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  return made;
}

function picture({ image, predicted, labelled }) {
  const frame = frames.get(image);
  const own = [predicted, labelled].filter(Boolean).map((box) => box.corners);
  const whole = frame?.size && [0, 0, ...frame.size].join(" ");
  let near = whole;
  if (own.length) {
    const [x1, y1, x2, y2] = [Math.min, Math.min, Math.max, Math.max].map((end, side) => end(...own.map((box) => box[side])));
    const width = Math.max(1.3 * (x2 - x1) + 24, ((1.3 * (y2 - y1) + 24) * 4) / 3, 60);
    near = [(x1 + x2 - width) / 2, (y1 + y2 - 0.75 * width) / 2, width, 0.75 * width].join(" ");
  }
  if (!near) return "";
  const svg = element("svg", "", { viewBox: near, role: "img", "aria-label": image });
  if (whole) {
    svg.append(element("image", "", { href: frame.url, width: frame.size[0], height: frame.size[1] }));
    svg.onclick = () => svg.setAttribute("viewBox", svg.getAttribute("viewBox") === near ? whole : near);
  }
  const draw = ([x, y, right, bottom], kind) =>
    svg.append(element("rect", "", { x, y, width: right - x, height: bottom - y, class: kind }));
  frame?.boxes.forEach((box) => draw(box, "thin"));
  if (labelled) draw(labelled.corners, "labelled");
  if (predicted) draw(predicted.corners, "predicted");
  return svg;
}

function card(row, place) {
  const { image, kind, predicted, labelled, fix } = row.finding;
  const fixes = {
    add: `the detection is added as ${predicted?.label}`,
    rename: `its class becomes ${predicted?.label}`,
    move: "it gets the detection's box",
    remove: "it is removed",
  };
  const lines = [
    [predicted && `detected: ${predicted.label}`, labelled && `labelled: ${labelled.label}`].filter(Boolean).join(", "),
    file && image,
    row.figures,
    file && `If the label is wrong, ${fixes[fix]}.`,
    frames.size && !frames.has(image) && "No picture this far down the queue. Raise --pictures.",
    frames.has(image) && !frames.get(image).url && "Its image is absent or unreadable.",
  ];
  const caption = element("figcaption", lines.filter(Boolean).join("\n"));
  caption.prepend(element("b", `${row.place + 1}. ${file ? kind.replace("_", " ") : image}`));
  const figure = element("figure", "", { tabindex: 0 });
  figure.append(picture(row.drawn ?? row.finding), caption);
  figure.addEventListener("focusin", () => (current = place));
  if (file) {
    const choices = figure.appendChild(element("div", "", { class: "choices" }));
    for (const [wrong, text] of Object.entries(CHOICES)) {
      const button = choices.appendChild(element("button", text, { value: wrong }));
      button.onclick = () => decide(row, row.wrong === wrong ? null : wrong);
    }
  }
  return figure;
}

function render() {
  const first = firstOfPage();
  byId("cards").replaceChildren(...shown.slice(first, first + PER_PAGE).map((row, place) => card(row, first + place)));
  byId("page").textContent = `Page ${first / PER_PAGE + 1} of ${Math.ceil(shown.length / PER_PAGE) || 1}`;
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PER_PAGE >= shown.length;
  byId("cards").dispatchEvent(new Event("rendered", { bubbles: true }));
  mark();
}

function mark() {
  [...byId("cards").children].forEach((figure, place) => {
    const { wrong } = shown[firstOfPage() + place];
    figure.querySelectorAll("button").forEach((button) => button.setAttribute("aria-pressed", button.value === wrong));
  });
  const decided = file ? `, ${rows.filter((row) => row.wrong).length.toLocaleString()} decided` : "";
  const part = shown.length < rows.length ? `${shown.length.toLocaleString()} of ` : "";
  byId("count").textContent = `${part}${rows.length.toLocaleString()} ${file ? "findings" : "frames"}${decided}`;
}

function decide(row, wrong) {
  row.wrong = wrong;
  keeping(() => (wrong ? localStorage.setItem(prefix + row.key, wrong) : localStorage.removeItem(prefix + row.key)));
  mark();
}

function go(place) {
  const first = firstOfPage();
  current = Math.max(0, Math.min(place, shown.length - 1));
  if (firstOfPage() !== first) render();
  cardAt(current)?.focus({ preventScroll: true });
  cardAt(current)?.scrollIntoView({ block: "nearest" });
}

function save() {
  const made = rows.filter((row) => row.wrong).map((row) => ({ ...row.finding, wrong: row.wrong }));
  const text = JSON.stringify({ ...file, decisions: [...file.decisions, ...made] }, null, 1);
  const href = URL.createObjectURL(new Blob([text, "\n"], { type: "application/json" }));
  element("a", "", { href, download: "decisions.json" }).click();
}

function filter() {
  const [kind, name, decision] = ["kind", "class", "decision"].map((id) => byId(id).value);
  shown = rows.filter(
    (row) =>
      (!kind || row.finding.kind === kind) &&
      (!name || row.classes.includes(name)) &&
      (!decision || (row.wrong ?? "open") === decision),
  );
  current = 0;
  render();
}

function offer(id, values, title) {
  const counts = new Map();
  values.forEach((value) => counts.set(value, (counts.get(value) ?? 0) + 1));
  const options = [...counts.keys()].sort().map((value) => new Option(`${title(value)} (${counts.get(value)})`, value));
  byId(id).replaceChildren(new Option("all", ""), ...options);
}

const choose = (wrong) => () => {
  decide(shown[current], wrong);
  go(wrong ? current + 1 : current);
};
const [next, previous] = [1, -1].map((by) => () => go(current + by));
const zoom = () => cardAt(current).querySelector("svg")?.onclick?.();
const keys = { j: next, arrowright: next, k: previous, arrowleft: previous };
if (file) {
  Object.assign(keys, { l: choose("label"), d: choose("detector"), u: choose("unsure"), x: choose(null), z: zoom, s: save });
}
document.addEventListener("keydown", (event) => {
  const action = keys[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target.matches?.("select")) return;
  event.preventDefault();
  // A key that is held down must not decide what nobody has seen.
  if ((shown.length || action === save) && (!event.repeat || action === next || action === previous)) action();
});
addEventListener("storage", () => (restore(), mark()));
document.querySelectorAll("select").forEach((select) => (select.onchange = filter));
byId("save").onclick = save;
byId("next").onclick = () => go(firstOfPage() + PER_PAGE);
byId("previous").onclick = () => go(firstOfPage() - PER_PAGE);

offer("kind", rows.map((row) => row.finding.kind), (kind) => kind.replaceAll("_", " "));
offer("class", rows.flatMap((row) => [...new Set(row.classes)]), (name) => name);
restore();
filter();
const firstOpen = shown.findIndex((row) => !row.wrong);
if (firstOpen > 0) go(firstOpen);
else cardAt(0)?.focus({ preventScroll: true });
