// Starts jobs, and displays the current plan's evaluation and the table that compares all plans.

import { callApi } from "./api.js";
import {
  $,
  wrapHandler,
  formatCount,
  formatEuros,
  replaceContent,
  replaceFieldNames,
  createElement,
  formatInterval,
  createLinkButton,
  formatPercent,
  renderProgress,
  showError,
} from "./dom.js";
import { showWholePlan } from "./map.js";
import { reviewPlan } from "./plan.js";
import {
  addStateListener,
  buildPlan,
  createPlan,
  getProtectedSelections,
  isGivenKind,
  isSame,
  notifyOtherTabs,
  scenarioId,
  selectPlan,
  state,
} from "./state.js";

const POLL_INTERVAL_MS = 1000;
const TITLES = { evaluate: "Your plan", optimize: "The agent's plan" };
const STATUS_LABELS = { recommended: "Recommended", screened: "Screened" };
const isActive = (job) => job.state === "queued" || job.state === "running";
const getTitle = (job) => job.name ?? TITLES[job.kind];
const isCurrentPlan = (job) =>
  job.summary?.plan && !job.given && isSame(job.summary.plan.edits, buildPlan(state.edits).edits);
const hasCurrentCorrections = (job) =>
  isSame(
    job.corrections,
    state.corrections.map(({ id }) => id),
  );
const getFileUrl = (job, name) => `/api/jobs/${job.id}/files/${name}`;
const rowCache = new Map(); // by job id, its row and the row's inputs; a reused row preserves its expanded list
let timer,
  verdictKey,
  latestPollId = 0,
  isSubmitting = false;

async function sendAndPoll(method, path, body) {
  await callApi(method, path, body);
  notifyOtherTabs();
  await pollJobs();
}

/** Open the plan that has the job's edits, or a new one. The current plan is kept. */
async function loadJobPlan(job) {
  scrollTo(0, 0);
  $("#plan-title").focus({ preventScroll: true });
  const { plan, given } = job.summary,
    entries = [...(job.given?.edits ?? []), ...plan.edits],
    descriptions = [...(given?.descriptions ?? []), ...job.summary.descriptions];
  const edits = entries.map((entry, index) => ({ entry, description: descriptions[index] })),
    existing = state.plans.find(({ content }) => isSame(buildPlan(content.edits).edits, entries));
  await (existing ? selectPlan(existing.id) : createPlan(`Result ${job.number}`, { edits, protect: state.protect }));
  state.watched = job.id;
  showJobs();
  showWholePlan();
}

const renderCancelButton = (job, idPrefix) =>
  createLinkButton("Cancel", () => sendAndPoll("POST", `/jobs/${job.id}/cancel`), {
    id: `${idPrefix}-cancel-${job.id}`,
  });

function renderJobState(job, idPrefix) {
  if (isActive(job))
    return [
      renderProgress(job.progress, job.state === "queued" ? "Waiting in the queue" : "Starting"),
      renderCancelButton(job, idPrefix),
    ];
  return job.state === "failed"
    ? createElement("p.warning", replaceFieldNames(job.error))
    : createElement("p.quiet", "Cancelled.");
}

function renderResultLinks(job) {
  return [
    job.summary.plan.edits.length > 0 &&
      !isCurrentPlan(job) &&
      createLinkButton("Use this plan", () => loadJobPlan(job)),
    createElement("a.link", { href: getFileUrl(job, "report.html"), target: "_blank" }, "Open report"),
    createElement("a.link", { href: getFileUrl(job, "report.html"), download: "report.html" }, "Download report"),
  ];
}

/** The summary of a run whose files are unreadable may have no headline. */
const selectHeadline = ({ kpis, headline }) => headline ?? { kpis, model: "mesoscopic" };

function renderStatus({ status, recommended }) {
  return createElement(`span.chip.${recommended ? "good" : "quiet"}`, STATUS_LABELS[status] ?? "Not recommended");
}

/** The microscopic result, unless the verdict states it, the kept edits that do harm, and whether the result is outdated. */
function renderFindings(job) {
  const { micro, verdict, harmful_edits, plan, given } = job.summary,
    hasKeptEdits = job.kind === "optimize" && Boolean(job.plan);
  return [
    given &&
      createElement(
        "span.small.given",
        `Against the network with: ${given.descriptions.join("; ")}. That alone changes today's travel time by ${formatPercent(given.change_pct)}.`,
        given.recovered_pct !== null && ` The plan recovers ${Math.round(given.recovered_pct)}% of it.`,
      ),
    micro && !verdict.includes(micro.verdict) && createElement("span.small.micro", micro.verdict),
    !micro && plan.edits.length > 0 && createElement("span.small.micro", "It has no microscopic result."),
    hasKeptEdits &&
      harmful_edits.map(({ description, estimate_pct }) =>
        createElement(
          "span.small.bad.estimated-harm",
          `Estimated to do harm (${formatPercent(estimate_pct)} travel time): ${description}.`,
        ),
      ),
    !hasCurrentCorrections(job) && createElement("span.small.bad", "The corrections have changed since this ran."),
  ];
}

function renderVerdict(job) {
  const heading = createElement(
    "h3",
    job.kind === "optimize" && !isCurrentPlan(job) ? "The agent's plan" : "SUMO's evaluation",
  );
  if (job.state !== "done") return createElement("div.result", heading, renderJobState(job, "verdict"));
  const { verdict, recommended, plan } = job.summary,
    { kpis, model } = selectHeadline(job.summary),
    hasEdits = plan.edits.length > 0;
  const headline =
    hasEdits &&
    createElement(
      "p",
      createElement(`span.big.${recommended ? "good" : "quiet"}`, formatPercent(kpis.travel_time_h.change_pct)),
      `travel time, ${model}`,
      renderStatus(job.summary),
    );
  return createElement(
    "div.result.verdict",
    heading,
    headline,
    createElement("p", verdict),
    renderFindings(job),
    createElement("div.tools", renderResultLinks(job)),
  );
}

function renderRunRow(job, validation) {
  const title = createElement("b", `${job.number}. ${getTitle(job)}`);
  const deleteButton = createLinkButton(
    "Delete",
    () => confirm(`Delete result ${job.number}?`) && sendAndPoll("DELETE", `/jobs/${job.id}`),
  );
  if (job.state !== "done")
    return createElement(
      "tr",
      createElement("th", { scope: "row" }, title),
      createElement("td", { colSpan: 4 }, renderJobState(job, "row")),
      createElement("td", !isActive(job) && deleteButton),
    );
  const { recommended, descriptions, cost_eur, verdict } = job.summary,
    { kpis, model } = selectHeadline(job.summary),
    hasEdits = descriptions.length > 0;
  const renderCell = (label, ...content) => {
    const element = createElement("td", hasEdits ? content : "–");
    element.dataset.label = label;
    return element;
  };
  const renderKpi = (label, { change_pct, ci95_pct: [low, high] }) =>
    renderCell(
      label,
      createElement(`b.${high < 0 && recommended ? "good" : low > 0 ? "bad" : "quiet"}`, formatPercent(change_pct)),
      createElement("span.small", formatInterval([low, high])),
    );
  const isValidating = validation && isActive(validation);
  return createElement(
    "tr",
    createElement(
      "th",
      { scope: "row" },
      title,
      renderStatus(job.summary),
      hasEdits && createElement("span.small", `KPIs from ${model} SUMO`),
      !recommended && createElement("span.small", verdict),
      renderFindings(job),
      hasEdits &&
        createElement(
          "details",
          createElement("summary", formatCount(descriptions.length, "edit")),
          createElement(
            "ol",
            descriptions.map((text) => createElement("li", text)),
          ),
        ),
      validation &&
        (validation.state === "done"
          ? createElement("span.small", validation.summary.verdict)
          : renderJobState(validation, "row")),
    ),
    [
      renderKpi("Travel time", kpis.travel_time_h),
      renderKpi("Delay", kpis.delay_h),
      renderKpi("CO₂", kpis.co2_kg),
      renderCell("Cost", formatEuros(cost_eur)),
    ],
    createElement(
      "td",
      createElement(
        "div.tools",
        renderResultLinks(job),
        createElement("a.link", { href: getFileUrl(job, "plan.json") }, "plan.json"),
        hasEdits &&
          !isValidating &&
          validation?.state !== "done" &&
          createLinkButton("Test in other traffic", () => sendAndPoll("POST", `/jobs/${job.id}/validate`, {})),
        !isValidating && deleteButton,
      ),
    ),
  );
}

function showJobs() {
  const { jobs } = state,
    runs = jobs.filter((job) => !job.run).reverse();
  const rows = runs.map((job) => {
    const validation = jobs.findLast((other) => other.run === job.id),
      source = JSON.stringify([job, validation, isCurrentPlan(job), state.corrections]);
    if (rowCache.get(job.id)?.source !== source) rowCache.set(job.id, { source, row: renderRunRow(job, validation) });
    return rowCache.get(job.id).row;
  });
  const body = $("#runs tbody");
  if (rows.length !== body.rows.length || rows.some((row, index) => row !== body.rows[index]))
    replaceContent(body, rows);
  [$("#runs table").hidden, $("#no-runs").hidden] = [!runs.length, runs.length > 0];

  const evaluatedJob = state.edits.length > 0 && runs.find((job) => isCurrentPlan(job) && hasCurrentCorrections(job)),
    job =
      runs.find(({ id }) => id === state.watched) ??
      runs.find(
        (job) =>
          isActive(job) &&
          isSame([...(job.given?.edits ?? []), ...(job.plan?.edits ?? [])], buildPlan(state.edits).edits),
      ) ??
      evaluatedJob;
  if (job && isActive(job)) state.watched = job.id;
  const source = JSON.stringify([job, job && isCurrentPlan(job), state.corrections]);
  if (source !== verdictKey) replaceContent($("#verdict"), job && renderVerdict(job));
  verdictKey = source;
  $("#plan").classList.toggle("evaluated", Boolean(evaluatedJob));
}

const countFinishedJobs = (jobs) => jobs.filter(({ summary }) => summary).length;

/** After an outage, the state is loaded again, which restarts the polling. A response that a later one overtook is ignored. */
async function pollJobs() {
  const pollId = ++latestPollId,
    jobs = await callApi("GET", `/jobs?scenario_id=${scenarioId}`);
  if (pollId !== latestPollId) return;
  const hasNewResults = countFinishedJobs(jobs) !== countFinishedJobs(state.jobs);
  state.jobs = jobs;
  showJobs();
  clearTimeout(timer);
  if (jobs.some(isActive)) timer = setTimeout(() => pollJobs().catch(showError), POLL_INTERVAL_MS);
  if (hasNewResults && state.edits.length) await reviewPlan(); // the estimate's error and the harmful edits follow from them
}

async function submitJob(form, kind) {
  const readNumber = (name) => (form.elements[name].value === "" ? undefined : Number(form.elements[name].value));
  const { keep, given } = Object.groupBy(
    state.edits.filter(({ keep }) => keep),
    (edit) => (isGivenKind(edit) ? "given" : "keep"),
  );
  const searchOptions = {
    keep: keep && buildPlan(keep),
    given: given && buildPlan(given),
    max_edits: readNumber("max_edits"),
    sumo_runs: readNumber("sumo_runs"),
    method: form.elements.method.value,
  };
  const commonOptions = {
    name: kind === "optimize" ? `Agent, from ${state.plan.name}`.slice(0, 100) : state.plan.name,
    protect: getProtectedSelections(),
    seed: readNumber("seed"),
    language: form.elements.language.value,
    micro: form.elements.micro.checked,
  };
  const job = await callApi("POST", `/scenarios/${scenarioId}/${kind}`, {
    ...commonOptions,
    ...(kind === "optimize" ? searchOptions : { plan: buildPlan(state.edits) }),
  });
  state.watched = job.id;
  notifyOtherTabs();
  await pollJobs();
  $("#verdict").scrollIntoView({ block: "nearest" });
}

addStateListener(() => {
  showJobs();
  return pollJobs();
});
$("#run").onsubmit = wrapHandler(async ({ target: form, submitter: { value: kind } }) => {
  if (isSubmitting || !state.plan) return;
  isSubmitting = true;
  await submitJob(form, kind).finally(() => (isSubmitting = false));
});
