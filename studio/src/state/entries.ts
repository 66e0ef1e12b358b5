import type { TableName } from "../api/types";
import { asList, asText, get, type Json, type Maybe, object, withItem, withKey } from "../json/value";
import { changeRoot, useDraft } from "./draft";

export const indexOf = (entry: Maybe): string =>
  asText(get(entry, "index")) || asText(get(entry, "database"));

export const tableOf = (node: Maybe): TableName => ({
  schema: asText(get(node, "schema")) || "public",
  name: asText(get(node, "table")),
});

export const tableLabel = ({ schema, name }: TableName): string =>
  schema === "public" ? name : `${schema}.${name}`;

export const newNode = ({ schema, name }: TableName) =>
  object({ table: name, schema: schema === "public" ? undefined : schema });

export function unusedName(wanted: string, taken: readonly string[]): string {
  let name = wanted;
  for (let count = 2; taken.includes(name); count++) name = `${wanted}_${count}`;
  return name;
}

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
