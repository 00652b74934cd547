// The panel of one junction: its control, signal stages, approaches and movements, and the edits of each.

import { createElement, formatCount, formatInteger } from "./dom.js";
import { createDetails } from "./forms.js";
import { drivingSide, getArmVector, highlightJunction, highlightEdges } from "./map.js";
import { renderEdits } from "./options.js";
import { isPlanned, isSame } from "./state.js";

const CONTROL_LABELS = {
  signal: "Fixed-time signal",
  actuated: "Actuated signal",
  roundabout: "Roundabout",
  priority: "Priority junction",
};
const TURN_LABELS = { left: "Left", right: "Right", straight: "Straight on", u_turn: "U-turn" };
const ARROW_SYMBOLS = {
  reverse: "↶",
  sharp_left: "↙",
  left: "←",
  slight_left: "↖",
  through: "↑",
  slight_right: "↗",
  right: "→",
  sharp_right: "↘",
};

const renderLevel = (metrics) =>
  createElement(`span.level.level-${metrics?.los ?? "none"}`, { title: "Level of service" }, metrics?.los ?? "–");

function createSvg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** The junction's `arms` in grey, and an arrow for each of `movements`. An arm is the edge that leaves the junction. */
function drawStage(arms, movements, label) {
  const getPoint = (arm, distance, offset = 0) => {
    const [x, y] = getArmVector(arm);
    return `${(x * distance + y * offset).toFixed(1)} ${(x * offset - y * distance).toFixed(1)}`;
  };
  const side = 5 * drivingSide;
  const arrows = movements.map(
    ([entry, exit]) =>
      `M${getPoint(entry ^ 1, 30, -side)}L${getPoint(entry ^ 1, 12, -side)}C${getPoint(entry ^ 1, 4, -side)} ${getPoint(exit, 4, side)} ${getPoint(exit, 12, side)}` +
      `L${getPoint(exit, 28, side)}M${getPoint(exit, 22, side - 3.5)}L${getPoint(exit, 28, side)}L${getPoint(exit, 22, side + 3.5)}`,
  );
  return createSvg(
    "svg",
    { viewBox: "-34 -34 68 68", role: "img", "aria-label": label },
    createSvg("path", { class: "arms", d: arms.map((arm) => `M0 0L${getPoint(arm, 33)}`).join("") }),
    createSvg("path", { class: "greens", d: arrows.join("") }),
  );
}

function renderStages({ stages, cycle_s, is_timing_assumed, approaches }) {
  const arms = [
    ...new Set(approaches.flatMap(({ edge, movements }) => [edge ^ 1, ...movements.map(({ edges }) => edges[1])])),
  ];
  const renderStage = ({ phase, duration_s, movements }, index) => {
    const names = approaches.filter(({ edge }) => movements.some(([entry]) => entry === edge)).map(({ name }) => name);
    const label = `Green for ${names.join(" and ")}`,
      name = phase === null ? `Stage ${index + 1}` : `Phase ${phase}`;
    return createElement(
      "li",
      { title: label },
      drawStage(arms, movements, label),
      name,
      createElement("b", `${formatInteger(duration_s)} s`),
    );
  };
  return [
    createElement("h3", "Signal stages"),
    createElement("ol.stages", stages.map(renderStage)),
    createElement(
      "p.small",
      `Cycle of ${formatInteger(cycle_s)} s, ${is_timing_assumed ? "assumed from the flows" : "from the SUMO model"}.`,
    ),
  ];
}

/** Return the content of the panel for the response `review` about the junction `index`. */
export function renderJunction(index, { junction, locations, titles }) {
  const findLocation = (edges) => locations.find((location) => isSame(location.edges, edges));
  const createLocationDetails = (selector, edges, summary) => {
    const location = findLocation(edges),
      key = `junction ${index} ${edges}`;
    const details = createDetails(selector, key, summary, renderEdits(location, titles, key));
    details.classList.toggle(
      "planned",
      location.options.some(({ entry }) => isPlanned(entry)),
    );
    details.onpointerenter = () => edges.length > 0 && highlightEdges(edges);
    details.onpointerleave = () => highlightJunction(index);
    return details;
  };
  const renderMovement = ({ edges, turn, exit_name, lane_count, metrics }) =>
    createLocationDetails(".movement", edges, [
      createElement(
        "span",
        createElement("b", TURN_LABELS[turn]),
        createElement("span.small", lane_count ? `into ${exit_name}` : `into ${exit_name}: banned`),
      ),
      [metrics?.flow_per_h, metrics?.delay_s, metrics?.queue95_veh].map((value) =>
        createElement("span", value === undefined ? "–" : formatInteger(value)),
      ),
      renderLevel(metrics),
    ]);
  const renderLane = (marking) =>
    createElement(
      "span.lane",
      { title: marking },
      marking
        .split(";")
        .map((arrow) => ARROW_SYMBOLS[arrow] ?? "·")
        .join(""),
    );
  const renderApproach = ({ edge, name, lane_count, arrows, metrics, movements }) => {
    const { options, forms } = findLocation([edge]);
    return createElement(
      "section.approach",
      { ariaLabel: name },
      createElement("div.row", createElement("h4", name), renderLevel(metrics)),
      createElement("p.small", arrows && arrows.split("|").map(renderLane), formatCount(lane_count, "lane")),
      createElement(
        "div.movement-head",
        { ariaHidden: "true" },
        ["", "Veh/h", "Delay, s", "Queue", ""].map((label) => createElement("span", label)),
      ),
      movements.map(renderMovement),
      options.length + forms.length > 0 && createLocationDetails(".lanes", [edge], "Change the lanes"),
    );
  };
  const { name, control, metrics, stages, approaches } = junction;
  const delay = metrics
    ? `${formatInteger(metrics.delay_s)} s of delay per vehicle · ${formatInteger(metrics.flow_per_h)} vehicles per hour`
    : "no traffic";
  highlightJunction(index);
  return [
    createElement("div.row", createElement("h2", { id: "review-title", tabIndex: -1 }, name), renderLevel(metrics)),
    createElement("p.small", `${CONTROL_LABELS[control]} · ${delay}`),
    stages.length > 0 && renderStages(junction),
    createLocationDetails(".control", [], "Change the control or the timing"),
    createElement("h3", "Movements today"),
    createElement("p.small", "Open one to change it. Queues are the 95th percentile, in vehicles per lane."),
    approaches.map(renderApproach),
  ];
}
