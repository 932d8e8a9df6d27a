// The view of a draft job: its fields, provider, budget and forecast.

import { fetchJson } from "./api.js";
import {
  createActionButton,
  createNumberField,
  createSelect,
  createSpinner,
  createTile,
  formatAmount,
  formatCount,
  formatNumber,
  h,
  setChildren,
} from "./dom.js";
import { createSourceSelector, createThresholdField } from "./options.js";
import { toPageWords } from "./wording.js";

export function renderDraft(job, { providers, renderRoute }) {
  const path = `jobs/${job.id}`;
  const [fields, forecast] = [h(""), h(".stack")];
  const startButton = createActionButton(".primary", "Start", startJob);
  const optionsForm = renderOptionsForm(job, providers, updateOptions);
  let pendingSave = Promise.resolve();
  let latestForecastId = 0;

  /** Updates are saved sequentially, and Start waits for them. A rejected update renders the view again. */
  async function updateOptions(options) {
    fields.inert = Boolean(options.fields) || fields.inert;
    pendingSave = pendingSave.then(() => fetchJson("PATCH", `${path}?state=draft`, options));
    pendingSave.catch(renderRoute);
    job = await pendingSave;
    await Promise.all([options.fields && showFields(), showForecast()]);
  }

  async function showFields() {
    setChildren(
      fields,
      renderFieldsTable(job, await fetchJson("GET", `${path}/fields`), (fields) => updateOptions({ fields })),
    );
    fields.inert = false;
  }

  async function showForecast() {
    const forecastId = ++latestForecastId;
    setChildren(forecast, createSpinner("Comparing the records"));
    const response = await fetchJson("GET", `${path}/forecast`).catch((error) => ({ error }));
    if (forecastId !== latestForecastId) return;
    setChildren(forecast, response.error ? h("p.notice.error", response.error.message) : renderForecast(response, job));
    startButton.hidden = Boolean(response.error);
  }

  async function startJob() {
    if (!optionsForm.reportValidity()) return;
    await pendingSave;
    await fetchJson("POST", `${path}/resume`);
    await renderRoute();
  }

  async function discardDraft() {
    await fetchJson("DELETE", `${path}?state=draft`).catch((error) => {
      if (error.status !== 409) throw error;
      renderRoute();
      throw Object.assign(error, { message: "This job was started in the meantime, so it was not discarded." });
    });
    location.hash = "";
  }

  showFields();
  showForecast();
  return [
    h(
      "header",
      h(
        "",
        h("h1", job.name),
        h("p.hint", job.records.map((recordCount) => formatCount(recordCount, "record")).join(" and ")),
      ),
      h(".row", createActionButton("", "Discard", discardDraft), startButton),
    ),
    h("section.card", h("h2", h("span.step", "1"), "Fields to compare"), fields),
    h("section.card", h("h2", h("span.step", "2"), "Evidence and costs"), optionsForm),
    h("section.card", h("h2", h("span.step", "3"), "Forecast"), forecast),
  ];
}

function renderFieldsTable(job, { columns: [left, right], fields, kinds, problem, excluded }, saveFields) {
  const disabled = job.model === "given";

  /** Replace the declarations of `column`, and of its new partner. The other columns are still inferred. */
  function setField(column, field) {
    const isReplaced = (key) =>
      key === column ||
      key.startsWith(`${column}=`) ||
      (field && (key === field.right || key.endsWith(`=${field.right}`)));
    const key = !field || field.right === column ? column : `${column}=${field.right}`;
    const kept = Object.entries(job.fields).filter(([key]) => !isReplaced(key));
    saveFields(Object.fromEntries([...kept, [key, field?.kind ?? "ignore"]]));
  }

  function renderRow(column) {
    const field = fields.find((entry) => entry.left === column || entry.extra_left?.includes(column));
    const rightColumns = right ? Object.keys(right).map((name) => [name, name]) : [[column, "compared"]];
    const columnSelect = createSelect(
      `Partner of ${column}`,
      [["", "not compared"], ...rightColumns],
      field?.right ?? "",
      (name) => setField(column, name ? { left: column, right: name, kind: "auto" } : null),
    );
    const kind =
      field &&
      createSelect(
        `Kind of ${column}`,
        kinds.map((kind) => [kind, kind]),
        field.kind,
        (kind) => setField(column, { ...field, kind }),
      );
    return h(
      field ? "tr" : "tr.unused",
      h("td", h("strong", column), h(".examples", left[column].join(" · "))),
      h(
        "td",
        Object.assign(columnSelect, { disabled }),
        right && field && h(".examples", right[field.right].join(" · ")),
        (field?.extra_left || field?.extra_right) &&
          h(
            ".examples",
            `together: ${[...new Set([field.left, field.right, ...(field.extra_left ?? []), ...(field.extra_right ?? [])])].join(", ")}`,
          ),
      ),
      h(
        "td",
        !field && excluded[column] && h("span.hint", `left out: ${excluded[column]}`),
        kind && Object.assign(kind, { disabled }),
      ),
    );
  }

  const headerRow = h("tr", h("th", job.sources[0]), h("th", job.sources[1] ?? "Use"), h("th", "Compared as"));
  return [
    problem && h("p.notice", "No columns are paired yet. Choose below which ones hold the same thing."),
    h("table.fields", h("thead", headerRow), h("tbody", Object.keys(left).map(renderRow))),
  ];
}

function renderOptionsForm(job, providers, updateOptions) {
  const isPositive = (value) => value > 0;
  const numberFields = {
    budget: createNumberField("Budget", job.budget, { placeholder: "the most to spend" }),
    threshold: createThresholdField(job),
    fp_cost: createNumberField("A wrong link costs", job.fp_cost, { placeholder: "default", isValid: isPositive }),
    fn_cost: createNumberField("A missed link costs", job.fn_cost, { placeholder: "default", isValid: isPositive }),
  };
  for (const [name, field] of Object.entries(numberFields))
    field.onchange = () => field.input.validity.valid && updateOptions({ [name]: field.getValue() });
  const sources = createSourceSelector(job, providers);
  sources.onchange = () => updateOptions(sources.getValue());
  const updateContext = ({ target }) => updateOptions({ context: target.value.match(/[^,\s]([^,]*[^,\s])?/g) ?? [] });
  const contextInput = h("input", { value: job.context.join(", "), placeholder: "optional", onchange: updateContext });
  const { budget, ...costFields } = numberFields;
  return h(
    "form.stack",
    { onsubmit: (event) => event.preventDefault() },
    sources,
    h(
      ".inputs",
      providers.length > 0 && [budget, h("label", "Context words", contextInput)],
      Object.values(costFields),
    ),
  );
}

function renderForecast({ summary, forecast }, job) {
  const hasResults = !job.task || summary.candidates > 0; // A register has no entries before the first look-up.
  const errors = formatNumber(summary.expected_errors, 1);
  return [
    h(
      ".tiles",
      hasResults && [
        createTile(
          summary.clusters === null ? "Links" : "Clusters",
          formatNumber(summary.links ?? summary.clusters),
          h(".hint", "before any new evidence"),
        ),
        createTile(
          "In doubt",
          formatNumber(summary.in_doubt),
          h(".hint", `of ${formatCount(summary.candidates, "candidate pair")}`),
        ),
        forecast
          ? createTile(
              "Expected errors",
              `${errors} → ${formatNumber(forecast.expected_errors, 1)}`,
              h(".hint", "before and after buying"),
            )
          : createTile("Expected errors", errors, h(".hint", "wrong and missed links")),
      ],
      createTile(
        "Expected spend",
        formatAmount(forecast?.spend ?? 0),
        h(".hint", forecast?.days >= 1 ? `over ${formatCount(forecast.days, "day")}` : "within a day"),
      ),
    ),
    summary.notes.map((note) => h("p.notice", toPageWords(note))),
    forecast?.first_queries.length > 0 &&
      h(
        "",
        h("h3", "The first requests, as they would be sent"),
        h(
          "ul.queries",
          forecast.first_queries.map((query) => h("li", query)),
        ),
      ),
  ];
}
