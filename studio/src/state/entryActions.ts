import type { TableName } from "../api/types";
import { asList, get, type Json, object, withItem, withKey } from "../json/value";
import { changeRoot, useDraft } from "./draft";
import { indexOf, newNode, unusedName } from "./entries";

function append(entry: Json, wantedIndex: string): void {
  const entries = asList(useDraft.getState().root);
  const index = unusedName(wantedIndex, entries.map(indexOf));
  changeRoot([...entries, withKey(entry, "index", index)], { entry: entries.length });
}

export function addEntry(database: string, table: TableName): void {
  const index = table.name
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]+/gu, "_")
    .replace(/^_/, "");
  append(object({ database, index, nodes: newNode(table) }), index || "documents");
}

export function copyEntry(): void {
  const { root, entry } = useDraft.getState();
  append(get(root, entry) ?? null, indexOf(get(root, entry)));
}

export function removeEntry(): void {
  const { root, entry, boards } = useDraft.getState();
  changeRoot(withItem(root, entry, undefined), { boards: boards.toSpliced(entry, 1) });
}
