import { useEffect, useEffectEvent } from "react";
import { redo, undo, useIsDirty } from "../state/draft";

export function useShortcuts(save: () => void): void {
  const dirty = useIsDirty();

  const onKeyDown = useEffectEvent((event: KeyboardEvent) => {
    if (!(event.ctrlKey || event.metaKey)) return;
    const key = event.key.toLowerCase();
    // A text box undoes its own typing.
    const inText = event.target instanceof Element && event.target.closest("input[type=text], .cm-editor");
    if (key === "s") save();
    else if (inText) return;
    else if (key === "y" || (key === "z" && event.shiftKey)) redo();
    else if (key === "z") undo();
    else return;
    event.preventDefault();
  });

  useEffect(() => {
    const listening = new AbortController();
    addEventListener("keydown", (event) => onKeyDown(event), listening);
    if (dirty) addEventListener("beforeunload", (event) => event.preventDefault(), listening);
    return () => listening.abort();
  }, [dirty]);
}
