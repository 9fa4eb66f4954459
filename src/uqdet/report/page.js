// A click on a heading sorts its table. The page reads the same without this script.
const valueOf = (cell) =>
  cell.matches(".n") ? parseFloat(cell.firstChild.textContent.replaceAll(",", "")) : cell.textContent;

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const falling = heading.ariaSort ? heading.ariaSort === "ascending" : heading.matches(".n");
  const compare = (first, second) => {
    const [a, b] = [first, second].map((row) => valueOf(row.cells[heading.cellIndex]));
    if (Number.isNaN(a) || Number.isNaN(b)) return Number.isNaN(a) - Number.isNaN(b);
    const order = heading.matches(".n") && !isNaN(a - b) ? a - b : `${a}`.localeCompare(`${b}`, "en", { numeric: true });
    return falling ? -order : order;
  };
  body.append(...[...body.querySelectorAll("tr:not(.pinned)")].sort(compare));
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = falling ? "descending" : "ascending";
}

for (const heading of document.querySelectorAll(".scroll table:has(tbody tr:nth-child(3)) th")) {
  heading.tabIndex = 0;
  heading.onclick = () => sortBy(heading);
  heading.onkeydown = (event) => event.key === "Enter" && sortBy(heading);
}

// The contents mark the section that is being read.
const links = [...document.querySelectorAll("nav a")];
function markSection() {
  const current = links.findLast((link) => document.querySelector(link.hash).getBoundingClientRect().top < 120);
  for (const link of links) link.ariaCurrent = link === current ? "location" : null;
}
addEventListener("scroll", markSection, { passive: true });
markSection();
