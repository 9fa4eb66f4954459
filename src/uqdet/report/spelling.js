// Where this browser has no font for a character, show its spelling in Latin letters. Commands stay as they are.
const pen = document.createElement("canvas").getContext("2d");
pen.canvas.width = pen.canvas.height = 32;
pen.font = "24px sans-serif";
const look = (character) => {
  pen.clearRect(0, 0, 32, 32);
  pen.fillText(character, 0, 26);
  return pen.canvas.toDataURL();
};
const emptyBox = look("\u{10FFFD}");
const lacking = new Map(Object.entries(spellings).filter(([character]) => look(character) === emptyBox));
const spell = (root) => {
  const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode;
    if (!node.parentElement.closest("code, script")) {
      node.data = Array.from(node.data, (character) => lacking.get(character) ?? character).join("");
    }
  }
};
if (lacking.size) {
  spell(document.body);
  document.addEventListener("rendered", (event) => spell(event.target));
  for (const plot of document.querySelectorAll('img[src^="data:image/svg"], source[srcset^="data:image/svg"]')) {
    const address = plot.matches("img") ? "src" : "srcset";
    const svg = new DOMParser().parseFromString(await (await fetch(plot[address])).text(), "image/svg+xml");
    spell(svg.documentElement);
    plot[address] = `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(svg))}`;
  }
}
