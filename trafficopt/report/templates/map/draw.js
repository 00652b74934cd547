// Paints one view of the map on a canvas: Leaflet's overlay, a static map, or the printed map.

const FOREGROUND_COLOUR = "#1b1f24", BACKGROUND_COLOUR = "#fbfbf9", HIGHLIGHT_COLOUR = "#ffe95c", FONT = "system-ui, sans-serif";
const DRIVING_SIDE = data.drivesOnLeft ? -1 : 1;
const DETAIL_SCALE = 0.35; // pixels per metre from which names and one-way arrows fit
const SMALL_NETWORK_SEGMENT_COUNT = 500; // below this, the details fit at any zoom
const BADGE_RADIUS = 11;

/** Add a line to the path, moved by `offset` pixels to its right. */
function traceLine(ctx, camera, line, offset = 0) {
  const { scale } = camera, [x0, y0] = camera.toScreen(0, 0), last = line.length - 2;
  for (let i = 0; i <= last; i += 2) {
    let x = x0 + line[i] * scale, y = y0 - line[i + 1] * scale;
    if (offset) {
      const from = Math.max(i - 2, 0), to = Math.min(i + 2, last);
      const dx = line[to] - line[from], dy = line[to + 1] - line[from + 1], k = offset / (Math.hypot(dx, dy) || 1);
      x += dy * k;
      y += dx * k;
    }
    if (i) ctx.lineTo(x, y);
    else ctx.moveTo(x, y);
  }
}

function traceAll(ctx, camera, lines) {
  ctx.beginPath();
  for (const line of lines) traceLine(ctx, camera, line);
}

function setLineStyle(ctx, colour, width, dash = []) {
  const isRound = width > 1.5 && !dash.length; // round ends are slow to draw, and invisible on a thin line
  Object.assign(ctx, { strokeStyle: colour, lineWidth: width, lineCap: isRound ? "round" : "butt", lineJoin: isRound ? "round" : "bevel" });
  ctx.setLineDash(dash);
}

function strokePath(ctx, ...style) {
  setLineStyle(ctx, ...style);
  ctx.stroke();
}

function fillPath(ctx, colour) {
  ctx.fillStyle = colour;
  ctx.fill("evenodd");
}

function drawText(ctx, text, x, y, colour = FOREGROUND_COLOUR) {
  ctx.setLineDash([]);
  Object.assign(ctx, { strokeStyle: BACKGROUND_COLOUR, lineWidth: 3, fillStyle: colour, textBaseline: "middle" });
  ctx.strokeText(text, x, y);
  ctx.fillText(text, x, y);
}

/** Lines thicken a little as the map zooms in. */
const getLineScale = (camera) => Math.max(0.6, Math.min(2.2, (camera.scale / 0.12) ** 0.35));

const showsDetails = (camera) => camera.scale > DETAIL_SCALE || streets.length < SMALL_NETWORK_SEGMENT_COUNT;

function drawFeatures(ctx, camera) {
  traceAll(ctx, camera, ztl);
  fillPath(ctx, "#9b77c42b");
  traceAll(ctx, camera, boundary);
  strokePath(ctx, "#7d8590", 1, [7, 4]);
  traceAll(ctx, camera, closedStreets);
  strokePath(ctx, "#b3a3c4", 0.8 * getLineScale(camera), camera.scale > DETAIL_SCALE ? [4, 2] : []);
}

function drawStreets(ctx, camera, layer, visible) {
  // The edges are grouped by colour and width, thin ones first, which keeps the main roads on top.
  const batches = [], colours = layer.colours.length;
  for (const segment of visible) {
    for (let edge = 2 * segment; edge <= 2 * segment + layer.byDirection; edge++) {
      const colour = getClass(layer.colour, edge);
      if (colour >= 0) (batches[getClass(layer.width, edge) * colours + colour] ??= []).push(edge);
    }
  }
  batches.forEach((edges, key) => {
    const width = layer.widths[Math.floor(key / colours)] * getLineScale(camera);
    const side = DRIVING_SIDE * (width / 2 + Math.min(camera.scale, 0.5));
    setLineStyle(ctx, layer.colours[key % colours], width);
    for (const edge of edges) {
      const twoWay = layer.byDirection && getClass(layer.colour, edge ^ 1) >= 0;
      ctx.beginPath(); // one path for a whole city would be several times slower to rasterise
      traceLine(ctx, camera, streets[edge >> 1], twoWay ? (edge & 1 ? -side : side) : 0);
      ctx.stroke();
    }
  });
}

/** Add an arrowhead to the path, `offset` pixels to the right of `position`. */
function traceArrow(ctx, camera, position, backward, size, offset = 0) {
  const [x, y] = camera.toScreen(position.x, position.y), angle = (backward ? Math.PI : 0) - position.angle;
  const cos = Math.cos(angle), sin = Math.sin(angle);
  [[1, 0], [-0.8, 0.7], [-0.35, 0], [-0.8, -0.7]].forEach(([ahead, right], i) => {
    const [u, v] = [ahead * size, right * size + offset];
    ctx[i ? "lineTo" : "moveTo"](x + u * cos - v * sin, y + u * sin + v * cos);
  });
  ctx.closePath();
}

function drawOneWays(ctx, camera, open, visible) {
  ctx.beginPath();
  for (const segment of visible) {
    const backward = getClass(open, 2 * segment + 1);
    if (getClass(open, 2 * segment) !== backward && streetLengths[segment] * camera.scale > 36) {
      traceArrow(ctx, camera, interpolatePoint(streets[segment], 0.5), backward, 4);
    }
  }
  strokePath(ctx, BACKGROUND_COLOUR, 1.5);
  fillPath(ctx, "#58626e");
}

function drawDiscs(ctx, camera, points, outlineColour) {
  const radius = 2.2 * getLineScale(camera), [left, bottom, right, top] = camera.box;
  ctx.beginPath();
  for (const point of points.filter(([x, y]) => x > left && x < right && y > bottom && y < top)) {
    const [x, y] = camera.toScreen(...point);
    ctx.moveTo(x + radius, y);
    ctx.arc(x, y, radius, 0, 2 * Math.PI);
  }
  ctx.fillStyle = "#fff";
  ctx.fill();
  strokePath(ctx, outlineColour, radius / 2.2);
}

/** Each name once, beside its longest segment, where it overlaps none of the `obstacles` circles. */
function drawNames(ctx, camera, visible, obstacles) {
  const drawnNames = new Set(), getPriority = (segment) => getClass(data.rank, segment) * 100 + streetLengths[segment];
  Object.assign(ctx, { font: `11px ${FONT}`, textAlign: "center" });
  for (const segment of visible.filter((segment) => streetLengths[segment] * camera.scale > 40).sort((a, b) => getPriority(b) - getPriority(a))) {
    const name = getIndexedString(data.names, segment);
    if (drawnNames.has(name) || isUnnamed(name)) continue;
    const position = interpolatePoint(streets[segment], 0.5), [x, y] = camera.toScreen(position.x, position.y);
    const angle = Math.atan(Math.tan(-position.angle)), halfWidth = ctx.measureText(name).width / 2, cos = Math.cos(angle), sin = Math.sin(angle);
    const labelCircles = [];
    for (let d = -halfWidth; d < halfWidth + 6; d += 12) labelCircles.push([x + d * cos + 13 * sin, y + d * sin - 13 * cos, 8]);
    const isOutside = ([x, y]) => Math.min(x, y, camera.width - x, camera.height - y) < camera.padding + 4;
    if (halfWidth > streetLengths[segment] * camera.scale * 1.2 || labelCircles.some((c) => isOutside(c) || hasCollision(c, obstacles))) continue;
    drawnNames.add(name);
    obstacles.push(...labelCircles);
    ctx.save();
    ctx.translate(x, y);
    ctx.rotate(angle);
    drawText(ctx, name, 0, -13, "#3d4650");
    ctx.restore();
  }
}

const hasCollision = ([x, y, r], circles) => circles.some((c) => Math.abs(c[0] - x) < r + c[2] && Math.hypot(c[0] - x, c[1] - y) < r + c[2]);

/** Circles that cover a line, to keep names off it. */
function coverWithCircles(camera, line) {
  const count = Math.min(80, Math.ceil((computeLength(line) * camera.scale) / 12)) + 1;
  return Array.from({ length: count }, (_, k) => interpolatePoint(line, (k + 0.5) / count)).map(({ x, y }) => [...camera.toScreen(x, y), 4]);
}

function drawEditArrows(ctx, camera, marker, open) {
  const directions = [0, 1].filter((direction) => getClass(open, marker.edge ^ direction));
  const count = Math.max(1, Math.min(12, Math.round((computeLength(marker.line) * camera.scale) / 60)));
  ctx.beginPath();
  for (let k = 0; k < count; k++) {
    const position = interpolatePoint(marker.line, (k + 0.5) / count);
    for (const direction of directions) traceArrow(ctx, camera, position, direction, 6.5, directions.length > 1 ? 6 * DRIVING_SIDE : 0);
  }
  strokePath(ctx, "#fff", 2);
  fillPath(ctx, FOREGROUND_COLOUR);
}

/** Draw a movement or an approach as an arrow. A banned movement is red and dashed. */
function drawMovementArrow(ctx, camera, { line, isBan }) {
  if (computeLength(line) * camera.scale < 16) return;
  const colour = isBan ? "#b3261e" : FOREGROUND_COLOUR;
  traceAll(ctx, camera, [line]);
  strokePath(ctx, "#fff", 4.5);
  strokePath(ctx, colour, 2.5, isBan ? [5, 3] : []);
  ctx.beginPath();
  traceArrow(ctx, camera, interpolatePoint(line, 0.99), false, 7);
  strokePath(ctx, "#fff", 2);
  fillPath(ctx, colour);
}

/** The point that an edit's number refers to. A movement's is on its approach, apart from other edits of its junction. */
const getMarkerAnchor = (marker) => interpolatePoint(marker.line, marker.location === "movement" ? 0.15 : 0.5);

/** Return a free position for each edit's number, beside its midpoint: x, y, radius and the marker. */
function placeBadges(camera, visibleMarkers) {
  const midpoints = visibleMarkers.map(getMarkerAnchor);
  const obstacles = midpoints.map((midpoint) => [...camera.toScreen(midpoint.x, midpoint.y), 8]);
  return visibleMarkers.map((marker, m) => {
    let badge;
    for (let k = 0; k < 32 && (!badge || hasCollision(badge, obstacles)); k++) {
      const angle = Math.PI / 2 - midpoints[m].angle + Math.PI * (k + (k >> 1) / 4), radius = 28 + 16 * (k >> 3);
      badge = [obstacles[m][0] + radius * Math.cos(angle), obstacles[m][1] + radius * Math.sin(angle), BADGE_RADIUS + 1, marker];
    }
    obstacles.push(badge);
    return badge;
  });
}

function drawBadges(ctx, camera, badges) {
  ctx.beginPath();
  for (const [x, y, , marker] of badges) {
    const midpoint = getMarkerAnchor(marker);
    ctx.moveTo(...camera.toScreen(midpoint.x, midpoint.y));
    ctx.lineTo(x, y);
  }
  strokePath(ctx, FOREGROUND_COLOUR, 1);
  Object.assign(ctx, { font: `700 12px ${FONT}`, textAlign: "center", textBaseline: "middle" });
  for (const [x, y, , marker] of badges) {
    const [background, foreground] = marker.inPlan ? [FOREGROUND_COLOUR, "#fff"] : ["#fff", FOREGROUND_COLOUR];
    ctx.beginPath();
    ctx.arc(x, y, BADGE_RADIUS, 0, 2 * Math.PI);
    fillPath(ctx, background);
    strokePath(ctx, foreground, 1.5);
    ctx.fillStyle = foreground;
    ctx.fillText(marker.label, x, y + 1);
  }
}

/** Circles shrink on a small map, and those of junctions in a city's overview, where they would hide each other. */
function getDotRadius(camera, dot) {
  const factor = dot.letter && !showsDetails(camera) ? camera.scale / DETAIL_SCALE : (camera.width - 2 * camera.padding) / 800;
  return dot.radius_px * Math.min(1, Math.max(0.6, factor));
}

function drawDots(ctx, camera, dots) {
  for (const dot of dots) {
    const [x, y] = camera.toScreen(...dot.xy), radius = getDotRadius(camera, dot), arm = radius / 2;
    if (Math.min(x, y, camera.width - x, camera.height - y) < -radius) continue;
    const symbolColour = parseInt(dot.colour.slice(3, 5), 16) < 0xa0 ? "#fff" : FOREGROUND_COLOUR; // green carries most of a colour's lightness
    ctx.beginPath();
    ctx.arc(x, y, radius, 0, 2 * Math.PI);
    fillPath(ctx, dot.colour);
    strokePath(ctx, "#58626e", 0.7);
    if (dot.letter && radius >= 5) {
      Object.assign(ctx, { font: `700 ${1.4 * radius}px ${FONT}`, textAlign: "center", textBaseline: "middle", fillStyle: symbolColour });
      ctx.fillText(dot.letter, x, y + 0.5);
    }
    if (!dot.sign) continue;
    ctx.beginPath();
    for (const [dx, dy] of dot.sign > 0 ? [[arm, 0], [0, arm]] : [[arm, 0]]) {
      ctx.moveTo(x - dx, y - dy);
      ctx.lineTo(x + dx, y + dy);
    }
    strokePath(ctx, symbolColour, Math.max(0.8, radius / 6));
  }
}

function drawScaleBar(ctx, camera) {
  const maxMetres = Math.min(120, camera.width / 4) / camera.scale, power = 10 ** Math.floor(Math.log10(maxMetres));
  const metres = power * [5, 2, 1].find((step) => step * power <= maxMetres * 1.001), y = 18;
  ctx.beginPath();
  ctx.moveTo(12, y - 5);
  ctx.lineTo(12, y);
  ctx.lineTo(12 + metres * camera.scale, y);
  ctx.lineTo(12 + metres * camera.scale, y - 5);
  strokePath(ctx, BACKGROUND_COLOUR, 4);
  strokePath(ctx, FOREGROUND_COLOUR, 1.5);
  Object.assign(ctx, { font: `11px ${FONT}`, textAlign: "left" });
  drawText(ctx, metres < 1000 ? `${metres} m` : `${metres / 1000} km`, 18 + metres * camera.scale, y - 2);
}

/** Size a canvas for its camera, with `ratio` device pixels per CSS pixel, and clear it. */
function resetCanvas(canvas, camera, ratio) {
  [canvas.width, canvas.height] = [Math.round(camera.width * ratio), Math.round(camera.height * ratio)];
  const ctx = canvas.getContext("2d");
  ctx.scale(ratio, ratio);
  return ctx;
}

/** Paint `bounds` on a canvas of `width` by `height` CSS pixels, sharp enough to print. The rest is as in `drawMap`. */
function drawStaticMap(canvas, [width, height], [bounds, margin, minSizeMetres], ...content) {
  const camera = Object.assign(new Camera(), { width, height });
  camera.fit(bounds, margin, minSizeMetres);
  const ctx = resetCanvas(canvas, camera, Math.max(devicePixelRatio, 2));
  ctx.fillStyle = BACKGROUND_COLOUR;
  ctx.fillRect(0, 0, width, height);
  drawMap(ctx, camera, ...content);
  drawScaleBar(ctx, camera);
}

/** Paint a layer with `visibleMarkers`, and return their badges. A small overview omits those with `hasBadges` false. */
function drawMap(ctx, camera, layer, visibleMarkers, hasBadges = true) {
  const visible = findSegmentsInBounds(camera.box), badges = hasBadges ? placeBadges(camera, visibleMarkers) : [];
  drawFeatures(ctx, camera);
  for (const marker of visibleMarkers) {
    const width = (marker.location === "junction" ? 22 : 11) * getLineScale(camera);
    traceAll(ctx, camera, marker.lines);
    strokePath(ctx, FOREGROUND_COLOUR, width + 2);
    strokePath(ctx, marker.inPlan ? HIGHLIGHT_COLOUR : "#fff", width);
  }
  drawStreets(ctx, camera, layer, visible);
  if (showsDetails(camera)) {
    drawDiscs(ctx, camera, junctions, "#7d8590");
    const scaleBar = [30, 70, 110].map((x) => [camera.padding + x, camera.padding + 14, 20]);
    drawOneWays(ctx, camera, layer.open, visible);
    drawNames(ctx, camera, visible, [...badges, ...scaleBar, ...visibleMarkers.flatMap((marker) => marker.lines).flatMap((line) => coverWithCircles(camera, line))]);
  }
  if (layer.signals) drawDiscs(ctx, camera, data.signals, FOREGROUND_COLOUR);
  drawDots(ctx, camera, layer.dots);
  drawBadges(ctx, camera, badges);
  for (const marker of hasBadges ? visibleMarkers : []) {
    if (marker.location === "movement" || marker.location === "approach") drawMovementArrow(ctx, camera, marker);
    else if (marker.location === "section" && marker.inPlan && marker.lines.length === 1) drawEditArrows(ctx, camera, marker, layer.open);
  }
  return badges;
}
