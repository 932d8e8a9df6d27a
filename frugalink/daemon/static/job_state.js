// Facts that several views derive from a job.

export const ACTIVE_STATES = ["queued", "running", "waiting"];
export const isDeduplication = (job) => job.records.length === 1 && job.task !== "link";
export const getSourceName = (job, side) =>
  side === "left" ? job.sources[0] : (job.sources[1] ?? (isDeduplication(job) ? job.sources[0] : "register"));
