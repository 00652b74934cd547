// The edits at one location, each with Apply or with its violations and their remedies.
// The server supplies the titles, forms and remedies, so this file does not depend on the kinds of edit or on the rules.

import { $, wrapHandler, createElement, showError } from "./dom.js";
import { createDetails, renderForm } from "./forms.js";
import { getEdgeDirection } from "./map.js";
import {
  addCorrection,
  addEdits,
  isGivenKind,
  isPlanned,
  removeEdit,
  removeProtection,
  sendQuery,
  state,
} from "./state.js";

const pendingChecks = new Map(); // by the row of a provisional option, the function that completes it
let isChecking = false;

const createButton = (selector, label, handler, properties = {}) =>
  createElement(selector, { type: "button", onclick: wrapHandler(handler), ...properties }, label);
const selectDistinct = (items) => [...new Map(items.map((item) => [JSON.stringify(item), item])).values()];

export const renderCorrectionForm = (form, context) =>
  renderForm(form, "Save the correction", (values) => addCorrection(values), context);

/** The reasons, what to do next, and the controls that do it. `context` distinguishes equal forms in one panel. */
export function renderViolations(violations, context, ...actions) {
  if (!violations.length) return [];
  const { edits, protect } = state,
    collect = (getItems) => selectDistinct(violations.flatMap(getItems));
  return [
    violations.map(({ remedy, level, citation }) =>
      createElement(
        "p.reason",
        { title: citation },
        remedy.reason,
        level !== "policy" && createElement("cite", citation),
      ),
    ),
    createElement(
      "div.remedy",
      createElement("p", createElement("b", "Next: "), collect(({ remedy }) => remedy.advice).join(" ")),
      actions,
      collect(({ remedy }) => remedy.conflicting_edits).map((index) =>
        createButton("button", `Remove edit ${index + 1} from the plan`, () => removeEdit(edits[index])),
      ),
      collect(({ protections }) => protections).map((index) =>
        createButton("button", `Lift the protection of ${protect[index].name}`, () => removeProtection(protect[index])),
      ),
      collect(({ remedy }) => remedy.corrections).map((form) => renderCorrectionForm(form, context)),
    ),
  ];
}

function applyEdits(...edits) {
  $("#plan-title").focus({ preventScroll: true });
  return addEdits(...edits);
}

/** The server answers one request at a time, so only the visible options are checked, in turn. */
export async function checkVisibleOptions() {
  if (isChecking) return;
  isChecking = true;
  try {
    for (const row of pendingChecks.keys()) if (!row.isConnected) pendingChecks.delete(row);
    for (
      let row;
      (row = [...pendingChecks.keys()].find((row) => row.isConnected && !row.closest("details:not([open])")));
    ) {
      const completeOption = pendingChecks.get(row);
      pendingChecks.delete(row);
      await completeOption();
    }
  } finally {
    isChecking = false;
  }
}

function renderOption(option, titles) {
  const {
    entry,
    location,
    heading_edges,
    description,
    lanes_before,
    lanes_after,
    against,
    is_provisional,
    paired_edit,
  } = option;
  const isSection = location === "section",
    [before, after] = [lanes_before?.join("+"), lanes_after?.join("+")];
  const title = createElement(
    "div",
    createElement("b", titles[entry.kind]),
    isSection && heading_edges.length > 0 && `, ${getEdgeDirection(heading_edges).toLowerCase()}`,
    createElement("span.small", isSection && before !== after ? `Lanes ${before} → ${after}` : description),
  );
  if (isPlanned(entry))
    return createElement(
      "li.row.planned",
      title,
      createButton("button", "Remove", () => removeEdit(option), { ariaLabel: `Remove: ${description}` }),
    );
  const isOutdated = () => $("#review").ariaBusy === "true"; // these options were for an earlier plan
  const pairing = paired_edit && [
    createElement("p", createElement("b", "Allowed together with: "), paired_edit.description),
    createButton("button.primary", "Apply both", () => isOutdated() || applyEdits(option, paired_edit)),
  ];
  const waiver = isGivenKind(option) &&
    against.every(({ remedy }) => remedy.is_waivable) && [
      createElement("p", "If it is a fact, such as road works, add it anyway and let the agent mitigate it."),
      createButton("button", "Add as a fact", () => applyEdits(option)),
    ];
  const applyButton = createButton("button.primary", "Apply", () => isOutdated() || applyEdits(option), {
    ariaLabel: `Apply: ${description}`,
  });
  const row = against.length
    ? createElement("li.rejected", title, renderViolations(against, description, pairing, waiver))
    : createElement(
        is_provisional ? "li.row" : "li.row.feasible",
        title,
        is_provisional ? createElement("span.small", "Checking…") : applyButton,
      );
  if (is_provisional) {
    row.ariaBusy = "true";
    const showFailure = (error) =>
      error.isOutage
        ? showError(error)
        : row.replaceWith(createElement("li.rejected", title, createElement("p.reason", error.message)));
    pendingChecks.set(row, () =>
      sendQuery("option", { entry }).then((checked) => row.replaceWith(renderOption(checked, titles)), showFailure),
    );
  }
  return row;
}

/** The entry consists of the form's result and `values`. `onApplied` is called once the plan has the edit. */
export function renderEditForm(form, titles, { values, onApplied } = {}) {
  return renderForm(form, "Check and apply", async (result) => {
    const option = await sendQuery("option", { entry: { ...result, ...values } });
    if (option.against.length) return createElement("ul.options", renderOption(option, titles));
    wrapHandler(() => applyEdits(option).then(onApplied))();
  });
}

/** Render a location's feasible `options`, its `forms`, its rejected `options`, and why the other kinds do not apply. */
export function renderEdits({ options, forms, unfit }, titles, key) {
  const groups = Object.groupBy(options, ({ entry, against }) =>
    isPlanned(entry) ? "planned" : against.length ? "rejected" : "feasible",
  );
  const renderGroup = (name) =>
    groups[name] &&
    createElement(
      "ul.options",
      groups[name].map((option) => renderOption(option, titles)),
    );
  const reasons = Object.entries(unfit).map(([kind, reason]) =>
    createElement("li", createElement("b", `${titles[kind]}. `), reason),
  );
  return [
    renderGroup("planned"),
    renderGroup("feasible"),
    forms.map((form) => renderEditForm(form, titles)),
    renderGroup("rejected"),
    reasons.length > 0 &&
      createDetails(".inapplicable", `unfit ${key}`, "Edits that do not apply here", createElement("ul", reasons)),
  ];
}

addEventListener("toggle", checkVisibleOptions, true);
