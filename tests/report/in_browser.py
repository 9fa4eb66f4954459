"""What every page must do in a browser."""

_ALL = "const all = (selector, root = document) => [...root.querySelectorAll(selector)];"
_WATCH_FOCUS = """
window.stops = all("a, button:enabled, select, summary, [tabindex='0']").filter((each) => each.checkVisibility());
window.visits = [];
addEventListener("keyup", () => {
  const element = document.activeElement;
  const box = element.getClientRects()[0];
  const point = [(Math.max(box.left, 0) + Math.min(box.right, innerWidth)) / 2, box.top + box.height / 2];
  const isSeen = element.contains(document.elementFromPoint(...point)) || box.height > innerHeight / 4;
  const { outlineStyle, outlineWidth } = getComputedStyle(element);
  const isMarked = outlineStyle !== "none" && parseFloat(outlineWidth) >= 2;
  visits.push([stops.indexOf(element), isSeen && isMarked ? "" : element.outerHTML.slice(0, 150)]);
});
stops[0].focus();
return stops.length;
"""
_FAULTS = """
const faults = [];
const fault = (what, element) => faults.push(`${what}: ${element.closest("[id]")?.id}`);
if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
for (const image of all("img")) {
  const { width, right } = image.getBoundingClientRect();
  if (right > innerWidth) fault("a picture is cut off", image);
  if (!image.closest("figure") && width < 0.5 * image.naturalWidth) fault("a picture is too small", image);
  if (!image.currentSrc.startsWith("data:image/svg")) continue;
  const holder = document.body.appendChild(document.createElement("div"));
  holder.style = "position: fixed; contain: strict";
  // In the page itself, a chart's own style sheet would restyle every cell.
  const chart = holder.attachShadow({ mode: "open" });
  const bytes = Uint8Array.from(atob(image.currentSrc.split(",")[1]), (letter) => letter.charCodeAt(0));
  chart.innerHTML = new TextDecoder().decode(bytes);
  const frame = chart.querySelector("svg").getBoundingClientRect();
  if (width < 0.75 * frame.width) fault("a chart's text is under 9 pixels", image);
  for (const text of all("text", chart)) {
    const box = text.getBoundingClientRect();
    const beyond = [frame.left - box.left, box.right - frame.right, frame.top - box.top, box.bottom - frame.bottom];
    if (Math.max(...beyond) > 2) fault(`"${text.textContent}" is cut off`, image);
  }
  holder.remove();
}
for (const scroller of all(".scroll").filter((each) => each.scrollWidth > each.clientWidth)) {
  scroller.scrollLeft = scroller.scrollWidth;
  const frame = scroller.getBoundingClientRect();
  const cells = [...scroller.querySelector("tbody tr").cells].filter((cell) => cell.checkVisibility());
  const [first, last] = [cells[0], cells.at(-1)].map((cell) => cell.getBoundingClientRect());
  const names = cells.findLast((cell) => cell.matches("[role=rowheader]")).getBoundingClientRect();
  if (first.left < frame.left - 1) fault("a table loses its row names", scroller);
  if (names.right > last.left + 1) fault("the row names hide the last column", scroller);
  if (scroller.tabIndex) fault("no key scrolls a table", scroller);
}
return faults;
"""


def run(tab, script):
    """With `all(selector)` for a list of elements. Gives what the script returns."""
    return tab.value(f"(async () => {{ {_ALL} {script} }})()")


def unfold(tab, selector="*"):
    run(tab, f"all('details').forEach((each) => (each.open = each.matches({selector!r})))")
    tab.settle()


def check_tabbing(tab, page, width, unfolded="*"):
    """Tab reaches each control in turn, in view and outlined, and Shift+Tab leads back."""
    tab.open(page, width)
    unfold(tab, unfolded)
    count = run(tab, _WATCH_FOCUS)
    tab.press(["Tab"] * (count - 1))
    tab.press(["Tab"] * 3, shift=True)
    places, unseen = zip(*tab.value("visits"), strict=True)
    assert list(places) == [*range(1, count), count - 2, count - 3, count - 4]
    assert not any(unseen), list(filter(None, unseen))


def check_width(tab, page, width):
    """With everything unfolded, nothing is cut off or too small to read, and tables keep their row names."""
    tab.open(page, width)
    unfold(tab)
    assert (faults := run(tab, _FAULTS)) == [], faults
