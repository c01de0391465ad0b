// The map of report.html. Text from documents and models only ever goes into textContent or onto the canvas.
const { names, colours, nodes } = JSON.parse(document.getElementById("map-data").textContent);
const [canvas, search, found, count, detail, onlyMoved] =
  ["map", "search", "found", "count", "detail", "moved"].map(id => document.getElementById(id));
const cards = [...document.querySelectorAll("article")];
const pen = canvas.getContext("2d");
const MOST_LISTED = 50;
let view = { x: 0.5, y: 0.5, zoom: 1 }, shown = nodes, chosenClass = null, chosenNode = null, drag = null;

const colour = place => colours[place] ?? "#999";
const nameOf = place => names[place] ?? "no label";
const across = () => 0.86 * view.zoom * canvas.clientWidth, down = () => 0.92 * view.zoom * canvas.clientHeight;
const onScreen = ({ x, y }) =>
  [canvas.clientWidth / 2 + (x - view.x) * across(), canvas.clientHeight / 2 + (y - view.y) * down()];
const median = values => values.sort((a, b) => a - b)[values.length >> 1];
const titles = names
  .map((name, place) => ({ name, place, members: nodes.filter(node => node.class === place) }))
  .filter(({ members }) => members.length)
  .sort((a, b) => b.members.length - a.members.length)
  .map(({ name, place, members }) => ({ name, place, x: median(members.map(n => n.x)), y: median(members.map(n => n.y)) }));

function draw() {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const radius = Math.min(6, (1.2 + 30 / Math.sqrt(nodes.length)) * view.zoom ** 0.3);
  const dot = (node, size) => {
    pen.fillStyle = colour(node.class);
    pen.beginPath();
    pen.arc(...onScreen(node), size, 0, 7);
    pen.fill();
  };
  const filtered = shown.length < nodes.length;
  pen.globalAlpha = filtered ? 0.08 : 0.75;
  nodes.forEach(node => dot(node, radius));
  pen.globalAlpha = 1;
  if (filtered) shown.forEach(node => dot(node, radius + 1));
  if (chosenNode) dot(chosenNode, radius + 5);
  drawTitles();
}

function drawTitles() {
  const page = getComputedStyle(document.body), taken = [];
  Object.assign(pen, { font: "600 13px system-ui, sans-serif", textAlign: "center", lineWidth: 4, lineJoin: "round" });
  Object.assign(pen, { fillStyle: page.color, strokeStyle: page.backgroundColor });
  for (const title of titles) {
    const text = title.name.length > 36 ? `${title.name.slice(0, 35)}…` : title.name;
    const [middle, level] = onScreen(title), width = pen.measureText(text).width;
    if (middle < 0 || middle > canvas.clientWidth) continue;
    const x = Math.min(Math.max(middle, width / 2 + 4), canvas.clientWidth - width / 2 - 4);
    const isFree = y => !taken.some(other => Math.abs(other.y - y) < 16 && 2 * Math.abs(other.x - x) < other.width + width + 8);
    const y = [level, level + 18, level - 18].find(isFree);
    if (y === undefined) continue;
    taken.push({ x, y, width });
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
  }
}

function choose(node) {
  chosenNode = node;
  const moved = node && node.earlier !== node.class ? `; before: ${nameOf(node.earlier)}` : "";
  detail.textContent = node ? `${node.id} · ${nameOf(node.class)} (${Math.round(100 * node.confidence)}%${moved})\n${node.text}` : "";
  draw();
}

function listed(text, place, onclick) {
  const button = Object.assign(document.createElement("button"), { textContent: text, onclick });
  button.style.borderColor = colour(place);
  return button;
}

function toggleClass(place) {
  chosenClass = chosenClass === place ? null : place;
  filter();
  canvas.scrollIntoView({ block: "nearest" });
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const has = text => words.every(word => text.toLowerCase().includes(word));
  shown = nodes.filter(node => has(`${node.id} ${node.text} ${nameOf(node.class)}`)
    && (chosenClass === null || node.class === chosenClass) && (!onlyMoved?.checked || node.earlier !== node.class));
  const filtered = shown.length < nodes.length || words.length;
  count.textContent = filtered ? `${shown.length.toLocaleString("en")} of ${nodes.length.toLocaleString("en")} documents` : "";
  const goTo = node => { view = { x: node.x, y: node.y, zoom: Math.max(view.zoom, 3) }; choose(node); };
  found.replaceChildren(...filtered
    ? shown.slice(0, MOST_LISTED).map(node => listed(`${node.id}  ${node.text}`, node.class, () => goTo(node)))
    : titles.map(({ name, place }) => listed(name, place, () => toggleClass(place))));
  cards.forEach(card => card.classList.toggle("chosen", Number(card.dataset.place) === chosenClass));
  draw();
}

function zoom(factor, left = canvas.clientWidth / 2, top = canvas.clientHeight / 2) {
  const [wide, high] = [across(), down()];
  view.zoom = Math.min(200, Math.max(0.5, view.zoom * factor));
  view.x += (left - canvas.clientWidth / 2) * (1 / wide - 1 / across());
  view.y += (top - canvas.clientHeight / 2) * (1 / high - 1 / down());
  draw();
}

canvas.addEventListener("wheel", event => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 400), event.offsetX, event.offsetY);
}, { passive: false });
canvas.onpointerdown = event => { drag = event; canvas.setPointerCapture(event.pointerId); };
canvas.onpointerup = event => { drag = null; canvas.onpointermove(event); };
canvas.onpointermove = event => {
  if (drag) {
    view.x -= (event.clientX - drag.clientX) / across();
    view.y -= (event.clientY - drag.clientY) / down();
    drag = event;
    return draw();
  }
  let nearest = chosenNode, least = 12;
  for (const node of shown) {
    const [x, y] = onScreen(node), gap = Math.hypot(x - event.offsetX, y - event.offsetY);
    if (gap < least) [nearest, least] = [node, gap];
  }
  if (nearest !== chosenNode) choose(nearest);
};
document.getElementById("closer").onclick = () => zoom(1.5);
document.getElementById("further").onclick = () => zoom(1 / 1.5);
document.getElementById("reset").onclick = () => {
  [view, chosenClass, search.value] = [{ x: 0.5, y: 0.5, zoom: 1 }, null, ""];
  if (onlyMoved) onlyMoved.checked = false;
  choose(null);
  filter();
};
for (const card of cards) {
  const place = Number(card.dataset.place);
  card.querySelector("button").onclick = () => toggleClass(place);
}
search.oninput = filter;
if (onlyMoved) onlyMoved.onchange = filter;
window.onresize = draw;
filter();
