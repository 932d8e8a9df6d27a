// The settings tab of a started job.

import { fetchJson } from "./api.js";
import {
  createActionButton,
  createForm,
  createNumberField,
  formatAmount,
  formatCount,
  h,
  setChildren,
  showToast,
} from "./dom.js";
import { buildUploadBody, createFilePicker } from "./file_picker.js";
import { createSourceSelector, createThresholdField, listSourceNames } from "./options.js";

const sumRecords = (job) => job.records.reduce((sum, count) => sum + count);

export function renderSettingsTab(job, context) {
  const cards = [
    renderBudgetCard,
    renderNameCard,
    renderThresholdCard,
    renderAddRecordsCard,
    job.records.length === 2 && renderOpenRefineCard,
    renderDeleteCard,
  ];
  return h(
    ".columns",
    cards.filter(Boolean).map((renderCard) => h("section.card.stack", renderCard(job, context))),
  );
}

function renderBudgetCard(job, { providers, sendJobRequest }) {
  const [sources, budget] = [createSourceSelector(job, providers), createNumberField("Total budget", job.budget)];
  budget.input.required = job.budget !== null;
  async function continueBuying() {
    const changes = { ...sources.getValue(), budget: budget.getValue() };
    const { state } = await sendJobRequest("PATCH", "", changes);
    if (["paused", "failed"].includes(state)) await sendJobRequest("POST", "/resume");
    if (state === "done") showToast("Nothing has changed. Raise the budget or select another source.");
    else
      showToast(
        listSourceNames(job).length ? "The job continues." : "No source is selected, so nothing more is bought.",
      );
  }
  return [
    h("h2", "Buy more evidence"),
    providers.length ? createForm("Continue buying evidence", continueBuying, sources, budget) : sources,
  ];
}

function renderNameCard(job, { sendJobRequest }) {
  const input = h("input", { value: job.name, required: true, maxLength: 300, pattern: ".*\\S.*" });
  async function renameJob() {
    await sendJobRequest("PATCH", "", { name: input.value.trim() });
    showToast("The job was renamed.");
  }
  return [h("h2", "Rename the job"), createForm("Rename", renameJob, h("label", "Name", input))];
}

function renderThresholdCard(job, { sendJobRequest }) {
  const threshold = createThresholdField(job);
  async function saveThreshold() {
    await sendJobRequest("PATCH", "", { threshold: threshold.getValue() });
    showToast("The threshold was saved.");
  }
  return [
    h("h2", "Change the threshold"),
    h(
      "p.hint",
      "A higher one gives fewer wrong links and more missed ones. The job may then use the rest of its budget.",
    ),
    createForm("Apply", saveThreshold, threshold),
  ];
}

function renderAddRecordsCard(job, { sendJobRequest }) {
  const panel = h(".stack");
  function showForm() {
    const entries = job.sources.map((source, index) => [
      ["left", "right"][index],
      createFilePicker(job.parts ? "Add another file" : `Add to ${source}`, "Only the new records", {
        hasKeyChoice: false,
      }),
    ]);
    async function addRecords() {
      if (!entries.some(([, picker]) => picker.getFile()))
        return showToast("Choose a file with the new records first.");
      const previousCount = sumRecords(job);
      await sendJobRequest("POST", "/records", await buildUploadBody(entries));
      showForm();
      showToast(`${formatCount(sumRecords(job) - previousCount, "record")} added.`);
    }
    setChildren(
      panel,
      createForm(
        "Add",
        addRecords,
        entries.map(([, picker]) => picker),
      ),
    );
  }
  showForm();
  return [h("h2", "Add records"), panel];
}

function renderOpenRefineCard(job, { sendJobRequest }) {
  const urlInput = h("input", { readOnly: true, ariaLabel: "Service address", onfocus: () => urlInput.select() });
  const [spendNote, budget] = [
    h("p.hint"),
    createNumberField("The most that its queries may spend", job.reconcile_budget),
  ];
  fetchJson("GET", `jobs/${job.id}/reconciliation`).then(({ url, spent }) => {
    urlInput.value = url;
    setChildren(spendNote, spent > 0 && `Its queries have spent ${formatAmount(spent)}.`);
  });
  async function saveBudget() {
    await sendJobRequest("PATCH", "", { reconcile_budget: budget.getValue() ?? 0 });
    showToast("The budget for OpenRefine was saved.");
  }
  return [
    h("h2", "Reconcile from OpenRefine"),
    h("p.hint", `Add this address as a standard service. Whoever has it can search ${job.sources[1]}.`),
    urlInput,
    listSourceNames(job).length > 0 && createForm("Save", saveBudget, budget),
    spendNote,
  ];
}

function renderDeleteCard(job) {
  async function deleteJob() {
    if (!confirm(`Delete "${job.name}", with its records, answers and results?`)) return;
    await fetchJson("DELETE", `jobs/${job.id}`);
    location.hash = "";
  }
  return [
    h("h2", "Delete the job"),
    h("p.hint", "Its records, answers and results are removed. What it bought stays in the store, free to other jobs."),
    h(".row", createActionButton(".danger", "Delete", deleteJob)),
  ];
}
