// The daemon's messages name options of the command and the API. This module restates them in the page's words.

const HINTS_BY_OPTION = {
  field: "Choose the columns under Fields to compare.",
  id: "Choose the key column.",
  sheet: "Choose the sheet.",
  "header-row": "Choose the header row.",
  budget: "Set a budget.",
};
const OPTION_PATTERN =
  /--(field|id|sheet|header-row|budget|search|lookup|judge|matches|answers|model|cardinality|context|threshold)\b|Set `(id|sheet|header_row)`/;
const REPLACEMENTS = [
  [/(its ids are row numbers\.) Name one with --id\./, "$1"],
  [/^--fp-cost and --fn-cost together.*/, "Set the threshold or both costs, but not all three."],
  [/\bfp_cost\b|--fp-cost/g, "the cost of a wrong link"],
  [/\bfn_cost\b|--fn-cost/g, "the cost of a missed link"],
  [/\breconcile_budget\b/g, "the budget for OpenRefine"],
  [/(?<= )provider(s?)(?=[ ,:]|\.( |$))/g, "source$1"],
  [/(?<= )dataset(s?)(?=[ ,:]|\.( |$))/g, "list$1"],
  [/: Input should be/, " must be"],
];

/** `hints` says where the page sets an option. A started job can no longer set most of them. */
export function toPageWords(message, hints = HINTS_BY_OPTION) {
  const text = REPLACEMENTS.reduce((result, [pattern, words]) => result.replace(pattern, words), message);
  const sentences = text.split(/(?<=[.!?])\s+/).map((sentence) => {
    const match = sentence.match(OPTION_PATTERN);
    if (!match) return sentence;
    const option = (match[1] ?? match[2]).replace("_", "-");
    const clauseEnd = Math.max(...[": ", "; ", ", "].map((separator) => sentence.lastIndexOf(separator, match.index)));
    const problem = clauseEnd > 0 && !/^(If|To|For)\b/.test(sentence) ? `${sentence.slice(0, clauseEnd)}. ` : "";
    return problem + (hints[option] ?? "");
  });
  return (sentences.join(" ").trim() || text).replace(
    /^(the|budget|threshold) /,
    (word) => word[0].toUpperCase() + word.slice(1),
  );
}
