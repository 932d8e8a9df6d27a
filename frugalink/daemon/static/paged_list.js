// A searchable list that is loaded one page at a time.

import { createSpinner, formatNumber, h, setChildren } from "./dom.js";

const SEARCH_DELAY_MS = 150;

/**
 * `fetchPage({q, offset, limit})` returns an object with `total`, which `renderPage` turns into list items.
 * The result has the `searchInput` and the `list` to mount, `reload()` for the current page and `restart()` for the first.
 */
export function createPagedList({ searchLabel, fetchPage, renderPage, emptyText, limit = 25 }) {
  const searchInput = h("input.search", {
    type: "search",
    ariaLabel: searchLabel,
    placeholder: searchLabel,
    maxLength: 300,
  });
  const [body, position] = [h("", createSpinner("Loading")), h("span.hint", { role: "status" })];
  const createPageButton = (label, step) =>
    h("button.repeatable", { type: "button", onclick: () => loadPage(offset + step * limit) }, label);
  const [previous, next] = [createPageButton("Previous", -1), createPageButton("Next", 1)];
  const pager = h(".spread.pager", { hidden: true }, position, h(".row", previous, next));
  let [offset, latestRequestId, searchTimer, renderedKey] = [0, 0, null, null];

  async function loadPage(newOffset) {
    const requestId = ++latestRequestId;
    offset = Math.max(newOffset, 0);
    const page = await fetchPage({ q: searchInput.value, offset, limit }).catch((error) => ({ error }));
    if (requestId !== latestRequestId || page.error?.name === "AbortError") return;
    if (offset > 0 && offset >= page.total) return loadPage(Math.floor((page.total - 1) / limit) * limit);
    pager.hidden = !page.total;
    // Rendering an unchanged page again would make it lose keyboard focus.
    const key = JSON.stringify([page, offset, Boolean(searchInput.value)]);
    if (key === renderedKey) return;
    renderedKey = key;
    if (page.error) return setChildren(body, h("p.notice.error", page.error.message));
    const items = renderPage(page);
    setChildren(
      body,
      page.total ? h("ul.items", items) : h("p.empty", searchInput.value ? "Nothing found." : emptyText),
    );
    const end = Math.min(offset + limit, page.total);
    setChildren(position, `${formatNumber(offset + 1)}–${formatNumber(end)} of ${formatNumber(page.total)}`);
    [previous.disabled, next.disabled] = [offset === 0, end === page.total];
    previous.hidden = next.hidden = page.total <= limit;
  }

  searchInput.oninput = () => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(loadPage, SEARCH_DELAY_MS, 0);
  };
  return { searchInput, list: h("", body, pager), reload: () => loadPage(offset), restart: () => loadPage(0) };
}
