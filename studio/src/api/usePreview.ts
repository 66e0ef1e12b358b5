import { useMemo, useRef } from "react";
import { useDraft } from "../state/draft";
import type { Point, Preview } from "./types";
import { useAnswer } from "./useAnswer";

const TYPING_PAUSE_MS = 40;

export interface LivePreview extends Preview {
  pending: boolean;
  /** The documents are from before the edit that caused the problems. */
  stale: boolean;
}

/** The documents at a point of the open entry, following each edit. */
export function usePreview(at: Point | null): LivePreview {
  const text = useDraft((draft) => draft.text);
  const entry = useDraft((draft) => draft.entry);
  const { data, refusal, pending } = useAnswer("preview", at && { text, entry, at }, {
    delay: TYPING_PAUSE_MS,
  });
  const subject = JSON.stringify([entry, at]);
  const lastGood = useRef<{ subject: string; preview: Preview }>(null);

  return useMemo(() => {
    const problems = refusal?.problems ?? data?.problems ?? [];
    if (data?.outputs.length) {
      if (!pending) lastGood.current = { subject, preview: data };
      return { ...data, pending, stale: false };
    }
    const earlier = lastGood.current?.subject === subject ? lastGood.current.preview : undefined;
    return {
      problems,
      outputs: earlier?.outputs ?? [],
      fields: earlier?.fields ?? [],
      pending,
      stale: !!earlier,
    };
  }, [data, refusal, pending, subject]);
}
