import { useState } from "react";
import { usePreview } from "../api/usePreview";
import { FlowPage } from "../flow/FlowPage";
import { isList, isObject } from "../json/value";
import { DocumentPage } from "../source/DocumentPage";
import { NewEntry } from "../source/NewEntry";
import { useDraft, useEntry, useIsDirty } from "../state/draft";
import { ProblemsContext } from "../state/problems";
import { useView } from "../state/view";
import { StatusPage } from "../status/StatusPage";
import { Dialog } from "../ui/Dialog";
import { Header } from "./Header";
import { Confirmation, Toast } from "./Overlays";
import { RunDialog } from "./RunDialog";
import { SaveDialog } from "./SaveDialog";
import { SidePanel } from "./SidePanel";
import { useShortcuts } from "./useShortcuts";

function Start({ isBlank }: { isBlank: boolean }) {
  return (
    <main className="start">
      <div className="stack">
        <h2>{isBlank ? "What do you want to search?" : "This is not a list of entries yet"}</h2>
        <p className="hint">
          {isBlank
            ? "Choose a table. Then tick its columns, nest related rows and shape the document while you watch real ones change."
            : "Correct it in Output JSON, or undo the last change. The forms come back as soon as it can be read."}
        </p>
        {isBlank && <NewEntry />}
      </div>
    </main>
  );
}

export function App() {
  const page = useView((view) => view.page);
  const isBlank = useDraft(({ root }) => isList(root) && root.length === 0);
  const dirty = useIsDirty();
  const entry = useEntry();
  const result = usePreview(isBlank || page === "status" ? null : { kind: "result" });
  const [dialog, setDialog] = useState<"new" | "save" | "save and run" | "run" | null>(null);
  const close = () => setDialog(null);
  const hasEntry = isObject(entry.value);
  const key = String(entry.place);
  useShortcuts(() => setDialog("save"));

  return (
    <ProblemsContext value={result.problems}>
      <Header
        onNew={() => setDialog("new")}
        onSave={() => setDialog("save")}
        onRun={() => setDialog(dirty ? "save and run" : "run")}
      />
      {page === "status" ? (
        <StatusPage />
      ) : (
        <div className="workspace">
          {!hasEntry && <Start isBlank={isBlank} />}
          {hasEntry && (page === "flow" ? <FlowPage key={key} /> : <DocumentPage key={key} entry={entry} />)}
          <SidePanel result={result} hasEntry={hasEntry} />
        </div>
      )}
      {dialog === "new" && (
        <Dialog title="New index" onClose={close}>
          <NewEntry onAdded={close} />
        </Dialog>
      )}
      {(dialog === "save" || dialog === "save and run") && (
        <SaveDialog
          thenRun={dialog !== "save"}
          onSaved={() => setDialog(dialog === "save" ? null : "run")}
          onClose={close}
        />
      )}
      {dialog === "run" && <RunDialog onClose={close} />}
      <Confirmation />
      <Toast />
    </ProblemsContext>
  );
}
