// Inputs for the options that both a draft and a started job can set.

import { createNumberField, formatAmount, h } from "./dom.js";

const SOURCE_KINDS = { search: "search", lookup: "register", judge: "judge" };

export const listSourceNames = (job) => Object.keys(SOURCE_KINDS).flatMap((kind) => job[kind] ?? []);

/** Return checkboxes whose `getValue()` is the job's `search`, `lookup` and `judge`. */
export function createSourceSelector(job, providers) {
  const selectedNames = listSourceNames(job);
  const checkboxes = providers.map(({ name }) =>
    h("input", { type: "checkbox", checked: selectedNames.includes(name) }),
  );
  const renderChoice = ({ name, kind, price }, index) =>
    h(
      "label.choice",
      checkboxes[index],
      name,
      h("span.hint", `${SOURCE_KINDS[kind]}, ${formatAmount(price)} a request`),
    );
  function getNames(kind) {
    const names = providers.filter((provider, index) => provider.kind === kind && checkboxes[index].checked);
    return names.length > 1 ? names.map(({ name }) => name) : (names[0]?.name ?? null);
  }
  const getValue = () => Object.fromEntries(Object.keys(SOURCE_KINDS).map((kind) => [kind, getNames(kind)]));
  const element = providers.length
    ? h("fieldset", h("legend", "Sources of evidence"), h(".choices", providers.map(renderChoice)))
    : h("p.hint", "No source of evidence is set up, so the fields alone decide. Whoever runs frugalink can add one.");
  return Object.assign(element, { getValue });
}

/** The threshold is entered in percent, as the page shows probabilities. */
export function createThresholdField(job) {
  const field = createNumberField("Link above (%)", job.threshold && Number((100 * job.threshold).toPrecision(12)), {
    placeholder: "default",
    isValid: (percent) => percent >= 1 && percent < 100,
    example: "90, from 1 to below 100",
  });
  const getPercent = field.getValue;
  return Object.assign(field, { getValue: () => getPercent() && getPercent() / 100 });
}
