// The panel of one street: its attributes, its sections and their edits.

import { wrapHandler, createElement, createLinkButton, formatLength, formatInteger } from "./dom.js";
import { getEdgeDirection, highlightEdges, isSelectableJunction, listStreetSegments } from "./map.js";
import { renderCorrectionForm, renderEdits } from "./options.js";
import { changePlan, isSame, removeProtection } from "./state.js";

function renderAttributes({ directions, lanes_basis, speed_basis, has_shared_lane }) {
  const renderRow = (label, key) =>
    createElement(
      "tr",
      createElement("th", { scope: "row" }, label),
      directions.map((direction) => createElement("td", formatInteger(direction[key]))),
    );
  return createElement(
    "table",
    createElement(
      "thead",
      createElement(
        "tr",
        createElement("th", "Today"),
        directions.map(({ edge }) => createElement("th", getEdgeDirection([edge]))),
      ),
    ),
    createElement(
      "tbody",
      has_shared_lane
        ? createElement(
            "tr",
            createElement("th", { scope: "row" }, `Lanes (${lanes_basis})`),
            createElement("td", { colSpan: 2 }, "1, shared by both"),
          )
        : renderRow(`Lanes (${lanes_basis})`, "lanes"),
      renderRow(`Limit, km/h (${speed_basis})`, "speed_kph"),
      renderRow("Vehicles per hour", "vehicles_per_h"),
      renderRow("Delay, s per vehicle", "delay_s"),
    ),
  );
}

function renderSectionChoice(street, sectionIndex, selectSection) {
  const { from_street, to_street, length_m } = street.stretches[sectionIndex].options[0];
  const renderRadio = ({ options }, index) => {
    const onchange = () => selectSection(index);
    return createElement(
      "label",
      createElement("input", {
        type: "radio",
        name: "section",
        id: `section-${index}`,
        checked: index === sectionIndex,
        onchange,
      }),
      formatLength(options[0].length_m),
    );
  };
  const hasAlternatives = street.stretches.length > 1;
  return createElement(
    "fieldset",
    createElement("legend", "Section to change"),
    hasAlternatives && createElement("div.sections", street.stretches.map(renderRadio)),
    createElement("p.small", !hasAlternatives && `${formatLength(length_m)}: `, `${from_street} to ${to_street}`),
  );
}

function renderProtectButton(segment, { name, selection, protected: isProtected }) {
  const isListed = (protect) => protect.some((other) => isSame(other.selection, selection));
  const addProtection = () =>
    changePlan(({ protect }) => (isListed(protect) ? {} : { protect: [...protect, { name, segment, selection }] }));
  const onclick = wrapHandler(() => (isProtected ? removeProtection({ selection }) : addProtection()));
  return createElement("button", { type: "button", id: "protect", onclick }, isProtected ? "Unprotect" : "Protect");
}

/** Return the panel's content for the response `street`. It stores the chosen section in `selection`, and calls `rerender`. */
export function renderStreet(selection, street, rerender, zoomAndSelect) {
  const { segment, sectionIndex = 0 } = selection,
    section = street.stretches[sectionIndex],
    streetSegments = listStreetSegments(street.name);
  const attributes = [
    street.road_class.replace("_", " "),
    `segment of ${formatLength(street.length_m)}`,
    street.width_m && `${street.width_m} m wide`,
  ];
  const selectNextSegment = () =>
    zoomAndSelect({ segment: streetSegments[(streetSegments.indexOf(segment) + 1) % streetSegments.length] }, false);
  const selectSection = (index) => {
    selection.sectionIndex = index;
    rerender();
  };
  const renderJunctionLink = (junction, end) =>
    isSelectableJunction(junction) &&
    createLinkButton(`Junction ${getEdgeDirection([2 * segment + 1 - end]).toLowerCase()}`, () =>
      zoomAndSelect({ junction }),
    );
  highlightEdges(section?.options[0].edges ?? [2 * segment]);
  return [
    createElement(
      "div.row",
      createElement("h2", { id: "review-title", tabIndex: -1 }, street.name),
      renderProtectButton(segment, street),
    ),
    createElement("p.small", attributes.filter(Boolean).join(" · ")),
    createElement(
      "div.tools",
      street.junctions.map(renderJunctionLink),
      streetSegments.length > 1 && createLinkButton("Next segment", selectNextSegment, { id: "next-segment" }),
    ),
    renderAttributes(street),
    section
      ? [
          renderSectionChoice(street, sectionIndex, selectSection),
          createElement("h3", "Edits"),
          renderEdits(section, street.titles, "section"),
          createElement("h3", "Correct this section"),
          section.corrections.map((form) => renderCorrectionForm(form, "section")),
        ]
      : createElement("p.quiet", "This segment is part of no section that can be edited. Try an adjacent one."),
  ];
}
