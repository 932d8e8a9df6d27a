// The view of a started job: its live metrics, controls and tabs.

import { renderAnswersTab } from "./answers.js";
import { downloadFile, fetchJson, watchJob } from "./api.js";
import {
  createActionButton,
  createBar,
  createTile,
  formatAmount,
  formatCount,
  formatNumber,
  formatTime,
  h,
  setChildren,
} from "./dom.js";
import { renderFilesTab, renderRulesTab } from "./files.js";
import { ACTIVE_STATES, isDeduplication } from "./job_state.js";
import { listSourceNames } from "./options.js";
import { renderResultsTab } from "./results.js";
import { renderReviewTab } from "./review.js";
import { renderSettingsTab } from "./settings.js";
import { toPageWords } from "./wording.js";

const RECONNECT_DELAY_MS = 2000;
const STOP_REASONS = { settled: "nothing more is worth its price", budget: "the budget is used up" };
const TABS = {
  review: ["Review", renderReviewTab],
  results: ["Results", renderResultsTab],
  answers: ["Answers", renderAnswersTab],
  files: ["Files", renderFilesTab],
  rules: ["Rules", renderRulesTab],
  settings: ["Settings", renderSettingsTab],
};

/** Tabs listen to `jobEvents` for "update" (any change) and "results" (the links or answers may have changed). */
export function renderJob(job, context) {
  const [path, jobEvents] = [`jobs/${job.id}`, new EventTarget()];
  const [title, controls, metrics, panel] = [h(""), h(".row"), h(".stack"), h("")];
  const tabs = h("nav.tabs", { ariaLabel: "Views of the job" });
  let [tabController, rendered, streamController] = [null, {}, null];

  /** Send a request that changes the job, and return its response once the job's figures are up to date. */
  async function sendJobRequest(method, pathSuffix, body) {
    const response = await fetchJson(method, path + pathSuffix, body);
    streamController?.abort(); // Its buffered events may be older than the next response.
    updateView(await fetchJson("GET", path).finally(() => void streamEvents()));
    return response;
  }

  /** The stream ends with the job. Reconnecting then detects changes by other clients, and a lost connection. */
  async function streamEvents() {
    streamController?.abort();
    const signal = AbortSignal.any([context.signal, (streamController = new AbortController()).signal]);
    if (!document.hidden)
      await watchJob(job.id, updateView, signal).catch((error) => error.status === 404 && context.renderRoute());
    setTimeout(() => signal.aborted || streamEvents(), RECONNECT_DELAY_MS);
  }

  function hasChanged(name, ...values) {
    const previous = rendered[name];
    return (rendered[name] = JSON.stringify(values)) !== previous;
  }

  function updateView(latest) {
    if (!hasChanged("job", latest)) return;
    for (const key of Object.keys(job)) if (!(key in latest)) delete job[key];
    Object.assign(job, latest);
    setChildren(title, h("h1", job.name), h("p.hint", h(`span.badge.${job.state}`, job.state), describeJob(job)));
    setChildren(metrics, renderMetrics(job));
    if (hasChanged("controls", job.state, job.name)) {
      setChildren(controls, renderControls(job, sendJobRequest));
      context.refreshSidebar().catch(() => {});
    }
    jobEvents.dispatchEvent(new Event("update"));
    if (hasChanged("results", job.summary, job.answers, job.learning, job.state === "done")) notifyResults();
  }

  const notifyResults = () => jobEvents.dispatchEvent(new Event("results"));

  function openTab(key) {
    tabController?.abort();
    const signal = AbortSignal.any([context.signal, (tabController = new AbortController()).signal]);
    for (const button of tabs.children) button.ariaCurrent = button.value === key ? "page" : null;
    history.replaceState(null, "", `#job=${job.id}${key === "review" ? "" : `&tab=${key}`}`);
    setChildren(panel, TABS[key][1](job, { ...context, signal, sendJobRequest, jobEvents, notifyResults }));
  }

  const requestedTab = new URLSearchParams(location.hash.slice(1)).get("tab");
  setChildren(
    tabs,
    Object.entries(TABS).map(([value, [label]]) => h("button", { value, onclick: () => openTab(value) }, label)),
  );
  updateView({ ...job });
  openTab(Object.hasOwn(TABS, requestedTab) ? requestedTab : "review");
  streamEvents();
  // A browser allows six connections to a host, so a hidden tab must not hold one.
  document.addEventListener("visibilitychange", streamEvents, { signal: context.signal });
  return [h("header", title, controls), metrics, tabs, panel];
}

function describeJob(job) {
  const sizes = `${job.records.map((recordCount) => formatNumber(recordCount)).join(" and ")} records`;
  if (job.waiting_until) return `${sizes} · the source is available again on ${formatTime(job.waiting_until)}`;
  const activity = job.stage ?? (job.state === "done" && STOP_REASONS[job.spending?.ending]);
  return activity ? `${sizes} · ${activity}` : sizes;
}

function renderControls(job, sendJobRequest) {
  const outputName = isDeduplication(job) ? "clusters" : "links";
  const isResumable = ["paused", "failed"].includes(job.state);
  const cancelJob = () =>
    confirm("Cancel this job permanently? Its results so far stay.") && sendJobRequest("POST", "/cancel");
  return [
    ACTIVE_STATES.includes(job.state) && createActionButton("", "Pause", () => sendJobRequest("POST", "/pause")),
    isResumable && createActionButton("", "Resume", () => sendJobRequest("POST", "/resume")),
    (isResumable || ACTIVE_STATES.includes(job.state)) && createActionButton("", "Cancel", cancelJob),
    createActionButton(".primary", `Download ${outputName}${job.state === "done" ? "" : " so far"}`, () =>
      downloadFile(job, `${outputName}.csv`),
    ),
  ];
}

function renderMetrics({ summary, spending, ...job }) {
  const spent = [formatAmount(job.spent), job.budget !== null && h("small", ` of ${formatAmount(job.budget)}`)];
  const sourceNames = listSourceNames(job);
  return [
    h(
      ".tiles",
      createTile(isDeduplication(job) ? "Clusters" : "Links", formatNumber(summary?.links ?? summary?.clusters)),
      createTile("Pairs in doubt", formatNumber(summary?.in_doubt)),
      createTile("Expected errors", formatNumber(summary?.expected_errors, 1)),
      createTile(
        sourceNames.length === 1 ? `Spent at ${sourceNames[0]}` : "Spent",
        spent,
        job.budget > 0 && createBar(job.spent / job.budget, "spend"),
      ),
    ),
    job.error && h("p.notice.error", toPageWords(job.error)),
    (job.failed_attempts > 0 || spending?.failed > 0) && h("p.notice", describeFailures(job, spending)),
    summary?.notes.map((note) => h("p.notice", toPageWords(note, {}))),
  ];
}

function describeFailures(job, spending) {
  const sentences = [
    job.failed_attempts > 0 &&
      `${formatCount(job.failed_attempts, "attempt")} to buy evidence failed, at a cost of ${formatAmount(job.failed_cost ?? 0)}.`,
    spending?.failed > 0 && `${formatCount(spending.failed, "request")} never succeeded: ${spending.last_error}`,
  ];
  return sentences.filter(Boolean).join(" ");
}
