// The controls of the named plans, and the list of the scenario's corrections.

import { $, wrapHandler, replaceContent, createElement, createLinkButton } from "./dom.js";
import {
  addStateListener,
  changePlan,
  createPlan,
  deletePlan,
  removeCorrection,
  selectPlan,
  state,
  updatePlan,
} from "./state.js";

function showMenu() {
  const { plans, plan, edits, corrections } = state;
  replaceContent(
    $("#plans"),
    plans.map(({ id, name }) => new Option(name, id, false, id === plan.id)),
  );
  $("#plan-menu").disabled = false;
  [$("#undo").disabled, $("#redo").disabled, $("#clear").disabled] = [!plan.can_undo, !plan.can_redo, !edits.length];
  const renderRow = (correction) =>
    createElement(
      "li.row",
      createElement("span", correction.description),
      createLinkButton("Remove", () => removeCorrection(correction), {
        ariaLabel: `Remove the correction of ${correction.description}`,
      }),
    );
  $("#corrections").hidden = !corrections.length;
  replaceContent($("#corrections ul"), corrections.map(renderRow));
}

function renamePlan() {
  const name = prompt("The plan's name", state.plan.name)?.trim();
  return name && updatePlan({ name: name.slice(0, 100) });
}

const handlers = {
  "#new-plan": () => createPlan("Plan", { protect: state.protect }),
  "#copy-plan": () => createPlan(`Copy of ${state.plan.name}`, state.plan.content),
  "#rename-plan": renamePlan,
  "#delete-plan": () =>
    confirm(`Delete “${state.plan.name}”? This cannot be undone. Its SUMO results are kept.`) && deletePlan(),
  "#undo": () => updatePlan({ step: -1 }),
  "#redo": () => updatePlan({ step: 1 }),
  "#clear": () => changePlan(() => ({ edits: [] })),
};
for (const [selector, handler] of Object.entries(handlers)) $(selector).onclick = wrapHandler(handler);
$("#plans").onchange = wrapHandler(({ target }) => selectPlan(target.value));
addEventListener("keydown", (event) => {
  if (
    !(event.ctrlKey || event.metaKey) ||
    event.key.toLowerCase() !== "z" ||
    event.target.matches("input:not([type=checkbox]), textarea")
  )
    return;
  event.preventDefault();
  $(event.shiftKey ? "#redo" : "#undo").click();
});
addStateListener(showMenu);
