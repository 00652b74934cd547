// The panel of the current plan: its edits, the protected streets, and the route model's estimate.

import {
  $,
  wrapHandler,
  formatCount,
  formatEuros,
  replaceContent,
  createElement,
  createLinkButton,
  formatPercent,
} from "./dom.js";
import { createDetails } from "./forms.js";
import { zoomToSegments, showEstimate, showProtected } from "./map.js";
import { renderViolations } from "./options.js";
import {
  addStateListener,
  changePlan,
  createRequester,
  isGivenKind,
  isPlanned,
  isSame,
  removeEdit,
  removeProtection,
  sendQuery,
  state,
} from "./state.js";

const MIN_HARM_PCT = 0.05;
const requestEstimate = createRequester($("#estimate")),
  [evaluateButton, optimizeButton] = $("#run").querySelectorAll("button");
let review = {}; // the responses about the current plan: `estimate`, `check`, `contributions`, or an `error`

/** Return the finished job in which SUMO measured harm from `entry`, alone or with other edits of the current plan. */
function findHarmfulJob(entry) {
  const jobs = state.jobs.filter(
    ({ summary, given }) =>
      summary?.headline &&
      !given &&
      summary.plan.edits.every(isPlanned) &&
      summary.plan.edits.some((other) => isSame(other, entry)),
  );
  const job = jobs.toSorted((a, b) => b.summary.plan.edits.length - a.summary.plan.edits.length).at(-1);
  return job?.summary.headline.kpis.travel_time_h.ci95_pct[0] > 0 ? job : undefined;
}

function renderHarm({ entry, keep }, index) {
  const job = findHarmfulJob(entry),
    estimatePct = review.contributions?.[index];
  if (!job && !(estimatePct >= MIN_HARM_PCT)) return null;
  const advice = isGivenKind({ entry })
    ? "If it is a fact, the agent can mitigate it."
    : keep
      ? "Remove it, or untick Keep so that the agent may leave it out."
      : "Consider removing it.";
  const editCount = job?.summary.plan.edits.length;
  const finding = job
    ? `SUMO measured ${formatPercent(job.summary.headline.kpis.travel_time_h.change_pct)} travel time for ${editCount > 1 ? `this and ${formatCount(editCount - 1, "other edit")}` : "this edit"} (result ${job.number}).`
    : `This edit is estimated to do harm: ${formatPercent(estimatePct)} travel time.`;
  return createElement("p.warning.harm", `${finding} ${advice}`);
}

function renderEditRow(planEdit, index, violations) {
  const { description, edges, site_checks = [] } = review.estimate?.edits[index] ?? planEdit;
  const setKeep = ({ target: { checked } }) =>
    changePlan(({ edits }) => ({
      edits: edits.map((edit) => (isSame(edit.entry, planEdit.entry) ? { ...edit, keep: checked } : edit)),
    }));
  const removeThisEdit = () => {
    $("#plan-title").focus({ preventScroll: true });
    return removeEdit(planEdit);
  };
  return createElement(
    "li",
    createElement("i.badge", index + 1),
    createElement(
      "div",
      createElement("p", description || "An edit"),
      renderViolations(
        violations.filter(({ edit }) => edit === index),
        "plan",
      ),
      renderHarm(planEdit, index),
      createElement(
        "div.tools",
        createElement(
          "label.tick",
          { title: "The agent builds on the edits that are kept" },
          createElement("input", {
            type: "checkbox",
            id: `keep-${index}`,
            checked: planEdit.keep,
            onchange: wrapHandler(setKeep),
          }),
          "Keep",
        ),
        edges &&
          createLinkButton("Show", () => zoomToSegments(edges.map((edge) => edge >> 1)), {
            ariaLabel: `Show edit ${index + 1}`,
          }),
        createLinkButton("Remove", removeThisEdit, { id: `remove-${index}`, ariaLabel: `Remove edit ${index + 1}` }),
      ),
      site_checks.length > 0 &&
        createDetails(
          ".site-checks",
          `site ${description}`,
          "Check on site",
          site_checks.map((text) => createElement("p", text)),
        ),
    ),
  );
}

function formatEstimateError({ error, reference_error }) {
  const formatError = ({ median_pct, max_pct }) =>
    `${median_pct.toFixed(2)} percentage points at the median, and by up to ${max_pct.toFixed(2)}`;
  if (error)
    return `On the ${formatCount(error.plan_count, "plan")} evaluated here, the estimate missed SUMO's result by ${formatError(error)}.`;
  return (
    `Its error here is unknown until SUMO has evaluated a plan, and in a congested city its sign can be wrong. On ${reference_error.plan_count} ` +
    `single edits in the small built-in city, it missed mesoscopic SUMO's result by ${formatError(reference_error)}.`
  );
}

function renderEstimate(estimate, violations) {
  const { edits, withheld, travel_time_change_pct: timePct, distance_change_pct: distancePct } = estimate;
  const cost = `about ${formatEuros(edits.reduce((sum, edit) => sum + edit.cost_eur, 0))}`;
  if (violations.length)
    return createElement(
      "div.warning",
      createElement("b", "This plan violates the rules."),
      renderViolations(violations.filter(({ edit }) => edit === null).slice(0, 3), "plan"),
    );
  if (withheld)
    return createElement(
      "div.result.estimate",
      createElement("h3", "No estimate"),
      createElement("p", `${withheld} Evaluate the plan in SUMO. Its edits cost ${cost}.`),
    );
  return (
    timePct !== null &&
    createElement(
      "div.result.estimate",
      createElement("h3", "Estimate, not yet confirmed"),
      createElement("p", createElement("span.big", formatPercent(timePct)), "travel time"),
      createElement(
        "p.small",
        `Distance driven ${formatPercent(distancePct)}, cost ${cost}. By the route model; SUMO decides.`,
      ),
      createElement("p.small.error", formatEstimateError(estimate)),
    )
  );
}

function showProtection() {
  const renderRow = (street) =>
    createElement(
      "li.row",
      createElement("span", street.name),
      createLinkButton("Unprotect", () => removeProtection(street), { ariaLabel: `Unprotect ${street.name}` }),
    );
  replaceContent(
    $("#protected"),
    state.protect.length > 0 && [createElement("h3", "Protected"), createElement("ul", state.protect.map(renderRow))],
  );
  showProtected(state.protect);
}

/** The edits are listed from the stored plan, so they can be removed even if the server rejects the plan. */
function showPlan() {
  const { edits } = state,
    { estimate, check, error } = review,
    violations = (check ?? estimate)?.violations ?? [];
  replaceContent(
    $("#edits"),
    edits.map((edit, index) => renderEditRow(edit, index, violations)),
    !edits.length &&
      createElement("li.empty", "No edits yet. Select a street or junction and apply one, or let the agent start."),
  );
  replaceContent(
    $("#estimate"),
    error && createElement("p.warning", `${error.message} Remove that edit, or undo the last change.`),
    edits.length > 0 && estimate && renderEstimate(estimate, violations),
  );
  evaluateButton.disabled = !edits.length || !check || violations.length > 0;
  const keptEdits = edits.filter(({ keep }) => keep);
  optimizeButton.textContent = `Let the agent ${keptEdits.some(isGivenKind) ? "mitigate the" : keptEdits.length ? "complete the" : "find a"} plan`;
  optimizeButton.classList.toggle("primary", !edits.length);
}

/** The limits on added traffic and each edit's contribution take longer, so the estimate is displayed first. */
export async function reviewPlan() {
  const current = (review = {});
  const update = (values) => Object.assign(current, values) === review && (showPlan(), true);
  showProtection();
  showPlan();
  try {
    const estimate = await requestEstimate("estimate");
    if (!estimate || !update({ estimate })) return;
    showEstimate(estimate);
    $("main").classList.toggle("estimates-withheld", Boolean(estimate.withheld));
    if (!estimate.edits.length || estimate.violations.length) return;
    if (!update({ check: await sendQuery("check") }) || estimate.withheld || current.check.violations.length) return;
    update({ contributions: (await sendQuery("contributions")).travel_time_change_pct });
  } catch (error) {
    if (error.status !== 422) throw error;
    update({ error });
  }
}

addStateListener((isQueryChanged) => (isQueryChanged ? reviewPlan() : showPlan()));
