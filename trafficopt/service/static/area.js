// The panel of an area that is drawn on the map, with the form of each kind of edit that takes a polygon.

import { $, createElement, createLinkButton, formatCount } from "./dom.js";
import { getPolygon, removeLastVertex } from "./map.js";
import { renderEditForm } from "./options.js";

const MIN_VERTEX_COUNT = 3;
const forms = JSON.parse($("main").dataset.areaForms),
  titles = Object.fromEntries(forms.map(({ title, fixed }) => [fixed.kind, title]));

/** Return the panel's content for the current polygon. `close` ends the drawing. */
export function renderArea(close) {
  const polygon = getPolygon();
  const renderOpenForm = (form) =>
    Object.assign(renderEditForm(form, titles, { values: { polygon }, onApplied: close }), { open: true });
  return [
    createElement("div.row", createElement("h2", { id: "review-title", tabIndex: -1 }, "An area"), createLinkButton("Cancel", close)),
    createElement(
      "p.quiet",
      `Click ${MIN_VERTEX_COUNT} or more corners on the map, in order along the boundary. Drag one to move it. ` +
        "A segment is included if its midpoint is inside.",
    ),
    createElement(
      "div.row.vertices",
      createElement("span", { role: "status" }, formatCount(polygon.length, "corner")),
      polygon.length > 0 && createLinkButton("Remove the last", removeLastVertex, { id: "remove-vertex" }),
    ),
    polygon.length >= MIN_VERTEX_COUNT && forms.map(renderOpenForm),
  ];
}
