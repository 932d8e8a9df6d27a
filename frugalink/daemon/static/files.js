// The Files and Rules tabs.

import { downloadFile, fetchFile } from "./api.js";
import { createActionButton, createSpinner, h, setChildren } from "./dom.js";
import { isDeduplication } from "./job_state.js";

const TABLE_FORMATS = { xlsx: "Excel", csv: "CSV" };

export function renderRulesTab(job, { signal, jobEvents }) {
  const card = h("section.card.rules", createSpinner("Drawing the model"));
  async function loadImage() {
    try {
      const src = URL.createObjectURL(await fetchFile(job, "tree.svg"));
      signal.addEventListener("abort", () => URL.revokeObjectURL(src));
      setChildren(card, h("img", { src, alt: "The rules that score a pair of records" }));
    } catch (error) {
      setChildren(card, h("p.notice.error", error.message));
    }
  }
  jobEvents.addEventListener("results", loadImage, { signal });
  loadImage();
  return card;
}

export function renderFilesTab(job) {
  const taskFiles = isDeduplication(job)
    ? [
        ["annotated", "Your records with their clusters", "Every row and column of yours, and what needs review."],
        ["merged", "Merged records", "One record for each cluster."],
        ["clusters", "Clusters", "The id of every record and of its cluster."],
        job.served[0] + (job.model === "kept") > 0 && [
          "crosswalk",
          "Changes of clusters",
          "What the added records made new, merged, split or retired.",
        ],
      ]
    : [
        ["annotated", "Your records with their matches", "Every row of yours, with the columns of its match."],
        ["unmatched", "Unmatched records", "The rows without a link, each with its best candidate and why that lost."],
        ["links", "Links", "The two ids of each link, its probability and its main reasons."],
      ];
  const files = [
    ["results", "Everything in one workbook", "The tables below, each as a sheet.", { xlsx: "Excel" }],
    ...taskFiles.filter(Boolean),
    ["report", "Report", "One page that can be sent on.", { html: "HTML" }],
    ["scores", "Scores", "The probability of every pair that was considered.", { csv: "CSV" }],
    ["answers", "Your answers", "To reuse in another run.", { csv: "CSV" }],
    ["model", "Model", "To use on other lists.", { json: "JSON" }],
  ];
  function renderFile([name, title, description, formats = TABLE_FORMATS]) {
    const renderButton = ([extension, label]) =>
      Object.assign(
        createActionButton("", label, () => downloadFile(job, `${name}.${extension}`)),
        { ariaLabel: `${title} as ${label}` },
      );
    return h(
      "li.item",
      h("", h("strong", title), h("p.hint", description)),
      h(".row.fixed", Object.entries(formats).map(renderButton)),
    );
  }
  return h("section.card.flush", h("ul.items", files.map(renderFile)));
}
