import type { TableName } from "../api/types";
import { asText, get, type Maybe, object } from "../json/value";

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
