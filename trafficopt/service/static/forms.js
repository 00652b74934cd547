// Renders the forms that the server describes: an edit's parameters, or a correction.

import { createElement, rephraseError, replaceContent } from "./dom.js";

// A panel is rendered again after every change of the plan, and after an outage. These keep what the user has entered.
const draftValues = new Map(),
  openKeys = new Set();

/** A <details> that stays open when it is rendered again with the same `key`. */
export function createDetails(selector, key, summary, ...content) {
  const details = createElement(
    `details${selector}`,
    { open: openKeys.has(key) },
    createElement("summary", summary),
    content,
  );
  details.addEventListener("toggle", () => openKeys[details.open ? "add" : "delete"](key));
  return details;
}

function createControl(tag, key, properties, ...children) {
  const control = createElement(tag, properties, children),
    property = control.type === "checkbox" ? "checked" : "value";
  if (draftValues.has(key)) control[property] = draftValues.get(key);
  control.oninput = () => draftValues.set(key, control[property]);
  return control;
}

/** Return the field's `element`, and `read`, which returns its value or undefined. */
function renderField(
  { name, label, type, value, is_required: required, minimum, maximum, choices, items, separator, hint },
  formKey,
) {
  const key = `${formKey} ${name}`,
    hintElement = hint && createElement("small", hint);
  const createGroup = (children) =>
    createElement("fieldset", { name }, createElement("legend", label), hintElement, children);
  if (type === "list") {
    const fields = items.map((item) => renderField(item, key)),
      readAll = () => fields.map(({ read }) => read());
    return {
      element: createGroup(
        createElement(
          "div.fields",
          fields.map(({ element }) => element),
        ),
      ),
      read: () => (separator ? readAll().join(separator) : readAll()),
    };
  }
  if (type === "choices") {
    const boxes = choices.map((_, index) => createControl("input", `${key} ${index}`, { type: "checkbox" }));
    const read = () =>
      boxes.some((box) => box.checked)
        ? choices.filter((_, index) => boxes[index].checked).map((choice) => choice.value)
        : undefined;
    return {
      element: createGroup(boxes.map((box, index) => createElement("label.tick", box, choices[index].label))),
      read,
    };
  }
  if (type === "boolean") {
    const box = createControl("input", key, { type: "checkbox", name, checked: value });
    return { element: createElement("label.tick", box, label), read: () => box.checked };
  }
  if (type === "choice") {
    const options = choices.map((choice, index) => new Option(choice.label, index, false, choice.value === value));
    const select = createControl("select", key, { name, required }, value === null && new Option("", ""), options);
    return { element: createElement("label", label, hintElement, select), read: () => choices[select.value]?.value };
  }
  const input = createControl("input", key, {
    type,
    name,
    required,
    value: value ?? "",
    step: "any",
    min: minimum ?? "",
    max: maximum ?? "",
  });
  const read = () => (input.value === "" ? undefined : type === "number" ? input.valueAsNumber : input.value);
  return { element: createElement("label", label, hintElement, input), read };
}

/** Render a form. `onSubmit` receives its result, and may return content to show below it. Without fields it is a button. */
export function renderForm({ title, fixed, fields }, submitLabel, onSubmit, context = "") {
  const key = JSON.stringify([title, fixed, context]),
    rendered = fields.map((field) => renderField(field, key));
  const output = createElement("div.output", { role: "status" }),
    button = createElement(fields.length ? "button.primary" : "button", fields.length ? submitLabel : title);
  const form = createElement(
    "form",
    rendered.map(({ element }) => element),
    button,
  );
  form.onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    try {
      const values = Object.fromEntries(fields.map(({ name }, index) => [name, rendered[index].read()]));
      const content = await onSubmit({ ...fixed, ...values });
      replaceContent(output, content);
      if (!content) openKeys.delete(key);
    } catch (error) {
      replaceContent(output, createElement("p.warning", rephraseError(error.message, form)));
    } finally {
      button.disabled = false;
    }
  };
  return fields.length ? createDetails(".form", key, title, form, output) : createElement("div.action", form, output);
}
