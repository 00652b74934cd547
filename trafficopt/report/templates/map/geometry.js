// The map's shapes, in metres of the local Web Mercator plane, with y to the north. A line is a flat list: x, y, x, y...

const data = JSON.parse(document.getElementById("map-data").textContent);

function decodeLine(deltas) {
  const line = new Float64Array(deltas.length);
  for (let i = 0; i < deltas.length; i++) line[i] = deltas[i] / data.unitsPerMetre + (i > 1 ? line[i - 2] : 0);
  return line;
}

function computeBounds(lines) {
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const line of lines) {
    for (let i = 0; i < line.length; i++) {
      box[i & 1] = Math.min(box[i & 1], line[i]);
      box[2 + (i & 1)] = Math.max(box[2 + (i & 1)], line[i]);
    }
  }
  return box;
}

function computeLength(line) {
  let length = 0;
  for (let i = 2; i < line.length; i += 2) length += Math.hypot(line[i] - line[i - 2], line[i + 1] - line[i - 1]);
  return length;
}

/** Return the point at `fraction` of the length of `line`, and the line's angle there. */
function interpolatePoint(line, fraction) {
  let remaining = fraction * computeLength(line);
  for (let i = 2; i < line.length; i += 2) {
    const dx = line[i] - line[i - 2], dy = line[i + 1] - line[i - 1], step = Math.hypot(dx, dy);
    if (step && remaining <= step) {
      return { x: line[i - 2] + (dx * remaining) / step, y: line[i - 1] + (dy * remaining) / step, angle: Math.atan2(dy, dx) };
    }
    remaining -= step;
  }
  return { x: line[0], y: line[1], angle: 0 };
}

const streets = data.streets.map(decodeLine);
const streetBounds = streets.map((line) => computeBounds([line]));
const streetLengths = streets.map(computeLength);
const [closedStreets, boundary, ztl] = [data.closed, data.boundary, data.ztl].map((lines) => lines.map(decodeLine));
const buildPointLine = ([x, y]) => [x, y, x + 0.1, y]; // a round cap draws it as a disc

/** `line` is the first of the marker's `lines`, which has its number and its arrows. */
function decodeMarker(marker) {
  const lines = marker.lines.map(decodeLine).map((line) => (line.length > 2 ? line : buildPointLine(line)));
  return { ...marker, lines, line: lines[0] };
}

const junctions = data.junctions ?? []; // x, y and index of those that can be selected
const editMarkers = data.marks.map(decodeMarker);

const getClass = (encodedClasses, i) => encodedClasses.charCodeAt(i) - 48;
const getIndexedString = (column, i) => column.words[column.index[i]];
const isUnnamed = (name) => /^way \d+$/.test(name);

function findSegmentsInBounds([left, bottom, right, top]) {
  const segments = [];
  streetBounds.forEach((box, segment) => {
    if (box[0] <= right && box[2] >= left && box[1] <= top && box[3] >= bottom) segments.push(segment);
  });
  return segments;
}

/** The extent of a canvas: its centre, its size in CSS pixels, pixels per metre, and the pixels that are off screen. */
class Camera {
  x = 0;
  y = 0;
  scale = 1;
  width = 1;
  height = 1;
  padding = 0;

  fit([left, bottom, right, top], margin, minSizeMetres) {
    [this.x, this.y] = [(left + right) / 2, (bottom + top) / 2];
    this.scale = Math.min(
      Math.max(this.width - 2 * margin, 1) / Math.max(right - left, minSizeMetres),
      Math.max(this.height - 2 * margin, 1) / Math.max(top - bottom, minSizeMetres),
    );
  }

  toScreen(x, y) {
    return [this.width / 2 + (x - this.x) * this.scale, this.height / 2 - (y - this.y) * this.scale];
  }

  toMetres(px, py) {
    return [this.x + (px - this.width / 2) / this.scale, this.y - (py - this.height / 2) / this.scale];
  }

  get box() {
    return [...this.toMetres(-10, this.height + 10), ...this.toMetres(this.width + 10, -10)];
  }
}
