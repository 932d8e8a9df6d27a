// The answers tab, and the edits of answers that other views share.

import { fetchJobJson } from "./api.js";
import { createActionButton, formatCount, h, setChildren, showToast } from "./dom.js";
import { isDeduplication } from "./job_state.js";
import { createPagedList } from "./paged_list.js";
import { renderRecordSummary } from "./pair.js";

const LABELS = [
  ["match", "Match"],
  ["no match", "No match"],
  ["unsure", "Unsure"],
];

/** Send an edit whose response reverts it, and confirm it with a toast that offers to do so. */
export async function editAnswers(
  { sendJobRequest, notifyResults },
  method,
  route,
  body,
  message = "The answer was saved.",
) {
  const reversal = await sendJobRequest(method, route, body).finally(notifyResults);
  async function undoEdit() {
    await sendJobRequest("PATCH", "/answers", reversal).finally(notifyResults);
    showToast("The change was undone.");
  }
  showToast(message, createActionButton("", "Undo", undoEdit));
}

/** Return one toggle button for each label. Pressing the current one again removes the answer. */
export function createLabelButtons(groupLabel, currentLabel, onChange) {
  const renderButton = ([label, text]) =>
    Object.assign(
      createActionButton("", text, () => onChange(label === currentLabel ? null : label)),
      { ariaPressed: label === currentLabel },
    );
  return h(".row.segments", { role: "group", ariaLabel: groupLabel }, LABELS.map(renderButton));
}

/** Return the Learn button and a line that reports the last training. `runTraining` gets the function that trains. */
export function createLearningControls(job, { sendJobRequest, jobEvents, signal }, runTraining = (train) => train()) {
  const status = h("p.hint.learning", { role: "status" });
  const isLearning = () => job.lesson > 0 && !job.learning && ["queued", "running"].includes(job.state);

  async function train() {
    await sendJobRequest("POST", "/learn");
    while (isLearning()) await new Promise((resolve) => jobEvents.addEventListener("update", resolve, { once: true }));
  }

  function showStatus() {
    const { answers, added, removed } = job.learning ?? {};
    const noun = isDeduplication(job) ? "linked pair" : "link";
    const changes =
      added || removed
        ? `${formatCount(added, noun)} added, ${removed.toLocaleString("en")} removed`
        : `no ${noun} changed`;
    const source = answers ? `Learned from ${formatCount(answers, "answer")}` : "Learned again without answers";
    setChildren(status, isLearning() ? "Learning…" : job.learning && `${source}: ${changes}.`);
    button.hidden = job.model === "given" || job.state === "cancelled";
  }

  const button = createActionButton("", "Learn from answers", () => runTraining(train));
  jobEvents.addEventListener("update", showStatus, { signal });
  showStatus();
  return { button, status };
}

export function renderAnswersTab(job, context) {
  function renderAnswer({ left, right, label }) {
    const changeLabel = (label) =>
      editAnswers(
        context,
        "PATCH",
        "/answers",
        { answers: [{ left_id: left.id, right_id: right.id, label }] },
        label ? "The answer was changed." : "The answer was removed.",
      );
    return h(
      "li.item.answer",
      h("span.records.paired", renderRecordSummary(left, job), renderRecordSummary(right, job)),
      h(
        ".row",
        createLabelButtons(`Answer for ${left.id} and ${right.id}`, label, changeLabel),
        createActionButton(".danger", "Remove", () => changeLabel(null)),
      ),
    );
  }

  const pagedList = createPagedList({
    searchLabel: "Search by name or id",
    fetchPage: (page) => fetchJobJson(job, "answers", page, context.signal),
    renderPage: ({ answers }) => answers.map(renderAnswer),
    emptyText: "There are no answers yet. Give some under Review or Results.",
  });
  const learning = createLearningControls(job, context);
  context.jobEvents.addEventListener("results", pagedList.reload, { signal: context.signal });
  pagedList.reload();
  return h(
    "section.card.flush",
    h(".toolbar", pagedList.searchInput, learning.button, learning.status),
    pagedList.list,
  );
}
