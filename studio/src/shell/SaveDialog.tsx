import { useState } from "react";
import { asRefusal, call, type Refusal } from "../api/client";
import type { Problem, Review } from "../api/types";
import { useAnswer } from "../api/useAnswer";
import { unfinished } from "../flow/board";
import { describe } from "../flow/kinds";
import { currentBoard } from "../flow/useFlow";
import { asList } from "../json/value";
import { change, useDraft } from "../state/draft";
import { isError } from "../state/problems";
import { tell } from "../state/view";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { Difference } from "../ui/Difference";
import { ProblemList } from "../ui/ProblemList";

const EFFECTS: Record<Review["indices"][number]["effect"], string> = {
  create: "will be created",
  rebuild: "will be rebuilt",
  keep: "stays as it is",
  abandon: "will no longer be kept in step",
};

/** What the canvases show that saving would lose or misstate. */
function canvasProblems(): Problem[] {
  const { root, boards } = useDraft.getState();
  return asList(root).flatMap((entry, position) => {
    if (!boards[position]) return [];
    const { loose, deadEnds } = unfinished(currentBoard(boards[position], entry));
    const problem = (severity: Problem["severity"], message: string, fix: string | null) => ({
      severity,
      message,
      fix,
      place: null,
    });
    return [
      ...deadEnds.map((box) =>
        problem("error", `${describe(box, entry)} leads nowhere`, "connect it to an output"),
      ),
      ...loose.map((box) =>
        problem("warning", `${describe(box, entry)} is not connected, so it is left out`, null),
      ),
    ];
  });
}

/** Opens what is on disk now, with the draft one undo away. */
async function reload(): Promise<void> {
  const file = await call("file", {});
  useDraft.setState({ file });
  change({ text: file.text });
  tell("Opened the file as it is on disk. Undo brings your draft back.");
}

interface Props {
  thenRun: boolean;
  onSaved: () => void;
  onClose: () => void;
}

export function SaveDialog({ thenRun, onSaved, onClose }: Props) {
  const { text, file } = useDraft();
  const review = useAnswer("review", { text, version: file.version });
  const [failure, setFailure] = useState<Refusal>();
  const [saving, setSaving] = useState(false);
  const refusal = failure ?? review.refusal;
  const canvas = canvasProblems();
  const errors = review.data?.problems.filter(isError) ?? [];
  // A run rebuilds even what has not changed.
  const effects = (review.data?.indices ?? []).map(({ index, effect }) => ({
    index,
    effect: thenRun && effect === "keep" ? "rebuild" : effect,
  }));

  const save = async () => {
    setSaving(true);
    try {
      useDraft.setState({ file: await call("save", { text, version: file.version }) });
      tell(`Saved ${file.path}`);
      onSaved();
    } catch (error) {
      setFailure(asRefusal(error));
      setSaving(false);
    }
  };

  return (
    <Dialog
      title={`Save ${file.path}`}
      size="medium"
      onClose={onClose}
      actions={
        <>
          <Button onClick={onClose}>Cancel</Button>
          {refusal?.changedOnDisk && (
            <Button onClick={() => reload().then(onClose, (error) => setFailure(asRefusal(error)))}>
              Open the file on disk
            </Button>
          )}
          <Button
            look={errors.length > 0 ? "danger" : "primary"}
            disabled={!review.data || !!refusal || saving || canvas.some(isError)}
            onClick={save}
          >
            {errors.length > 0 ? "Save anyway" : thenRun ? "Save and run" : "Save"}
          </Button>
        </>
      }
    >
      <ProblemList problems={[...(refusal?.problems ?? []), ...canvas, ...(review.data?.problems ?? [])]} />
      {review.pending && <p className="hint">Checking…</p>}
      <ul className="effects">
        {effects.map(({ index, effect }) => (
          <li key={index} className={effect}>
            <code>{index}</code> {EFFECTS[effect]}
          </li>
        ))}
      </ul>
      {text === file.text ? (
        <p className="empty">Nothing has changed.</p>
      ) : (
        <Difference before={file.text} after={text} />
      )}
    </Dialog>
  );
}
