// The front page: choose or upload a city, and wait while it is prepared.

import { callApi, waitUntilReady } from "./api.js";
import { $, wrapHandler, formatCount, replaceContent, createElement, createLinkButton, renderProgress } from "./dom.js";

const dialog = $("dialog");

/** Navigate to the scenario that `getScenario` returns. If `isNew`, a failed or cancelled preparation deletes it. */
async function openScenario(getScenario, { isNew = false } = {}) {
  const showProgress = (progress, defaultStage) =>
    replaceContent($("#progress"), renderProgress(progress, defaultStage));
  let scenario;
  showProgress(null, "Sending");
  dialog.showModal();
  try {
    scenario = await getScenario();
    const onPoll = ({ state, progress }) => {
      showProgress(progress, state === "closed" ? "Waiting for another city to load" : "Starting");
      return dialog.open;
    };
    if (scenario.facts || (await waitUntilReady(scenario.id, onPoll))) location.assign(`/scenarios/${scenario.id}`);
    else if (isNew) await callApi("DELETE", `/scenarios/${scenario.id}`);
  } catch (error) {
    if (isNew && error.scenario) await callApi("DELETE", `/scenarios/${scenario.id}`);
    scrollTo(0, 0);
    throw error;
  } finally {
    dialog.close();
  }
}

function createScenario(fields) {
  if (!$("#options").reportValidity()) return;
  const body = new FormData();
  for (const [name, value] of [...fields, ...new FormData($("#options"))]) {
    for (const part of name === "od_filter" ? value.split(/\r?\n/).map((line) => line.trim()) : [value]) {
      if (part instanceof File ? part.name : part) body.append(name, part);
    }
  }
  return openScenario(() => callApi("POST", "/scenarios", body), { isNew: true });
}

function renderCityButton({ name, title, note }) {
  const onclick = wrapHandler(() => createScenario([["city", name]]));
  return createElement(
    "button.city",
    { type: "button", onclick },
    createElement("b", title),
    createElement("span.small", note || "From this server's data directory."),
  );
}

function renderScenarioRow(scenario) {
  const { facts, source, id } = scenario,
    title = facts?.name ?? source.city ?? source.network;
  const files = ["network", "od", "od_filter", "gtfs", "rules", "area", "country", "date"].flatMap((role) => source[role]);
  const details = [
    facts ? `${formatCount(facts.trips, "trip")}, ${facts.period}` : "not prepared yet",
    ...files,
    scenario.created.slice(0, 10),
  ];
  const deleteScenario = async () => {
    if (!confirm(`Delete ${title}, with its files and results?`)) return;
    await callApi("DELETE", `/scenarios/${id}`);
    await loadPage();
  };
  return createElement(
    "li.row",
    createElement(
      "span",
      createLinkButton(title, () => openScenario(() => scenario), { className: "link name" }),
      createElement("span.small", details.filter(Boolean).join(" · ")),
    ),
    createLinkButton("Delete", deleteScenario, { ariaLabel: `Delete ${title}` }),
  );
}

async function loadPage() {
  try {
    const [cities, scenarios] = await Promise.all([callApi("GET", "/cities"), callApi("GET", "/scenarios")]);
    replaceContent($("#cities"), cities.at_hand.map(renderCityButton));
    replaceContent($("#stored ul"), scenarios.reverse().map(renderScenarioRow));
    [$("#place").hidden, $("#stored").hidden] = [!cities.download, !scenarios.length];
    [$("#choices").hidden, $("#sign-in").hidden] = [false, true];
  } catch (error) {
    if (error.status !== 401) throw error;
    $("#sign-in").hidden = false;
    $("#sign-in input").focus();
  }
}

$("#place").onsubmit = $("#upload").onsubmit = wrapHandler((event) => createScenario(new FormData(event.target)));
$("#options").onsubmit = (event) => event.preventDefault();
$("#sign-in").onsubmit = wrapHandler(async (event) => {
  await callApi("POST", "/session", undefined, { Authorization: `Bearer ${event.target.token.value}` }).catch(
    (error) => {
      throw error.status === 401 ? new Error("That is not this server's token.") : error;
    },
  );
  await loadPage();
});
wrapHandler(loadPage)();
