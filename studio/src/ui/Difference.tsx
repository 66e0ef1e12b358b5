import { unifiedMergeView } from "@codemirror/merge";
import { EditorState } from "@codemirror/state";
import { EditorView, lineNumbers } from "@codemirror/view";
import { useEffect, useRef } from "react";
import { asEdited, editorSetup } from "./editorSetup";

export function Difference({ before, after }: { before: string; after: string }) {
  const parent = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const view = new EditorView({
      parent: parent.current ?? undefined,
      doc: asEdited(after),
      extensions: [
        editorSetup("Difference"),
        lineNumbers(),
        EditorState.readOnly.of(true),
        unifiedMergeView({
          original: asEdited(before),
          mergeControls: false,
          collapseUnchanged: { margin: 3 },
        }),
      ],
    });
    return () => view.destroy();
  }, [before, after]);
  return <div ref={parent} className="editor difference" />;
}
