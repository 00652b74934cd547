// The scenario's aerial layer: its checkbox on the map, and the dialog that sets its source.

import { callApi } from "./api.js";
import { $, createElement, createLinkButton, rephraseError } from "./dom.js";
import { addTileLayer, isGeoreferenced } from "./map.js";
import { getUrlParameter, scenarioPath, setUrlParameters } from "./state.js";

const FAILURE_TEXT = "The aerial layer could not be loaded. Check its address under “Source”, and the access to it.";
const layer = JSON.parse($("main").dataset.aerialLayer),
  dialog = $("#aerial"),
  checkbox = createElement("input", { type: "checkbox", autocomplete: "off" });

/** The page's content security policy names the layer's origin, so a new source needs a reload. */
async function saveSource(event) {
  if (event.submitter.formMethod === "dialog") return;
  event.preventDefault();
  const [url, credit] = ["url", "credit"].map((name) => event.target.elements[name].value.trim());
  try {
    await callApi("PUT", `${scenarioPath}/aerial-layer`, { url, credit });
    setUrlParameters({ aerial: url ? "on" : null });
    location.reload();
  } catch (error) {
    Object.assign($("#aerial .warning"), { textContent: rephraseError(error.message, dialog), hidden: false });
  }
}

function showLayerControls() {
  const creditElement = createElement("span", { hidden: true }, ` Aerial: ${layer.credit}`);
  $("#map .credit").append(creditElement);
  $("#map .basemap").append(createLinkButton("Source", () => dialog.showModal()));
  checkbox.title = `Loads images from ${layer.origin}`;
  addTileLayer(layer.url, checkbox, creditElement, FAILURE_TEXT);
  checkbox.addEventListener("change", () => setUrlParameters({ aerial: checkbox.checked ? "on" : null }));
  if (getUrlParameter("aerial")) checkbox.click();
}

if (isGeoreferenced) {
  $("#map .basemap").append(createElement("label", checkbox, "Aerial"));
  $("#aerial form").onsubmit = saveSource;
  if (layer) showLayerControls();
  else
    checkbox.onclick = (event) => {
      event.preventDefault();
      dialog.showModal();
    };
}
