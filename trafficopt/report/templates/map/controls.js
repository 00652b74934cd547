// The map's controls: layers, search, tooltips, the basemap, and the static and printed maps.

const tooltip = figure.querySelector(".tip"), notice = figure.querySelector(".frame .warning");
const hoverLine = addLineOverlay({ color: "#1b1f24", opacity: 0.3, weight: 12 });
map.createPane("selection").style.zIndex = 300; // below the streets, whose colours it would otherwise change
const selectionLine = addLineOverlay({ color: "#0a7cff", opacity: 0.35, weight: 24, className: "selection", pane: "selection" });
const PRINT_SIZE = [700, 560];

function showMarker(marker) {
  requestedMarker = marker;
  fitView([computeBounds(marker.lines), 60, 450]);
}

const findLayer = (...choices) => data.layers.find((candidate) => choices.every((choice) => candidate.choices.includes(choice)));
const choiceHistory = []; // the latest first

/** Select the layer with `choice`. If it has two buttons, the most recent other choice is retained. */
function selectLayer(choice) {
  activeLayer = choiceHistory.map((previousChoice) => previousChoice !== choice && findLayer(choice, previousChoice)).find(Boolean) ?? findLayer(choice);
  choiceHistory.unshift(choice);
  figure.querySelectorAll("[data-choice]").forEach((button) => button.setAttribute("aria-pressed", activeLayer.choices.includes(button.dataset.choice)));
  figure.querySelectorAll("[data-legend]").forEach((legend, k) => (legend.hidden = data.layers[k] !== activeLayer));
}

/** Names come from users' files, so they enter the page only as text. */
function createNode(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

/** Return a label such as "To the east", for the direction from the start of `line` to its end. */
function formatDirection(edge, line = streets[edge >> 1]) {
  const turns = Math.atan2(line.at(-1) - line[1], line.at(-2) - line[0]) / (2 * Math.PI);
  return data.directions[Math.round(8 * (turns + 1) + 4 * (edge & 1)) % 8];
}

function buildTooltip(segment) {
  const edges = [2 * segment, 2 * segment + 1].filter((edge) => data.layers.some((layer) => getClass(layer.open, edge)));
  const createRow = (tag, label, cell) => createNode("tr", createNode("th", label), ...edges.map((edge) => createNode(tag, cell(edge))));
  const attributes = data.facts.map(([label, column]) => [label, getIndexedString(column, segment)]).filter(([, value]) => value);
  const hasBeforeAndAfter = data.figures[0][1].length > 1;
  return [
    createNode("b", getIndexedString(data.names, segment)),
    createNode("p", [`${Math.round(streetLengths[segment])} m`, ...attributes.map((pair) => pair.join(": "))].join(" · ")),
    createNode(
      "table",
      createRow("th", hasBeforeAndAfter ? data.labels.beforeAndAfter : "", (edge) => formatDirection(edge)),
      ...data.figures.map(([label, series]) => createRow("td", label, (edge) => series.map((values) => values[edge].toLocaleString(document.documentElement.lang)).join(" → "))),
    ),
  ];
}

function clearHover() {
  hoverLine.setLatLngs([]);
  tooltip.hidden = true;
}

/** Show the tooltip of `target`, which is a result of `findTarget`, beside the pixel `x`, `y`. */
function showHover({ badge, dot, junction, segment }, { x, y }) {
  const isStreet = segment !== undefined, size = map.getSize();
  viewport.style.cursor = badge || junction ? "pointer" : "";
  hoverLine.setLatLngs(toLatLngs(isStreet ? [streets[segment]] : junction ? [buildPointLine(junction)] : []));
  tooltip.hidden = !dot?.name && !isStreet;
  if (tooltip.hidden) return;
  tooltip.replaceChildren(...(dot ? [createNode("b", dot.name), createNode("p", dot.text)] : buildTooltip(segment)));
  tooltip.style.left = `${Math.max(4, Math.min(x + 14, size.x - tooltip.offsetWidth - 4))}px`;
  tooltip.style.top = `${y + 18 + tooltip.offsetHeight < size.y ? y + 18 : Math.max(4, y - 18 - tooltip.offsetHeight)}px`;
}

/** Dispatch a "pick" event. Returns false if a listener has handled it. */
const dispatchPick = (detail) => figure.dispatchEvent(new CustomEvent("pick", { detail, cancelable: true }));

function pickTarget(latLng, radiusPx, withFocus) {
  const target = findTarget(latLng, radiusPx);
  if (!dispatchPick({ ...target, latLng, withFocus })) clearHover();
  else if (target.badge) showMarker(target.badge[3]);
  else showHover(target, map.latLngToContainerPoint(latLng));
}

const normalizeName = (name) => name.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().trim();
const findStreetSegments = (name) => [...streets.keys()].filter((segment) => getIndexedString(data.names, segment) === name);

function listenToSearch() {
  const form = figure.querySelector("[role=search]"), input = form.elements.street, names = data.names.words;
  const listNames = () => input.list.replaceChildren(...names.filter((name) => !isUnnamed(name)).sort().map((name) => new Option("", name)));
  input.addEventListener("focus", listNames, { once: true });
  input.addEventListener("input", () => input.setCustomValidity(""));
  // Not the submit event, which a sandboxed report does not get. Enter in the input also clicks this button.
  form.querySelector("button").addEventListener("click", (event) => {
    event.preventDefault();
    const query = normalizeName(input.value);
    const name = names.find((candidate) => normalizeName(candidate) === query) ?? names.find((candidate) => normalizeName(candidate).includes(query));
    input.setCustomValidity(name === undefined ? data.labels.streetNotFound : "");
    if (!input.reportValidity() || !dispatchPick({ name, withFocus: true })) return;
    const lines = findStreetSegments(name).map((segment) => streets[segment]);
    selectionLine.setLatLngs(toLatLngs(lines));
    fitView([computeBounds(lines), 60, 450]);
  });
  for (const control of form.elements) control.disabled = false;
}

/** Return the bounds of a tile in Web Mercator, as the BBOX of a WMS request. */
function formatTileBounds({ x, y, z }) {
  const halfWorld = Math.PI * SphericalMercator.R, size = (2 * halfWorld) / 2 ** z;
  return [x * size - halfWorld, halfWorld - (y + 1) * size, (x + 1) * size - halfWorld, halfWorld - y * size].join();
}

/** No tile is requested from `url` until the reader ticks `checkbox`, which also shows `creditElement`. */
function addTileLayer(url, checkbox, creditElement, failureText) {
  const tiles = L.tileLayer(url, { maxNativeZoom: 19, maxZoom: 30, referrerPolicy: "origin", "bbox-epsg-3857": formatTileBounds });
  tiles.on("tileerror", () => Object.assign(notice, { textContent: failureText, hidden: false }));
  tiles.on("tileload remove", () => (notice.hidden = true));
  checkbox.addEventListener("change", () => {
    creditElement.hidden = !checkbox.checked;
    if (checkbox.checked) tiles.addTo(map);
    else tiles.remove();
  });
}

function listenToControls() {
  const onClick = (selector, handler) => document.querySelectorAll(selector).forEach((button) => button.addEventListener("click", () => handler(button.dataset)));
  onClick("[data-choice]", ({ choice }) => {
    selectLayer(choice);
    repaintMap();
  });
  onClick("[data-view]", ({ view }) => {
    selectLayer(view);
    fitView([computeLayerBounds(activeLayer), 40, 450]);
    figure.scrollIntoView();
  });
  onClick("[data-whole]", () => fitView(networkView));
  onClick("[data-plan]", () => fitView(getPlanView()));
  onClick("[data-show]", ({ show }) => {
    showMarker(editMarkers.find((marker) => marker.label === show));
    figure.scrollIntoView();
  });
  map.on("mousemove", ({ latlng, containerPoint, originalEvent }) => originalEvent.buttons || showHover(findTarget(latlng, 8), containerPoint));
  map.on("mouseout movestart", clearHover);
  map.on("click", ({ latlng }) => pickTarget(latlng, 18, false));
  viewport.addEventListener("keydown", (event) => event.key === "Enter" && event.target === viewport && pickTarget(map.getCenter(), 80, true));
}

/** An edit's own streets, in grey so that they need no legend, with the directions after the plan. */
function drawInset(inset) {
  const marker = editMarkers.find((marker) => marker.label === inset.dataset.inset), after = findLayer("After") ?? data.layers[0];
  const size = [inset.matches(".wide") ? 600 : 300, 210];
  drawStaticMap(inset, size, [computeBounds(marker.lines), 42, 220], { ...after, colours: after.colours.map(() => "#a9b6c4") }, [marker]);
}

/** Return the bounds of a layer's circles, or else of the streets that it highlights. */
function computeLayerBounds(layer) {
  return computeBounds(layer.dots.length ? layer.dots.map((dot) => dot.xy) : streets.filter((_, segment) => getClass(layer.colour, 2 * segment) > 0));
}

function drawStill(still) {
  const width = Math.max(still.clientWidth, 420), layer = findLayer(still.dataset.still);
  const view = [computeLayerBounds(layer), 40, (networkBounds[2] - networkBounds[0]) / 4];
  drawStaticMap(still, [width, Math.round(0.85 * width)], view, layer, planMarks, false);
}

/** The printed map is one bitmap, which scales to the sheet and cannot be split. */
const drawPrintedMap = () => drawStaticMap(figure.querySelector("[data-print]"), PRINT_SIZE, getCurrentView(), activeLayer, listVisibleMarkers());

data.first.forEach(selectLayer);
startMap();
listenToControls();
listenToSearch();
if (data.basemap) addTileLayer(data.basemap.url, figure.querySelector("[data-basemap]"), figure.querySelector("[data-basemap-credit]"), data.labels.basemapFailed);
addEventListener("beforeprint", drawPrintedMap);
matchMedia("print").addEventListener("change", ({ matches }) => matches && drawPrintedMap());
// Deferred, so that the first screen and the main map need not wait for them.
setTimeout(() => {
  document.querySelectorAll("[data-inset]").forEach(drawInset);
  document.querySelectorAll("[data-still]").forEach(drawStill);
});
