// The results tab: search and browse links or clusters and unmatched records, and open any of them.

import { fetchJobJson } from "./api.js";
import { createSelect, formatCount, formatNumber, formatPercent, h, setChildren } from "./dom.js";
import { isDeduplication } from "./job_state.js";
import { createPagedList } from "./paged_list.js";
import { renderRecordSummary } from "./pair.js";
import { openRecordDialog } from "./record.js";

export function renderResultsTab(job, context) {
  const isClustering = isDeduplication(job);
  const labels = isClustering
    ? { matched: "With duplicates", unmatched: "Single records" }
    : { matched: "Links", unmatched: "Unmatched" };
  const orders = [
    ["doubt", "Most doubtful first"],
    ["input", "In file order"],
  ];
  if (isClustering) orders.push(["size", "Largest first"]);
  const query = { view: "matched", order: "doubt" };
  const viewButtons = Object.entries(labels).map(([value, label]) =>
    h("button", { value, ariaPressed: value === query.view, onclick: () => changeQuery({ view: value }) }, label),
  );

  function renderPage({ rows, counts, total }) {
    for (const button of viewButtons)
      setChildren(button, labels[button.value], h("span.count", formatNumber(counts[button.value])));
    const otherView = query.view === "matched" ? "unmatched" : "matched";
    if (!total && counts[otherView] && pagedList.searchInput.value) changeQuery({ view: otherView });
    return rows.map(renderRow);
  }

  function renderRow({ records, size, probability }) {
    const isMatched = size > 1;
    const open = () => openRecordDialog(job, context, records[0], !isClustering && records[1]);
    const note = !isMatched ? "best candidate" : isClustering && formatCount(size, "record");
    return h(
      "li",
      h(
        "button.item",
        { onclick: open },
        h(
          isClustering ? "span.records" : "span.records.paired",
          records.map((record) => renderRecordSummary(record, job, { showsSource: !isMatched && !isClustering })),
          size > records.length && h("span.hint", `and ${formatNumber(size - records.length)} more`),
        ),
        h("span.score", h("strong", formatPercent(probability)), note && h("span.hint", note)),
      ),
    );
  }

  function changeQuery(changes) {
    Object.assign(query, changes);
    for (const button of viewButtons) button.ariaPressed = button.value === query.view;
    pagedList.restart();
  }

  const pagedList = createPagedList({
    searchLabel: "Search by name or id",
    fetchPage: (page) => fetchJobJson(job, "results", { ...page, ...query }, context.signal),
    renderPage,
    emptyText: "There are none.",
  });
  context.jobEvents.addEventListener("results", pagedList.reload, { signal: context.signal });
  pagedList.reload();
  const orderSelect = createSelect("Order", orders, query.order, (order) => changeQuery({ order }));
  return h(
    "section.card.flush",
    h(".toolbar", h(".row.segments", viewButtons), h(".row", pagedList.searchInput, orderSelect)),
    pagedList.list,
  );
}
