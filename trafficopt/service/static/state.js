// The scenario's plans, corrections and jobs as the server stores them, and the what-if requests about the current plan.

import { callApi, sleep, waitUntilReady } from "./api.js";
import { $, replaceContent, renderProgress, showError, wrapHandler } from "./dom.js";

export const { scenario: scenarioId, revision } = $("main").dataset;
export const scenarioPath = `/scenarios/${scenarioId}`;
const RETRY_INTERVAL_MS = 1000,
  MAX_ATTEMPTS = 5;

/** `edits` and `protect` are the content of `plan`. `watched` is the id of the job in the plan's panel. */
export const state = { plans: [], plan: null, edits: [], protect: [], corrections: [], jobs: [], watched: null };
const listeners = [],
  otherTabs = new BroadcastChannel(scenarioId);
let queryKey,
  openPromise,
  pendingChange = Promise.resolve(),
  isReconnecting = false;

export const isSame = (first, second) => JSON.stringify(first) === JSON.stringify(second);
export const buildPlan = (edits) => ({ edits: edits.map(({ entry }) => entry) });
export const getProtectedSelections = () => state.protect.map(({ selection }) => selection);
/** Whether the agent takes this kind of edit, such as a closure, as a fact to mitigate. */
export const isGivenKind = ({ entry }) => $("main").dataset.givenKinds.split(" ").includes(entry.kind);
export const isPlanned = (entry) => state.edits.some((edit) => isSame(edit.entry, entry));

/** `listener` receives whether the responses to what-if requests may have changed. */
export const addStateListener = (listener) => listeners.push(listener);

/** The URL holds the plan and the selection, so that each tab keeps its own through a reload. */
export const getUrlParameter = (name) => new URLSearchParams(location.search).get(name);

export function setUrlParameters(values) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(values)) {
    if (value === null) url.searchParams.delete(name);
    else url.searchParams.set(name, value);
  }
  history.replaceState(null, "", url);
}

/** Make `planId` current, and wait until every panel has updated. */
function publishState(planId) {
  const plan = state.plans.find(({ id }) => id === planId) ?? state.plans.at(-1);
  if (plan.id !== state.plan?.id && state.plan) state.watched = null;
  Object.assign(state, { plan }, plan.content);
  setUrlParameters({ plan: plan.id });
  const previousKey = queryKey;
  queryKey = JSON.stringify([buildPlan(state.edits), getProtectedSelections(), state.corrections]);
  return Promise.all(listeners.map((listener) => listener(queryKey !== previousKey)));
}

async function fetchState() {
  [state.plans, state.corrections] = await Promise.all(
    ["plans", "corrections"].map((name) => callApi("GET", `${scenarioPath}/${name}`)),
  );
  const legacyPlan = JSON.parse(localStorage.getItem(scenarioId)); // an earlier release stored one plan in the browser
  if (state.plans.length && !legacyPlan) return;
  const { id } = await addPlan("Plan", { edits: legacyPlan?.edits, protect: legacyPlan?.protect });
  localStorage.removeItem(scenarioId);
  setUrlParameters({ plan: id });
}

/** Store a plan under `name`, followed by the first number that makes it unique. */
async function addPlan(name, content) {
  const isTaken = (candidate) => state.plans.some((plan) => plan.name === candidate);
  let uniqueName = name === "Plan" ? "Plan 1" : name;
  for (let number = 2; isTaken(uniqueName); number++) uniqueName = `${name} ${number}`;
  const plan = await callApi("POST", `${scenarioPath}/plans`, { name: uniqueName, content });
  state.plans.push(plan);
  return plan;
}

/** Run `operation` after the earlier ones, then show the plan whose id it returns, by default the current one. */
async function runOperation(operation, isChange = true) {
  const result = pendingChange.then(operation);
  pendingChange = result.catch(() => {});
  const planId = await result.catch(async (error) => {
    if (error.status) await runOperation(fetchState, false).catch(() => {});
    throw error;
  });
  if (isChange) otherTabs.postMessage("changed");
  await publishState(planId ?? getUrlParameter("plan"));
}

export const loadState = () =>
  runOperation(
    () => fetchState().catch((error) => (error.status === 422 ? fetchState() : Promise.reject(error))),
    false,
  );
export const selectPlan = (id) => publishState(id);
export const notifyOtherTabs = () => otherTabs.postMessage("changed");

export const createPlan = (name, content) =>
  runOperation(async () => {
    await fetchState();
    return (await addPlan(name.slice(0, 90), content)).id;
  });

export const deletePlan = () =>
  runOperation(async () => {
    await callApi("DELETE", `/plans/${state.plan.id}`);
    await fetchState();
  });

async function patchPlan(plan, changes) {
  const updated = await callApi("PATCH", `/plans/${plan.id}`, { revision: plan.revision, ...changes });
  state.plans = state.plans.map((other) => (other.id === plan.id ? updated : other));
}

/** Rename the plan, or undo or redo a change. It fails if the plan has changed since this tab showed it. */
export function updatePlan(changes) {
  const { id } = state.plan;
  return runOperation(() => patchPlan(state.plans.find((plan) => plan.id === id) ?? state.plan, changes));
}

/** Merge `getChanges(content)` into the plan. After another tab's change, or a lost response, it applies to the newer content. */
export function changePlan(getChanges) {
  const { id } = state.plan;
  return runOperation(async () => {
    for (let attempt = 1; ; attempt++) {
      const plan = state.plans.find((other) => other.id === id) ?? state.plan;
      try {
        await patchPlan(plan, { content: { ...plan.content, ...getChanges(plan.content) } });
        return void (state.watched = null);
      } catch (error) {
        if (error.status !== 409 || attempt === MAX_ATTEMPTS) throw error;
        await fetchState();
      }
    }
  });
}

/** An edit that the plan has already is not added again, so a retry is harmless. */
export function addEdits(...added) {
  const isNew = (edits, { entry }) => !edits.some((edit) => isSame(edit.entry, entry));
  return changePlan(({ edits }) => ({
    edits: [
      ...edits,
      ...added.filter((edit) => isNew(edits, edit)).map(({ entry, description }) => ({ entry, description })),
    ],
  }));
}

export const removeEdit = ({ entry }) =>
  changePlan(({ edits }) => ({ edits: edits.filter((edit) => !isSame(edit.entry, entry)) }));
export const removeProtection = ({ selection }) =>
  changePlan(({ protect }) => ({ protect: protect.filter((other) => !isSame(other.selection, selection)) }));

export const addCorrection = (correction) =>
  runOperation(() => sendToScenario("corrections", correction).then(fetchState));
export const removeCorrection = ({ id }) =>
  runOperation(() => callApi("DELETE", `${scenarioPath}/corrections/${id}`).then(fetchState));

function openScenario() {
  const onPoll = ({ progress }) => {
    $("#loading").hidden = false;
    replaceContent(
      $("#loading"),
      "The map is ready. Edits can be tried once the model has loaded.",
      renderProgress(progress, "Starting"),
    );
  };
  return (openPromise ??= waitUntilReady(scenarioId, onPoll)
    .then(({ facts }) => facts.revision === revision || location.reload())
    .finally(() => {
      $("#loading").hidden = true;
      openPromise = null;
    }));
}

/** The scenario is opened if the server has restarted, reloaded or evicted it. A busy scenario is asked again. */
async function sendToScenario(path, body) {
  for (let attempt = 1; ; attempt++) {
    try {
      await openScenario();
      return await callApi("POST", `${scenarioPath}/${path}`, body);
    } catch (error) {
      if (![409, 429].includes(error.status) || attempt === MAX_ATTEMPTS) throw error;
    }
  }
}

/** Send a what-if request about the current plan. */
export const sendQuery = (path, fields = {}) =>
  sendToScenario(path, { plan: buildPlan(state.edits), protect: getProtectedSelections(), ...fields });

/** Return a request function that marks `panel` as busy. It resolves to null if a later request superseded it. */
export function createRequester(panel) {
  let latestId = 0;
  return async (path, fields) => {
    const requestId = ++latestId;
    panel.ariaBusy = "true";
    try {
      const response = await sendQuery(path, fields);
      return requestId === latestId ? response : null;
    } catch (error) {
      if (requestId === latestId) throw error;
      return null;
    } finally {
      if (requestId === latestId) panel.ariaBusy = "false";
    }
  };
}

/** Wait until the server responds again, then refresh every panel. */
async function reconnect() {
  if (isReconnecting) return;
  isReconnecting = true;
  do await sleep(RETRY_INTERVAL_MS);
  while (
    await callApi("GET", scenarioPath).then(
      () => false,
      (error) => error.isOutage,
    )
  );
  [isReconnecting, queryKey] = [false, undefined];
  await wrapHandler(loadState)();
}

addEventListener("outage", reconnect);
otherTabs.onmessage = () => loadState().catch(showError);
addEventListener("focus", () => state.plan && loadState().catch(showError)); // another browser may have changed the plan
