import type { Load } from "../api/types";
import { count } from "./format";

export function LoadBar({ label, load, finished }: { label: string; load: Load; finished?: boolean }) {
  // The total is the planner's estimate, which the load may pass.
  const total = load.total && load.total >= load.done ? load.total : null;
  const share = finished ? 1 : total ? load.done / total : undefined;
  return (
    <div className="load">
      <code>{label}</code>
      <span className="hint">
        {count(load.done)} {finished ? "documents" : total ? `of about ${count(total)} rows` : "rows"}
      </span>
      <progress aria-label={`Load of ${label}`} value={share} />
    </div>
  );
}
