// The text of schema.json being edited, and its history. Everything else on the page is derived from it.

import { create } from "zustand";
import type { SchemaFile } from "../api/types";
import type { Board } from "../flow/board";
import { parse } from "../json/parse";
import { rewrite } from "../json/rewrite";
import { Slot } from "../json/slot";
import { asList, type Maybe } from "../json/value";

interface Snapshot {
  text: string;
  entry: number;
  /** By entry, what the canvas has that the file cannot hold: positions and unconnected steps. */
  boards: readonly (Board | undefined)[];
}

interface Draft extends Snapshot {
  file: SchemaFile;
  /** Undefined while the text is not JSON. */
  root: Maybe;
  past: readonly Snapshot[];
  future: readonly Snapshot[];
}

const HISTORY = 200;
const BURST_MS = 1000;

export const useDraft = create<Draft>(() => ({
  file: { path: "", text: "", version: "" },
  text: "",
  root: [],
  entry: 0,
  boards: [],
  past: [],
  future: [],
}));

const snapshot = ({ text, entry, boards }: Snapshot): Snapshot => ({ text, entry, boards });

function shown(next: Snapshot): Snapshot & Pick<Draft, "root"> {
  const root = next.text.trim() === "" ? [] : parse(next.text);
  const lastEntry = root === undefined ? next.entry : Math.max(0, asList(root).length - 1);
  return { ...next, root, entry: Math.min(next.entry, lastEntry) };
}

let burst: { field: Element | null; at: number } = { field: null, at: 0 };

/** Keystrokes in quick succession in one field are undone together. */
function continuesBurst(): boolean {
  const field = document.activeElement?.closest("input[type=text], .cm-content") ?? null;
  const continues = field !== null && field === burst.field && performance.now() - burst.at < BURST_MS;
  burst = { field, at: performance.now() };
  return continues;
}

export function change(changes: Partial<Snapshot>): void {
  useDraft.setState((draft) => ({
    ...shown({ ...snapshot(draft), ...changes }),
    past: continuesBurst() ? draft.past : [...draft.past.slice(-HISTORY), snapshot(draft)],
    future: [],
  }));
}

export function changeRoot(root: Maybe, others: Partial<Snapshot> = {}): void {
  change({ text: rewrite(useDraft.getState().text, root ?? []), ...others });
}

function travel(from: "past" | "future", to: "past" | "future"): void {
  burst = { field: null, at: 0 };
  useDraft.setState((draft) => {
    const target = draft[from].at(-1);
    if (!target) return {};
    return { ...shown(target), [from]: draft[from].slice(0, -1), [to]: [...draft[to], snapshot(draft)] };
  });
}

export const undo = (): void => travel("past", "future");
export const redo = (): void => travel("future", "past");

export function open(file: SchemaFile): void {
  useDraft.setState({ file, ...shown({ text: file.text, entry: 0, boards: [] }), past: [], future: [] });
}

export const useIsDirty = (): boolean => useDraft((draft) => draft.text !== draft.file.text);

export function useEntry(): Slot {
  const root = useDraft((draft) => draft.root);
  const entry = useDraft((draft) => draft.entry);
  return new Slot(root, [], changeRoot).item(entry);
}
