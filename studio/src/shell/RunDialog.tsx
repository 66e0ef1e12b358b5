import { useEffect, useState } from "react";
import { asRefusal, call, type Refusal } from "../api/client";
import { useAnswer } from "../api/useAnswer";
import { useDraft } from "../state/draft";
import { useView } from "../state/view";
import { LoadBar } from "../status/LoadBar";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { Notice, ProblemList } from "../ui/ProblemList";

const TITLES = {
  idle: "Starting",
  running: "Building the indices",
  done: "Ready to search",
  failed: "The run failed",
};

export function RunDialog({ onClose }: { onClose: () => void }) {
  const version = useDraft((draft) => draft.file.version);
  const [start, setStart] = useState<"started" | Refusal>();
  const progress = useAnswer("progress", start === "started" ? {} : null, { every: 250 });
  const refusal = start === "started" ? progress.refusal : start;
  const state = refusal ? "failed" : (progress.data?.state ?? "idle");

  useEffect(() => {
    call("run", { version }).then(
      () => setStart("started"),
      (error) => setStart(asRefusal(error)),
    );
  }, [version]);

  const search = () => {
    useView.setState({ page: "status" });
    onClose();
  };

  return (
    <Dialog
      title={TITLES[state]}
      onClose={onClose}
      actions={
        <Button look="primary" disabled={state !== "done"} onClick={search}>
          Search the index
        </Button>
      }
    >
      {state !== "failed" &&
        Object.entries(progress.data?.loads ?? {}).map(([index, load]) => (
          <LoadBar key={index} label={index} load={load} finished={state === "done"} />
        ))}
      <ProblemList problems={refusal?.problems ?? progress.data?.problems} />
      {state === "running" && (
        <p className="hint">Searches see the old index until the new one is complete.</p>
      )}
      {state === "done" && (
        <Notice severity="note">
          <span>
            <code>pg2search run</code> keeps the index in step from here. Until it runs, PostgreSQL keeps
            every change for it; <code>pg2search teardown</code> ends that.
          </span>
        </Notice>
      )}
    </Dialog>
  );
}
