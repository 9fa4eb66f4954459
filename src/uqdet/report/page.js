// Sorting, the meanings of terms, and links to what is folded. The page reads the same without this script.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

const valueOf = (cell) =>
  cell.matches(".n") ? parseFloat(cell.firstChild.textContent.replaceAll(",", "")) : cell.textContent;

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const order = heading.getAttribute("aria-sort");
  const falling = order ? order === "ascending" : heading.matches(".n");
  const compare = (first, second) => {
    const [a, b] = [first, second].map((row) => valueOf(row.cells[heading.cellIndex]));
    if (Number.isNaN(a) || Number.isNaN(b)) return Number.isNaN(a) - Number.isNaN(b);
    const order = heading.matches(".n") && !isNaN(a - b) ? a - b : `${a}`.localeCompare(`${b}`, "en", { numeric: true });
    return falling ? -order : order;
  };
  body.append(...all("tr:not(.pinned)", body).sort(compare));
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", falling ? "descending" : "ascending");
}

for (const heading of all(".scroll table:has(tbody tr:nth-child(3)) th:not(:empty)")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  heading.onclick = () => sortBy(heading);
}

// Tab stops at each term once in a block. A heading or a title that has the focus explains the terms within it.
const reached = new Map();
for (const term of all("abbr:not(button abbr, summary abbr)")) {
  const block = term.closest("details, section, main");
  const titles = reached.get(block) ?? reached.set(block, new Set()).get(block);
  term.tabIndex = titles.has(term.title) ? -1 : 0;
  term.setAttribute("role", "button");
  term.setAttribute("aria-expanded", false);
  titles.add(term.title);
}

const meaning = document.getElementById("meaning");
function explain(element) {
  const terms = element?.matches("abbr") ? [element] : element?.matches("button, summary") ? all("abbr", element) : [];
  document.querySelector("abbr[aria-expanded=true]")?.setAttribute("aria-expanded", false);
  if (element?.matches("abbr[role]")) element.setAttribute("aria-expanded", true);
  meaning.textContent = [...new Set(terms.map((term) => term.title))].join("\n");
  meaning.dispatchEvent(new Event("rendered", { bubbles: true }));
}
addEventListener("focusin", (event) => explain(event.target));
addEventListener("focusout", () => explain(null));
addEventListener("mouseover", (event) => event.target.matches("abbr") && explain(event.target));
addEventListener("mouseout", (event) => event.target.matches("abbr") && explain(null));
addEventListener("click", (event) => event.target.matches("abbr") && explain(event.target));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") explain(null);
  if (["Enter", " "].includes(event.key) && event.target.matches("abbr")) {
    event.preventDefault();
    explain(event.target.matches("[aria-expanded=true]") ? null : event.target);
  }
});

// The columns that name the rows stay in view, side by side, and the arrow keys scroll the rest.
function measure(scroller) {
  const widths = all("th.name", scroller).map((heading) => heading.getBoundingClientRect().width);
  const scrolls = scroller.scrollWidth > scroller.clientWidth || scroller.scrollHeight > scroller.clientHeight;
  return { scroller, widths, scrolls, top: scroller.querySelector("thead").offsetHeight };
}
function pinNames({ scroller, widths, scrolls, top }) {
  const leftOf = (column) => `${widths.slice(0, column).reduce((sum, width) => sum + width, 0)}px`;
  for (const cell of all(".name, [role=rowheader]", scroller)) cell.style.left = leftOf(cell.cellIndex);
  scroller.style.scrollPadding = `${top}px 0 0 ${leftOf(widths.length)}`;
  scroller.tabIndex = scrolls ? 0 : -1;
}
// By itself, a browser leaves the focus half hidden behind those columns.
addEventListener("focusin", ({ target }) => {
  if (target.matches(".scroll :focus-visible")) target.scrollIntoView({ block: "nearest", inline: "nearest" });
});
const resized = new ResizeObserver((entries) => entries.map((entry) => measure(entry.target)).forEach(pinNames));
for (const scroller of all(".scroll")) resized.observe(scroller);

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  const own = target.querySelector(":scope:is(section) > details");
  for (const fold of all("details")) fold.open ||= fold === own || fold.contains(target);
  (own ?? target).querySelector(":scope > summary")?.focus({ preventScroll: true });
  target.scrollIntoView();
}
addEventListener("hashchange", () => reveal(location.hash));
// A link to the present address changes no hash.
for (const link of all('a[href^="#"]')) link.onclick = () => void (link.hash === location.hash && reveal(link.hash));
reveal(location.hash);

// The contents mark the section that is being read. On a phone they are one line, which follows it.
const [contents, links] = [document.querySelector("nav"), all("nav a")];
function markSection() {
  const current = links.findLast((link) => document.querySelector(link.hash).getBoundingClientRect().top < 120);
  if (!current || current.matches("[aria-current]")) return;
  for (const link of links) link.removeAttribute("aria-current");
  current.setAttribute("aria-current", "location");
  if (!contents.querySelector(":focus-visible")) contents.scrollLeft = current.offsetLeft - 40;
}
addEventListener("scroll", markSection, { passive: true });
markSection();
