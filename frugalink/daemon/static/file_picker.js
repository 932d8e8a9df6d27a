// A file input with a preview, in which the user checks the sheet, the header row and the key column.

import { fetchJson } from "./api.js";
import { createSelect, createSpinner, formatCount, h, setChildren } from "./dom.js";
import { toPageWords } from "./wording.js";

const ROW_NUMBERS = "row-number";
const PREVIEW_RECORD_COUNT = 3;

/** Return a drop zone for one file. Dropping and browsing both fire a `change` event. */
export function createFileInput(title, hint) {
  const caption = h("span.hint", hint);
  const input = h("input", { type: "file", ariaLabel: title });
  const dropZone = h("label.drop", h("strong", title), caption, input);
  input.onchange = () => {
    dropZone.classList.toggle("chosen", input.files.length > 0);
    setChildren(caption, input.files[0]?.name ?? hint);
  };
  return Object.assign(dropZone, { getFile: () => input.files[0] });
}

/** Return an element with `getFile()` and the asynchronous `getOptions()`, which has the file's read options. */
export function createFilePicker(title, hint, { hasKeyChoice = true } = {}) {
  const [fileInput, panel] = [createFileInput(title, hint), h(".stack.preview", { hidden: true })];
  let [options, pendingPreview] = [{}, Promise.resolve()];

  function requestPreview(newOptions) {
    options = newOptions;
    panel.hidden = !fileInput.getFile();
    if (panel.hidden) return;
    const data = new FormData();
    data.append("options", JSON.stringify(options));
    data.append("file", fileInput.getFile());
    setChildren(panel, createSpinner("Reading the file"));
    pendingPreview = fetchJson("POST", "previews", data).then(
      (preview) => options === newOptions && showPreview(preview),
      (error) => options === newOptions && setChildren(panel, h("p.notice.error", error.message)),
    );
  }

  function showPreview(preview) {
    const { sheets, rows, problem, header_row: headerRow } = preview;
    options = { ...options, sheet: preview.sheet }; // The job must read the sheet that is displayed.
    const renderChoice = (label, choices, value, onChange) =>
      h("label", label, createSelect(`${label} of ${fileInput.getFile().name}`, choices, value, onChange));
    const toChoice = (name) => [name, name];
    const rowChoices = [["0", "no header"], ...rows.map((_, index) => [`${index + 1}`, `row ${index + 1}`])];
    const keyChoices = [[ROW_NUMBERS, "row numbers"], ...preview.id_candidates.map(toChoice)];
    setChildren(
      panel,
      h(
        ".inputs",
        sheets.length > 1 &&
          renderChoice("Sheet", sheets.map(toChoice), preview.sheet, (sheet) => requestPreview({ sheet })),
        (headerRow !== null || (problem && rows.length > 0)) &&
          renderChoice(
            "Header row",
            headerRow === null ? [["", "choose"], ...rowChoices] : rowChoices,
            `${headerRow ?? ""}`,
            (row) => requestPreview({ sheet: preview.sheet, header_row: Number(row) }),
          ),
        hasKeyChoice &&
          !problem &&
          renderChoice(
            "Key column",
            keyChoices,
            preview.id_column ?? ROW_NUMBERS,
            (id) => (options = { ...options, id }),
          ),
      ),
      problem ? h("p.notice.error", toPageWords(problem)) : h("p.hint", formatCount(preview.record_count, "record")),
      renderRows(
        problem ? rows : rows.slice(0, (headerRow ?? 1) + PREVIEW_RECORD_COUNT),
        problem ? 0 : (headerRow ?? 1),
      ),
    );
  }

  fileInput.onchange = () => requestPreview({});
  const getOptions = () => pendingPreview.then(() => options);
  return Object.assign(h(".stack.picker", fileInput, panel), { getFile: fileInput.getFile, getOptions });
}

function renderRows(rows, headerRow) {
  const renderRow = (cells, index) =>
    h(
      index + 1 < headerRow ? "tr.skipped" : "tr",
      h("td.hint", index + 1),
      cells.map((cell) => h(index + 1 === headerRow ? "th" : "td", cell)),
    );
  return rows.length > 0 && h(".scroll", { tabIndex: 0 }, h("table.grid", h("tbody", rows.map(renderRow))));
}

/** Return a form body with the chosen files. Each entry is a part name, a picker and further options for that file. */
export async function buildUploadBody(entries, jobOptions = {}) {
  const [data, files, partCounts] = [new FormData(), {}, {}];
  for (const [part, picker, extraOptions] of entries.filter(([, picker]) => picker.getFile())) {
    partCounts[part] = (partCounts[part] ?? 0) + 1;
    files[partCounts[part] > 1 ? `${part}-${partCounts[part]}` : part] = {
      ...(await picker.getOptions()),
      ...extraOptions,
    };
    data.append(part, picker.getFile());
  }
  data.append("options", JSON.stringify({ ...jobOptions, files }));
  return data;
}
