// The what-if page. Each panel subscribes to the state when its module is imported.

import { replaceFieldNames, wrapHandler } from "./dom.js";
import "./aerial.js";
import "./review.js";
import "./plan.js";
import "./plan_menu.js";
import "./runs.js";
import { loadState } from "./state.js";

for (const note of document.querySelectorAll(".notes .note")) note.textContent = replaceFieldNames(note.textContent);
wrapHandler(loadState)();
