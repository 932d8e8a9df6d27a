// The entry point: the sidebar with jobs and quotas, and the router that selects a view from the URL fragment.

import { fetchJson, storeToken } from "./api.js";
import { createBar, setChildren, h, formatTime, formatNumber, showToast } from "./dom.js";
import { renderDraft } from "./draft.js";
import { renderJob } from "./job.js";
import { renderUploadForm } from "./upload.js";

const REFRESH_INTERVAL_MS = 3000;
const JOBS_PER_PAGE = 30;
const MAX_JOBS_PER_REQUEST = 1000;
const [menuButton, jobFilter] = ["menu", "job-filter"].map((id) => document.getElementById(id));
const main = document.getElementById("main");
const getSelectedJobId = () => location.hash.match(/^#job=(\w+)/)?.[1];
let viewController = new AbortController();
let [renderedJobsKey, visibleJobCount, latestRefreshId] = [null, JOBS_PER_PAGE, 0];

async function renderRoute() {
  if (storeToken(location.hash)) history.replaceState(null, "", location.pathname);
  viewController.abort();
  menuButton.ariaExpanded = false;
  const { signal } = (viewController = new AbortController());
  try {
    const providers = await refreshSidebar();
    const job = getSelectedJobId() && (await fetchJson("GET", `jobs/${getSelectedJobId()}`));
    if (signal.aborted) return;
    const context = { providers, signal, refreshSidebar, renderRoute };
    setChildren(
      main,
      !job ? renderUploadForm(context) : job.state === "draft" ? renderDraft(job, context) : renderJob(job, context),
    );
    document.title = job ? `${job.name} · frugalink` : "frugalink";
  } catch (error) {
    setChildren(main, error.status === 401 ? renderTokenForm() : h("p.notice.error", error.message));
    if (error.status === 0) setTimeout(() => signal.aborted || renderRoute(), REFRESH_INTERVAL_MS);
  }
}

async function fetchVisibleJobs() {
  const jobs = [];
  while (true) {
    const limit = Math.min(visibleJobCount - jobs.length, MAX_JOBS_PER_REQUEST);
    const page = await fetchJson(
      "GET",
      `jobs?${new URLSearchParams({ q: jobFilter.value, offset: jobs.length, limit })}`,
    );
    jobs.push(...page.jobs);
    if (jobs.length >= Math.min(visibleJobCount, page.total)) return { jobs, total: page.total };
  }
}

async function refreshSidebar() {
  const refreshId = ++latestRefreshId;
  const [{ jobs, total }, { providers }] = await Promise.all([fetchVisibleJobs(), fetchJson("GET", "providers")]);
  if (refreshId !== latestRefreshId) return providers;
  // Rendering unchanged links again would make them lose keyboard focus.
  const jobsKey = JSON.stringify([getSelectedJobId(), total, jobs.map((job) => [job.id, job.name, job.state])]);
  if (jobsKey !== renderedJobsKey) {
    const showMore = () => ((visibleJobCount += JOBS_PER_PAGE), refreshSidebar());
    const moreButton = h(
      "button.more",
      { onclick: showMore },
      `Show more (${formatNumber(total - jobs.length)} older)`,
    );
    setChildren(document.getElementById("jobs"), jobs.map(renderJobLink), total > jobs.length && moreButton);
  }
  renderedJobsKey = jobsKey;
  jobFilter.hidden = total < 8 && !jobFilter.value && document.activeElement !== jobFilter;
  setChildren(document.getElementById("providers"), providers.map(renderProvider));
  return providers;
}

function renderJobLink(job) {
  return h(
    "a",
    { href: `#job=${job.id}`, ariaCurrent: job.id === getSelectedJobId() ? "page" : null, title: job.name },
    h(`span.dot.${job.state}`),
    h("span.name", job.name),
    h("span.hint", `${job.state} · ${formatTime(job.created)}`),
  );
}

function renderProvider({ name, quota, quota_left: remaining, resets_at: resetTime, requests }) {
  if (remaining === null)
    return h("", h("strong", name), h(".hint", `no quota · ${formatNumber(requests)} requests so far`));
  return h(
    "",
    h(".spread", h("strong", name), h("span", `${formatNumber(remaining)} left`)),
    quota && createBar(remaining / quota.limit),
    h(".hint", quota && `${formatNumber(quota.limit)} a ${quota.per} · `, `resets ${formatTime(resetTime)}`),
  );
}

function renderTokenForm() {
  const input = h("input", { type: "password", ariaLabel: "Link or token", required: true });
  function submitToken(event) {
    event.preventDefault();
    if (storeToken(input.value) || storeToken(`token=${input.value.trim()}`)) renderRoute();
  }
  return h(
    ".welcome",
    h("h1", "This page needs its access link"),
    h("p.lead", "Open the link that ", h("code", "frugalink serve"), " printed, or paste it here."),
    h("form.row", { onsubmit: submitToken }, input, h("button.primary", "Open")),
  );
}

addEventListener("unhandledrejection", (event) => {
  if (event.reason.name !== "AbortError") showToast(event.reason.message);
  if ("status" in event.reason || event.reason.name === "AbortError") event.preventDefault(); // Not a script error.
});
// The second click of a double click would act on whatever has replaced the first one's target.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button:not(.repeatable)")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
addEventListener(
  "keydown",
  (event) => event.repeat && event.target.matches("button") && event.key === "Enter" && event.preventDefault(),
);
menuButton.onclick = () => (menuButton.ariaExpanded = menuButton.ariaExpanded !== "true");
jobFilter.oninput = refreshSidebar;
addEventListener("hashchange", renderRoute);
setInterval(() => document.hidden || refreshSidebar().catch(() => {}), REFRESH_INTERVAL_MS);
renderRoute();
