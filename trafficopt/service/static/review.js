// The left panel, which shows the selected street, junction or area.

import { renderArea } from "./area.js";
import { $, wrapHandler, replaceContent, createElement, createLinkButton, formatInteger } from "./dom.js";
import { renderJunction } from "./junction.js";
import {
  addPickListener,
  findMostDelayedStreets,
  highlightEdges,
  listStreetSegments,
  resetPolygon,
  zoomToJunction,
  zoomToSegments,
} from "./map.js";
import { checkVisibleOptions } from "./options.js";
import { addStateListener, createRequester, getUrlParameter, setUrlParameters } from "./state.js";
import { renderStreet } from "./street.js";

const panel = $("#review"),
  requestReview = createRequester(panel);
const readIndex = (name) => (/^\d+$/.test(getUrlParameter(name)) ? Number(getUrlParameter(name)) : undefined);
let selection = { segment: readIndex("segment"), junction: readIndex("junction") };

function renderOverview() {
  const renderRow = ([name, hours]) =>
    createElement(
      "li.row",
      createLinkButton(name, () => zoomAndSelect({ segment: listStreetSegments(name)[0] })),
      createElement("span.small", `${hours < 10 ? hours.toFixed(1) : formatInteger(hours)} h`),
    );
  return [
    createElement("h2", "Select a street or junction"),
    createElement(
      "p.quiet",
      "Choose one on the map to see what may be changed there. The view “Editable” shows where an edit is allowed. " +
        "For a zone with one speed limit, use “Draw an area”.",
    ),
    createElement("h3", "Highest delay, per hour"),
    createElement("ul.most-delayed", findMostDelayedStreets(8).map(renderRow)),
  ];
}

async function refreshPanel() {
  const requested = selection,
    { segment, junction, isArea } = selection;
  if (isArea) return replaceContent(panel, renderArea(() => selectTarget({})));
  if (junction === undefined && segment === undefined) return replaceContent(panel, renderOverview());
  const response = await (junction === undefined
    ? requestReview(`streets/${segment}`, { check_traffic: false })
    : requestReview(`junctions/${junction}`));
  if (!response || requested !== selection) return;
  const showReview = () => {
    replaceContent(
      panel,
      junction === undefined
        ? renderStreet(selection, response, showReview, zoomAndSelect)
        : renderJunction(junction, response),
    );
    checkVisibleOptions();
  };
  showReview();
}

async function selectTarget({ segment, junction, isArea }, withFocus) {
  selection = { segment: junction === undefined ? segment : undefined, junction, isArea };
  resetPolygon(isArea ? refreshPanel : null);
  setUrlParameters({ segment: selection.segment ?? null, junction: junction ?? null });
  highlightEdges(selection.segment === undefined ? [] : [2 * segment]);
  await refreshPanel();
  $("#street").scrollTop = 0;
  if (withFocus) $("#review-title")?.focus({ preventScroll: true });
}

function zoomToTarget({ segment, junction }) {
  if (junction !== undefined) zoomToJunction(junction);
  else if (segment !== undefined) zoomToSegments([segment]);
}

function zoomAndSelect(target, withFocus = true) {
  zoomToTarget(target);
  return selectTarget(target, withFocus);
}

addPickListener(({ name, segment, junction, withFocus }) =>
  wrapHandler(() =>
    name === undefined
      ? selectTarget({ segment, junction: junction?.[2] }, withFocus)
      : zoomAndSelect({ segment: listStreetSegments(name)[0] }),
  )(),
);
$("#map [role=search]").after(
  createElement("button", { type: "button", id: "draw-area", onclick: () => selectTarget({ isArea: true }) }, "Draw an area"),
);
addStateListener((isQueryChanged) => isQueryChanged && refreshPanel());
zoomToTarget(selection);
