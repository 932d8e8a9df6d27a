// Element builders. Strings become text nodes, so a name or snippet is never parsed as markup.

/** Hyperscript: h("p.note", {title: "…", onclick: f}, child, …). The properties object is optional. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return setChildren(element, children);
}

export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export function createSelect(label, options, value, onchange) {
  const optionElements = options.map(([key, text]) => h("option", { value: key, selected: key === value }, text));
  return h("select", { ariaLabel: label, onchange: (event) => onchange(event.target.value) }, optionElements);
}

export function createBar(fraction, className = "") {
  const indicator = h(`span.${className}`);
  indicator.style.width = `${100 * Math.min(Math.max(fraction || 0, 0), 1)}%`;
  return h(".bar", indicator);
}

export const createTile = (label, value, ...details) => h(".tile", h(".label", label), h(".value", value), details);
export const createSpinner = (text) => h("p.busy", { role: "status" }, text);
export const formatNumber = (value, digits = 0) =>
  value?.toLocaleString("en", { maximumFractionDigits: digits }) ?? "–";
/** Amounts keep their significant digits, because a price can be a small fraction of a unit. */
export const formatAmount = (value) =>
  value.toLocaleString("en", {
    maximumSignificantDigits: 4,
    maximumFractionDigits: 2,
    roundingPriority: "morePrecision",
  });
export const formatCount = (value, noun) => `${formatNumber(value, 1)} ${noun}${value === 1 ? "" : "s"}`;
export const formatPercent = (probability) => `${formatNumber(100 * probability, 1)}%`;
export const formatTime = (isoTime) =>
  new Date(isoTime).toLocaleString("en-GB", { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" });

let toastTimer;
/** The toast moves into an open dialog, because everything outside a modal dialog is inert. */
export function showToast(...content) {
  const toast = document.getElementById("toast") ?? h("", { id: "toast", role: "alert" });
  (document.querySelector("dialog[open]") ?? document.body).append(toast);
  setChildren(toast, content).hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), 12_000);
}

/** Return a button that is disabled while `onClick` runs. */
export function createActionButton(selector, label, onClick) {
  const button = h(`button${selector}`, { type: "button" }, label);
  button.onclick = async () => {
    button.disabled = true;
    try {
      await onClick();
    } finally {
      button.disabled = false;
    }
  };
  return button;
}

/** Return a form whose first button submits it, once its inputs are valid. */
export function createForm(label, onSubmit, ...inputs) {
  const button = createActionButton("", label, () => form.reportValidity() && onSubmit());
  const form = h("form.stack", inputs, h(".row", Object.assign(button, { type: "submit" })));
  form.onsubmit = (event) => event.preventDefault();
  return form;
}

/**
 * Return a labelled input whose `getValue()` is a number, or null if it is empty. It is a text input, because a number
 * input reports text that it cannot parse as empty.
 */
export function createNumberField(
  label,
  value,
  { placeholder = "", isValid = () => true, example = "250 or 0.5" } = {},
) {
  const input = h("input", { inputMode: "decimal", value: value ?? "", placeholder, autocomplete: "off" });
  const message = h("span.problem", { role: "alert" });
  const getValue = () => (input.value.trim() ? Number(input.value) : null);
  input.oninput = () => {
    const isNumber = /^\s*(\d+\.?\d*|\.\d+)(e-\d+)?\s*$/.test(input.value) && isValid(getValue());
    input.setCustomValidity(isNumber || getValue() === null ? "" : `Enter a number such as ${example}.`);
    input.ariaInvalid = !input.validity.valid;
    setChildren(message, input.validationMessage);
  };
  return Object.assign(h(".field", h("label", label, input), message), { getValue, input });
}
