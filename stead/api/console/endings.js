// Why a run can end, and the status that each reason gives it.

const REASONS = {
  resolved: ["declined"],
  escalated: [
    "blocked",
    "budget_exhausted",
    "loop_detected",
    "tool_unavailable",
    "verification_failed",
    "outcome_unknown",
  ],
  abandoned: [
    "cancelled",
    "terminated",
    "approval_refused",
    "review_expired",
    "model_refused",
    "model_error",
    "internal_error",
  ],
};

export const STATUS_OF = new Map(
  Object.entries(REASONS).flatMap(([status, reasons]) => reasons.map((reason) => [reason, status])),
);
