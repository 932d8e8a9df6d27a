// The review tab: load pairs, and submit answers from buttons or keyboard shortcuts.

import { createLearningControls } from "./answers.js";
import { fetchJobJson } from "./api.js";
import { createSelect, createSpinner, formatCount, h, setChildren, showToast } from "./dom.js";
import { renderPair } from "./pair.js";

const LABEL_BUTTONS = [
  ["y", "match", "Match", ".yes"],
  ["n", "no match", "No match", ".no"],
  ["u", "unsure", "Unsure", ""],
];
const STRATEGIES = [
  ["doubt", "Most doubtful first"],
  ["margin", "Teach: smallest margin"],
  ["committee", "Teach: committee"],
  ["random", "Teach: at random"],
];
const getPairIds = (pair) => ({ left_id: pair.left.id, right_id: pair.right.id });

export function renderReviewTab(job, context) {
  const { signal, sendJobRequest, jobEvents } = context;
  const pairPanel = h(".pair-panel", { tabIndex: -1 }, createSpinner("Looking for doubtful pairs"));
  const answerCounter = h("span.hint.counter", { role: "status" });
  const reversals = []; // Undo reverts only what was answered here, not another tab's last answer.
  let [strategy, currentPair, isBusy] = ["doubt", null, false];

  function showPair(pair) {
    const areDetailsOpen = pairPanel.querySelector("details")?.open;
    currentPair = pair;
    setChildren(
      pairPanel,
      pair ? renderPair(pair, job, { areDetailsOpen }) : h("p.empty", "Nothing is left to review."),
    );
    setChildren(answerCounter, job.answers > 0 && `${formatCount(job.answers, "answer")} saved`);
  }

  /** Each answer changes which pairs are uncertain, so pairs are fetched one at a time. */
  async function loadNextPair() {
    const requestedStrategy = strategy;
    const { pairs } = await fetchJobJson(job, "review", { strategy, count: 1 }, signal);
    await (requestedStrategy === strategy ? showPair(pairs[0]) : loadNextPair());
  }

  /** New results update the displayed pair but never replace it, since the user may be about to answer. */
  async function refreshPair() {
    if (isBusy) return;
    if (!currentPair) return runExclusively(loadNextPair);
    const displayedPair = currentPair;
    const pair = await fetchJobJson(job, "explanation", getPairIds(displayedPair), signal);
    if (!isBusy && currentPair === displayedPair) showPair(pair);
  }

  /** Ignore input while `operation` runs, so that a key press cannot label a pair that was never displayed. */
  async function runExclusively(operation) {
    if (isBusy) return;
    pairPanel.ariaBusy = isBusy = true;
    try {
      await operation();
    } finally {
      pairPanel.ariaBusy = isBusy = false;
    }
  }

  const submitAnswer = (label) =>
    runExclusively(async () => {
      if (!currentPair) return;
      reversals.push(await sendJobRequest("PATCH", "/answers", { answers: [{ ...getPairIds(currentPair), label }] }));
      await loadNextPair();
    });

  const undoAnswer = () =>
    runExclusively(async () => {
      if (!reversals.length) return showToast("There is nothing to undo here. Earlier answers are under Answers.");
      await sendJobRequest("PATCH", "/answers", reversals.at(-1));
      const { left_id, right_id } = reversals.pop().answers[0];
      showPair(await fetchJobJson(job, "explanation", { left_id, right_id }, signal));
    });

  function handleKeyDown(event) {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
    const key = event.key.toLowerCase();
    const labelButton = LABEL_BUTTONS.find(([shortcut]) => shortcut === key);
    if (labelButton) submitAnswer(labelButton[1]);
    else if (key === "z") undoAnswer();
  }

  /** A click does not focus the button, so that Space scrolls instead of answering the next pair. */
  function renderShortcutButton(key, text, classSuffix, action) {
    const onclick = (event) => (event.detail && pairPanel.focus({ preventScroll: true }), action());
    const onmousedown = (event) => event.preventDefault();
    return h(`button${classSuffix}`, { onclick, onmousedown }, h("kbd", { ariaHidden: true }, key.toUpperCase()), text);
  }

  const strategySelect = createSelect("Which pairs", STRATEGIES, strategy, (newStrategy) => {
    strategy = newStrategy;
    strategySelect.blur();
    runExclusively(loadNextPair);
  });
  const learning = createLearningControls(job, context, (train) =>
    isBusy
      ? showToast("The last action is still running. Try again.")
      : runExclusively(() => train().then(loadNextPair)),
  );
  jobEvents.addEventListener("results", refreshPair, { signal });
  addEventListener("keydown", handleKeyDown, { signal });
  runExclusively(loadNextPair).catch(
    (error) => signal.aborted || setChildren(pairPanel, h("p.notice.error", error.message)),
  );
  return h(
    "section.card.flush",
    h(
      ".toolbar",
      h(
        ".row",
        LABEL_BUTTONS.map(([key, label, text, classSuffix]) =>
          renderShortcutButton(key, text, classSuffix, () => submitAnswer(label)),
        ),
        renderShortcutButton("z", "Undo", "", undoAnswer),
        answerCounter,
      ),
      h(".row", strategySelect, learning.button),
      learning.status,
    ),
    pairPanel,
  );
}
