// Creates elements and formats values. Names come from users' files, so strings enter the page only as text.

export const $ = (selector) => document.querySelector(selector);

const filterChildren = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `createElement("p.small", { onclick }, "text")`. The properties are optional, and a falsy child is skipped. */
export function createElement(selector, ...rest) {
  const [tag, ...classes] = selector.split("."),
    element = document.createElement(tag);
  element.classList.add(...classes);
  if (rest[0]?.constructor === Object) Object.assign(element, rest.shift());
  element.append(...filterChildren(rest));
  return element;
}

/** Replace an element's content, and restore the focus to the control with the same id. */
export function replaceContent(parent, ...children) {
  const focusedId = parent.contains(document.activeElement) && document.activeElement.id;
  parent.replaceChildren(...filterChildren(children));
  if (focusedId) document.getElementById(focusedId)?.focus({ preventScroll: true });
}

/** Open the sections that contain `control`. */
function revealControl(control) {
  for (let details = control; (details = details.parentElement.closest("details"));) details.open = true;
}

const FRONT_PAGE_LABELS = new Map(Object.entries(JSON.parse(document.body.dataset.fieldLabels)));

/** Return `message` with labels in place of the names of fields. `onControl` receives each of those that `root` has. */
export function replaceFieldNames(message, root = document, onControl = () => {}) {
  return message.replace(/"(\w+)"|(?<=^|\. )([a-z_]+)(?=: invalid value|: required key)/g, (text, quotedName, key) => {
    const name = quotedName ?? key,
      control = root.querySelector(`[name="${name}"]`),
      label = [...(control?.labels?.[0]?.childNodes ?? [])].find((node) => node.nodeType === Node.TEXT_NODE);
    if (!label) return FRONT_PAGE_LABELS.has(name) ? `“${FRONT_PAGE_LABELS.get(name)}” on the front page` : text;
    onControl(control);
    return `“${label.textContent.trim()}”`;
  });
}

/** As `replaceFieldNames`, but also reveal those fields, and focus the first. */
export function rephraseError(message, root = document) {
  const controls = [],
    text = replaceFieldNames(message, root, (control) => controls.push(control));
  controls.forEach(revealControl);
  controls[0]?.focus();
  return text;
}

export function showError(error) {
  Object.assign($("#error"), { textContent: error ? rephraseError(error.message) : "", hidden: !error });
}

// A browser cannot show the message of an invalid field in a closed section.
addEventListener("invalid", ({ target }) => revealControl(target), true);

/** Wrap an event handler, so that its error is displayed. */
export const wrapHandler = (handler) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  showError(null);
  try {
    await handler(event);
  } catch (error) {
    showError(error);
  }
};

export const createLinkButton = (label, handler, properties = {}) =>
  createElement("button.link", { type: "button", onclick: wrapHandler(handler), ...properties }, label);

export const formatInteger = (value) => Math.round(value).toLocaleString("en");
export const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;
export const formatLength = (length) =>
  length < 1000 ? `${formatInteger(length)} m` : `${(length / 1000).toFixed(1)} km`;
export const formatEuros = (amount) => `€${formatInteger(amount)}`;
export const formatPercent = (value) =>
  `${value <= -0.005 ? "−" : value >= 0.005 ? "+" : ""}${Math.abs(value).toFixed(2)}%`;
export const formatInterval = ([low, high]) => `${formatPercent(low)} to ${formatPercent(high)}`;

/** The stage and its progress bar, which is indeterminate until some work is complete. */
export function renderProgress(progress, defaultStage) {
  const remainingS = progress?.left_s,
    stage = progress?.stage ?? defaultStage;
  const remainingText =
    remainingS > 90 ? `${formatInteger(remainingS / 60)} min` : `${Math.max(5, 5 * Math.round(remainingS / 5))} s`;
  return [
    createElement(
      "div.row",
      createElement("span", stage),
      remainingS > 0 && createElement("span.small", `about ${remainingText} left`.replaceAll(" ", "\u00a0")),
    ),
    createElement("progress", { ariaLabel: stage, ...(progress?.done && { value: progress.done }) }),
  ];
}
