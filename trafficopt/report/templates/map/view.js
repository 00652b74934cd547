// The Leaflet map. The streets are one canvas overlay, which Leaflet moves and scales, so a drag redraws nothing.
// A view is [bounds in metres, margin in pixels, minimum extent in metres].

const figure = document.getElementById("map"), viewport = figure.querySelector(".viewport"), canvas = document.createElement("canvas");
const planMarks = editMarkers.filter((marker) => marker.inPlan), networkBounds = computeBounds(streets);
const contentBounds = computeBounds([networkBounds, ...closedStreets, ...boundary, ...ztl]);
const MAX_SCALE = 8, OVERLAY_PADDING_PX = 200, JUNCTION_RADIUS_PX = 9;
const networkView = [networkBounds, 24, 100];
const getPlanView = () => [computeBounds(planMarks.flatMap((marker) => marker.lines)), 56, Math.min(3000, networkBounds[2] - networkBounds[0])];
let activeLayer, requestedMarker, camera, badges = [];
let fittedView = planMarks.length ? getPlanView() : data.opening ? [data.opening, 24, 2000] : networkView; // null once the reader moves the map

const { SphericalMercator } = L.Projection;
const toLatLng = (x, y) => SphericalMercator.unproject(L.point(x, y).divideBy(data.scale).add(data.origin));
const toMetres = (latLng) => SphericalMercator.project(latLng).subtract(data.origin).multiplyBy(data.scale);
const toLatLngs = (lines) => lines.map((line) => Array.from({ length: line.length / 2 }, (_, i) => toLatLng(line[2 * i], line[2 * i + 1])));
const SCALE_AT_ZOOM_0 = L.CRS.EPSG3857.scale(0) / (2 * Math.PI * SphericalMercator.R * data.scale); // pixels per metre
const toZoom = (scale) => Math.log2(scale / SCALE_AT_ZOOM_0);

const map = L.map(viewport, {
  zoomSnap: 0,
  maxZoom: toZoom(MAX_SCALE),
  minZoom: toZoom(Math.min(150 / Math.max(networkBounds[2] - networkBounds[0], networkBounds[3] - networkBounds[1]), 0.5)),
  zoomControl: false,
  attributionControl: false,
  trackResize: false,
});
const streetOverlay = L.svgOverlay(canvas, [[0, 0], [0, 0]], { className: "streets" }).addTo(map); // it accepts any element
const addLineOverlay = (style) => L.polyline([], { interactive: false, ...style }).addTo(map);
const listVisibleMarkers = () => [...planMarks, ...editMarkers.filter((marker) => !marker.inPlan && (marker.isGiven || marker === requestedMarker))];

function repaintMap() {
  const { min, max } = map.getPixelBounds(), padding = L.point(OVERLAY_PADDING_PX, OVERLAY_PADDING_PX);
  const bounds = L.bounds(min.subtract(padding), max.add(padding)), { x: width, y: height } = bounds.getSize();
  const scale = SCALE_AT_ZOOM_0 * 2 ** map.getZoom();
  camera = Object.assign(new Camera(), toMetres(map.unproject(bounds.getCenter())), { width, height, scale, padding: padding.x });
  badges = drawMap(resetCanvas(canvas, camera, Math.min(devicePixelRatio, 2)), camera, activeLayer, listVisibleMarkers());
  streetOverlay.setBounds(L.latLngBounds(map.unproject(bounds.min), map.unproject(bounds.max)));
}

/** A city's overview is slow to paint and has no names to place, so it is reused while it covers the map or all its content. */
function updateOverlay() {
  const isReusable = camera && !showsDetails(camera) && Math.abs(toZoom(camera.scale) - map.getZoom()) < 1e-6;
  const isCovered = (bounds) => streetOverlay.getBounds().contains(bounds);
  if (!isReusable || !(isCovered(map.getBounds()) || isCovered(toLatLngs([contentBounds])[0]))) repaintMap();
}

function fitView(view) {
  const { x: width, y: height } = map.getSize(), target = Object.assign(new Camera(), { width, height });
  target.fit(...view);
  camera = undefined; // forces a repaint
  map.setView(toLatLng(target.x, target.y), toZoom(target.scale), { animate: false });
  if (!camera) repaintMap();
  fittedView = view;
}

function getCurrentView() {
  const [low, high] = [map.getBounds().getSouthWest(), map.getBounds().getNorthEast()].map(toMetres);
  return fittedView ?? [[low.x, low.y, high.x, high.y], 0, 1];
}

/** Return the one of `items` with the least `getDistance`, if that is below `maxDistance`. */
function findNearest(items, getDistance, maxDistance) {
  let nearest;
  for (const item of items) {
    const distance = getDistance(item);
    if (distance < maxDistance) [nearest, maxDistance] = [item, distance];
  }
  return nearest;
}

/** Return what is at `latLng`: an edit's `badge`, a `dot` of the layer, a `junction`, or a `segment` within `radiusPx`. */
function findTarget(latLng, radiusPx) {
  const point = toMetres(latLng), { x, y } = point, pixel = [...camera.toScreen(x, y), 3], radius = radiusPx / camera.scale;
  const badge = badges.find((circle) => hasCollision(pixel, [circle]));
  if (badge) return { badge };
  const dot = activeLayer.dots.findLast((dot) => hasCollision(pixel, [[...camera.toScreen(...dot.xy), getDotRadius(camera, dot)]]));
  const [centreX, centreY] = dot?.xy ?? [x, y];
  const junction = (dot || showsDetails(camera)) && findNearest(junctions, (xy) => Math.hypot(xy[0] - centreX, xy[1] - centreY), JUNCTION_RADIUS_PX / camera.scale);
  if (dot || junction) return { dot, junction };
  const getDistance = (segment) => {
    const points = Array.from({ length: streets[segment].length / 2 }, (_, i) => L.point(streets[segment][2 * i], streets[segment][2 * i + 1]));
    return Math.min(...points.slice(1).map((end, i) => L.LineUtil.pointToSegmentDistance(point, points[i], end)));
  };
  return { segment: findNearest(findSegmentsInBounds([x - radius, y - radius, x + radius, y + radius]), getDistance, radius) };
}

/** Until the map has the focus, the wheel and a finger scroll the page. */
function updateGestures() {
  const hasFocus = viewport.contains(document.activeElement);
  map.scrollWheelZoom[hasFocus ? "enable" : "disable"]();
  map.dragging[hasFocus || !matchMedia("(pointer: coarse)").matches ? "enable" : "disable"]();
}

function resizeMap() {
  if (!viewport.clientWidth || map.getSize().equals([viewport.clientWidth, viewport.clientHeight])) return;
  const view = fittedView;
  map.invalidateSize();
  if (view) fitView(view);
}

function startMap() {
  L.control.zoom({ position: "topright", zoomInTitle: data.labels.zoomIn, zoomOutTitle: data.labels.zoomOut }).addTo(map);
  L.control.scale({ position: "topleft", imperial: false }).addTo(map);
  map.on("moveend", updateOverlay).on("movestart", () => (fittedView = null));
  fitView(fittedView);
  new ResizeObserver(resizeMap).observe(viewport);
  for (const type of ["focusin", "focusout"]) viewport.addEventListener(type, updateGestures);
  updateGestures();
}
