// The map's interface for the what-if page. The server prepends the report's geometry.js, draw.js, view.js and controls.js.

const protectionLine = addLineOverlay({ color: "#5b3a8e", weight: 11, dashArray: "1.5 4", lineCap: "butt" });
const [editableLayer, effectLayer] = data.layers.slice(-2);
const getMetricSeries = (label) => data.figures.find(([name]) => name.startsWith(label))[1][0];
const [flows, delays] = [getMetricSeries("Flow"), getMetricSeries("Delay")];
const computeDelayHours = (segment) =>
  (flows[2 * segment] * delays[2 * segment] + flows[2 * segment + 1] * delays[2 * segment + 1]) / 3600;
const getSegmentLines = (segments) => segments.map((segment) => streets[segment]);

function buildEdgeLine(edges) {
  const getPoints = (edge) =>
    Array.from({ length: streets[edge >> 1].length / 2 }, (_, i) => streets[edge >> 1].slice(2 * i, 2 * i + 2));
  return Float64Array.from(
    edges.flatMap((edge) => (edge & 1 ? getPoints(edge).reverse() : getPoints(edge))).flatMap((xy) => [...xy]),
  );
}

export const drivingSide = DRIVING_SIDE;
const getSegmentName = (segment) => getIndexedString(data.names, segment);
const findJunction = (index) => junctions.find((junction) => junction[2] === index);
export const isSelectableJunction = (index) => Boolean(findJunction(index));
export const getEdgeDirection = (edges) => formatDirection(0, buildEdgeLine(edges));

/** Return the unit vector in which `edge` leaves its junction. */
export function getArmVector(edge) {
  const { angle } = interpolatePoint(buildEdgeLine([edge]), Math.min(0.5, 15 / streetLengths[edge >> 1]));
  return [Math.cos(angle), Math.sin(angle)];
}

/** The segments of a street, the most delayed first. */
export const listStreetSegments = (name) =>
  findStreetSegments(name).sort((a, b) => computeDelayHours(b) - computeDelayHours(a));

/** The `count` streets with the highest total delay, as [name, vehicle-hours per hour]. */
export function findMostDelayedStreets(count) {
  const totals = new Map();
  streets.forEach((_, segment) =>
    totals.set(getSegmentName(segment), (totals.get(getSegmentName(segment)) ?? 0) + computeDelayHours(segment)),
  );
  return [...totals]
    .filter(([name]) => !isUnnamed(name))
    .sort((a, b) => b[1] - a[1])
    .slice(0, count);
}

/** `listener` receives the `segment` or `junction` that was picked, or the `name` that was searched for. */
export function addPickListener(listener) {
  figure.addEventListener("pick", (event) => {
    const { badge, latLng } = event.detail;
    if (badge && !onPolygonChange) return; // the map zooms to that edit
    event.preventDefault();
    if (latLng && onPolygonChange) addVertex(latLng);
    else listener(event.detail);
  });
}

const polygonOverlay = L.polygon([], { color: "#0a7cff", weight: 2, fillOpacity: 0.12, interactive: false }).addTo(map);
const vertexMarkers = [];
let onPolygonChange = null; // set while a polygon is being drawn

function updatePolygon() {
  polygonOverlay.setLatLngs(vertexMarkers.map((marker) => marker.getLatLng()));
  onPolygonChange?.();
}

function addVertex(latLng) {
  const icon = L.divIcon({ className: "vertex", iconSize: [16, 16] });
  vertexMarkers.push(L.marker(latLng, { icon, draggable: true, keyboard: false }).on("drag", updatePolygon).addTo(map));
  updatePolygon();
}

export function removeLastVertex() {
  vertexMarkers.pop()?.remove();
  updatePolygon();
}

/** Discard any polygon. With `onChange`, each click then adds a vertex to a new one; with null, it selects again. */
export function resetPolygon(onChange) {
  for (const marker of vertexMarkers.splice(0)) marker.remove();
  polygonOverlay.setLatLngs([]);
  onPolygonChange = onChange;
  figure.classList.toggle("drawing", Boolean(onChange));
  map.doubleClickZoom[onChange ? "disable" : "enable"]();
}

/** Return the vertices as in a plan entry: [longitude, latitude], or [x, y] if the network has no projection. */
export const getPolygon = () =>
  vertexMarkers.map((marker) => {
    const latLng = marker.getLatLng(),
      { x, y } = toMetres(latLng);
    return (data.isGeoreferenced ? [latLng.lng, latLng.lat] : [x, y]).map((value) => Number(value.toFixed(6)));
  });

export const isGeoreferenced = data.isGeoreferenced;
export { addTileLayer };

const selectionDisc = L.circleMarker([0, 0], { color: "#0a7cff", opacity: 0.35, weight: 24, pane: "selection", interactive: false, radius: 12, className: "selected-junction" });

export function highlightEdges(edges) {
  selectionDisc.remove();
  selectionLine.setLatLngs(toLatLngs(getSegmentLines(edges.map((edge) => edge >> 1))));
}

export function highlightJunction(index) {
  highlightEdges([]);
  if (findJunction(index)) selectionDisc.setLatLng(toLatLng(...findJunction(index))).addTo(map);
}

export const zoomToSegments = (segments) =>
  segments.every((segment) => streets[segment]) && fitView([computeBounds(getSegmentLines(segments)), 60, 800]);
export const zoomToJunction = (index) =>
  findJunction(index) && fitView([computeBounds([buildPointLine(findJunction(index))]), 20, 400]);

export function showProtected(protectedStreets) {
  const segments = protectedStreets.flatMap(({ name, segment, selection }) =>
    selection.street ? findStreetSegments(name) : [segment],
  );
  protectionLine.setLatLngs(toLatLngs(getSegmentLines(segments).filter(Boolean)));
}

const getLayerButton = (layer) => figure.querySelector(`[data-choice="${layer.choices[0]}"]`);

/** Mark an estimate's edits, and update the one-way arrows and the two layers that depend on the plan. */
export function showEstimate({ edits, withheld, layer, editable_layer }) {
  const needsRepaint = edits.length || planMarks.length || activeLayer === editableLayer; // it is slow in a large city
  figure.querySelector("[data-plan]").disabled = !edits.length;
  [getLayerButton(editableLayer).disabled, getLayerButton(effectLayer).disabled] = [
    false,
    !edits.length || Boolean(withheld),
  ];
  planMarks.splice(0, Infinity, ...edits.map(({ marker }) => decodeMarker(marker)));
  Object.assign(effectLayer, layer);
  Object.assign(editableLayer, editable_layer);
  for (const mapLayer of data.layers) mapLayer.open = layer.open;
  if (getLayerButton(activeLayer).disabled) selectLayer(data.first[0]);
  if (needsRepaint) repaintMap();
}

export const showWholePlan = () => planMarks.length && fitView(getPlanView());

for (const button of [figure.querySelector("[data-plan]"), ...[editableLayer, effectLayer].map(getLayerButton)])
  button.disabled = true;
