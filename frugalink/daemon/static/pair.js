// The view of one pair: both records, one line for each field, the evidence, and the contributions on request.

import { createBar, formatPercent, h } from "./dom.js";
import { getSourceName } from "./job_state.js";

const WORD_PATTERN = /([\p{L}\p{M}\p{N}]+)/u;
const EVIDENCE_MESSAGES = {
  "not bought": "No evidence was bought for this pair.",
  "nothing found": "The sources have nothing that shows these two together.",
  failed: "The request for this pair failed.",
  found: "The evidence has no snippet to show.",
};

export function renderPair(pair, job, { hasHeader = true, areDetailsOpen = false } = {}) {
  const hasEvidence = pair.evidence !== "not bought" || pair.snippets.length > 0;
  return h(
    ".pair",
    hasHeader && renderHeader(pair, job),
    renderFields(pair),
    h(
      ".stack.explanation",
      h("p", pair.why),
      hasEvidence && h("", h("h3", "Evidence"), renderSnippets(pair)),
      h(
        "details",
        { open: areDetailsOpen },
        h("summary", "Details of the score, in log-odds"),
        renderContributions(pair),
      ),
    ),
  );
}

/** Return a record's name, above its id and the values that its name does not contain. */
export function renderRecordSummary({ side, id, name, fields }, job, { showsSource = false } = {}) {
  const values = Object.values(fields).filter((value) => value && value !== id && !name.includes(value));
  const details = [showsSource && getSourceName(job, side), id !== name && id, ...values].filter(Boolean);
  return h("span.summary", h("strong", name || id), h("span.hint", details.join(" · ").slice(0, 300)));
}

function renderHeader(pair, job) {
  const nameSelector = pair.left.name.length + pair.right.name.length > 70 ? ".name.long" : ".name";
  const renderRecord = (record, counterpart, side) =>
    h(
      ".record",
      h(".label", job.parts ? record.id : `${getSourceName(job, side)} · ${record.id}`),
      h(nameSelector, highlightSharedWords(record.name, counterpart.name)),
    );
  return h(
    ".pair-header",
    renderRecord(pair.left, pair.right, "left"),
    h(
      ".probability",
      h(".value", formatPercent(pair.probability)),
      createBar(pair.probability),
      h(".hint", pair.linked ? "linked" : "not linked"),
    ),
    renderRecord(pair.right, pair.left, "right"),
  );
}

/** The compared fields come first, each with its statement. The other columns follow, since they help a person decide. */
function renderFields({ left, right, fields = [], compared_columns: compared }) {
  const getOtherValues = (record, names) =>
    new Map(Object.entries(record.fields).filter(([name]) => !names.includes(name)));
  const [leftValues, rightValues] = [getOtherValues(left, compared.left), getOtherValues(right, compared.right)];
  const rows = fields.filter((line) => line.left !== null || line.right !== null);
  for (const field of new Set([...leftValues.keys(), ...rightValues.keys()]))
    if (leftValues.get(field) || rightValues.get(field))
      rows.push({ field, left: leftValues.get(field), right: rightValues.get(field), statement: "not compared" });
  const renderRow = ({ field, left, right, statement }) =>
    h(
      "tr",
      h("td", highlightSharedWords(left, right)),
      h("th", { scope: "row" }, field, h("span.statement", statement)),
      h("td", highlightSharedWords(right, left)),
    );
  return h("table.comparison", h("tbody", rows.map(renderRow)));
}

/** Return `value` as nodes, with the words that also occur in `counterpart` marked. */
function highlightSharedWords(value, counterpart) {
  const otherWords = new Set(
    (counterpart ?? "")
      .toLowerCase()
      .split(WORD_PATTERN)
      .filter((_, index) => index % 2),
  );
  const parts = (value ?? "").slice(0, 1000).split(WORD_PATTERN);
  return value
    ? parts.map((part) => (otherWords.has(part.toLowerCase()) ? h("mark.shared", part) : part))
    : h("span.hint", "blank");
}

function renderContributions({ shares }) {
  const visible = shares.filter(
    (contribution) => contribution.log_odds !== null && Math.abs(contribution.log_odds) >= 0.05,
  );
  const maxMagnitude = Math.max(...visible.map((contribution) => Math.abs(contribution.log_odds)));
  const renderContribution = ({ reason, log_odds: logOdds }) => [
    h("span.reason", reason),
    createBar(-logOdds / maxMagnitude, "negative"),
    createBar(logOdds / maxMagnitude, "positive"),
    h("span.log-odds", `${logOdds < 0 ? "−" : "+"}${Math.abs(logOdds).toFixed(1)}`),
  ];
  return h(".blame", visible.map(renderContribution));
}

function renderSnippets({ snippets, evidence }) {
  function renderSnippet({ title, url, parts }) {
    const isWebUrl = /^https?:\/\//i.test(url);
    return h(
      "blockquote",
      isWebUrl ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, title || url) : h("strong", title),
      h(
        "p",
        parts.map(([text, isName]) => (isName ? h("mark", text) : text)),
      ),
    );
  }
  return [
    (evidence !== "found" || !snippets.length) && h("p.hint", EVIDENCE_MESSAGES[evidence]),
    snippets.slice(0, 3).map(renderSnippet),
  ];
}
