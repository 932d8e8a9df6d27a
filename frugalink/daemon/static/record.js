// The dialog of one record: its cluster, its candidates with their reasons, and the controls that correct them.

import { createLabelButtons, editAnswers } from "./answers.js";
import { fetchJobJson } from "./api.js";
import {
  createActionButton,
  createSpinner,
  formatCount,
  formatNumber,
  formatPercent,
  h,
  setChildren,
  showToast,
} from "./dom.js";
import { getSourceName, isDeduplication } from "./job_state.js";
import { createPagedList } from "./paged_list.js";
import { renderPair, renderRecordSummary } from "./pair.js";

/** `counterpart` is the candidate whose reasons are shown first. By default it is the best one. */
export function openRecordDialog(job, context, record, counterpart) {
  const isClustering = isDeduplication(job);
  const otherSide = isClustering || record.side === "right" ? "left" : "right";
  const [content, dialogController] = [h(".stack", createSpinner("Loading")), new AbortController()];
  const signal = AbortSignal.any([context.signal, dialogController.signal]);
  const [expandedIds, selectedIds] = [new Set(counterpart ? [counterpart.id] : []), new Set()];
  let [latestRequestId, renderedKey, clusterIds] = [0, null, new Set([record.id])];

  const getPairIds = (other) =>
    record.side === "left" ? { left_id: record.id, right_id: other.id } : { left_id: other.id, right_id: record.id };
  const answerPair = (other, label, message) =>
    editAnswers(context, "PATCH", "/answers", { answers: [{ ...getPairIds(other), label }] }, message);
  const joinCluster = (other) =>
    editAnswers(
      context,
      "POST",
      "/clusters",
      { action: "join", ids: [record.id, other.id] },
      "The clusters were joined.",
    );

  async function loadRecord() {
    const requestId = ++latestRequestId;
    const parameters = { side: record.side, id: record.id, ...(counterpart && { include: counterpart.id }) };
    const details = await fetchJobJson(job, "record", parameters, signal);
    if (requestId !== latestRequestId || renderedKey === (renderedKey = JSON.stringify(details))) return;
    if (!content.querySelector("h3") && !expandedIds.size && !isClustering)
      expandedIds.add(details.candidates[0]?.record.id);
    clusterIds = new Set(details.cluster?.records.map(({ id }) => id) ?? [record.id]);
    setChildren(
      content,
      details.cluster ? renderCluster(details.cluster) : renderRecordTable([details.record]),
      h("section", h("h3", "Candidates, and why each won or lost"), details.candidates.map(renderCandidate)),
      !details.candidates.length && h("p.hint", "No other record has enough in common with this one."),
    );
  }

  function renderCluster({ id, size, records }) {
    for (const selectedId of selectedIds) if (!clusterIds.has(selectedId)) selectedIds.delete(selectedId);
    const renderCheckbox = ({ id }) =>
      h("input", {
        type: "checkbox",
        ariaLabel: `Select ${id}`,
        checked: selectedIds.has(id),
        onchange: ({ target }) => (target.checked ? selectedIds.add(id) : selectedIds.delete(id)),
      });
    async function splitCluster() {
      if (!selectedIds.size || selectedIds.size === size) return showToast("Select some of the records, but not all.");
      const message = `${formatCount(selectedIds.size, "record")} split off.`;
      await editAnswers(context, "POST", "/clusters", { action: "split", ids: [...selectedIds] }, message);
    }
    return h(
      "section.stack.cluster",
      h(
        "h3",
        `Cluster ${id}: ${formatCount(size, "record")}`,
        size > records.length && `, of which ${formatNumber(records.length)} are shown`,
      ),
      renderRecordTable(records, size > 1 && renderCheckbox),
      size > 1 && h(".row", createActionButton("", "Split off the selected records", splitCluster)),
    );
  }

  function renderCandidate({ record: other, answer, explanation }) {
    const status = !explanation.linked ? "not linked" : isClustering ? "same cluster" : "linked";
    const details = h(
      "details.candidate",
      { open: expandedIds.has(other.id), ontoggle: () => expandedIds[details.open ? "add" : "delete"](other.id) },
      h(
        "summary",
        renderRecordSummary(other, job),
        h(
          "span.score",
          h("strong", formatPercent(explanation.probability)),
          h(explanation.linked ? "span.linked" : "span.hint", status),
        ),
      ),
      h(
        ".row.actions",
        h("span.hint", "Your answer"),
        createLabelButtons(`Answer for ${other.id}`, answer, (label) =>
          answerPair(other, label, label ? undefined : "The answer was removed."),
        ),
        isClustering &&
          !explanation.linked &&
          createActionButton("", "Join the two clusters", () => joinCluster(other)),
      ),
      renderPair(explanation, job, { hasHeader: false }),
    );
    return details;
  }

  const finder = createPagedList({
    searchLabel: "Search by name or id",
    fetchPage: (page) => fetchJobJson(job, "records", { ...page, side: otherSide }, signal),
    renderPage: ({ records }) =>
      records.map((other) =>
        h(
          "li.item",
          renderRecordSummary(other, job),
          isClustering
            ? !clusterIds.has(other.id) && createActionButton("", "Join", () => joinCluster(other))
            : createActionButton(
                "",
                "Link",
                () => ((counterpart = other), answerPair(other, "match", "The records were linked.")),
              ),
        ),
      ),
    emptyText: "There are no records.",
    limit: 5,
  });
  const dialog = h(
    "dialog",
    { ariaLabel: record.name || record.id, closedBy: "any", onclose: () => dialogController.abort() },
    h(
      "header",
      h(
        "",
        h("h2", record.name || record.id),
        h("p.hint", job.parts ? record.id : `${getSourceName(job, record.side)} · ${record.id}`),
      ),
      h("button", { onclick: () => dialog.close() }, "Close"),
    ),
    content,
    h(
      "details.finder",
      { ontoggle: finder.reload },
      h("summary", isClustering ? "Join another record's cluster" : "Link to another record"),
      finder.searchInput,
      finder.list,
    ),
  );
  signal.addEventListener("abort", () => {
    document.body.append(...dialog.querySelectorAll("#toast"));
    dialog.remove();
  });
  context.jobEvents.addEventListener("results", loadRecord, { signal });
  document.body.append(dialog);
  dialog.showModal();
  loadRecord().catch((error) => signal.aborted || setChildren(content, h("p.notice.error", error.message)));
}

function renderRecordTable(records, renderCheckbox) {
  const columns = Object.keys(records[0].fields).filter((name) => records.some(({ fields }) => fields[name]));
  const renderRow = (record) =>
    h(
      "tr",
      h("td", renderCheckbox ? h("label.choice", renderCheckbox(record), record.id) : record.id),
      columns.map((name) => h("td", { title: record.fields[name] ?? "" }, record.fields[name])),
    );
  const headerRow = h(
    "tr",
    ["id", ...columns].map((name) => h("th", name)),
  );
  return h(".scroll", { tabIndex: 0 }, h("table.grid", h("thead", headerRow), h("tbody", records.map(renderRow))));
}
