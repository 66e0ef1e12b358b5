// What the server sends. Documents and schema fragments travel as JSON text, so that no digit is lost.

import type { Place } from "../json/value";

export interface Problem {
  severity: "note" | "warning" | "error";
  place: Place | null;
  /** In place of `place`, when the text is not JSON. */
  line?: number | null;
  message: string;
  fix: string | null;
}

export interface SchemaFile {
  path: string;
  text: string;
  version: string;
}

export interface TableName {
  schema: string;
  name: string;
}

export interface ChildSuggestion {
  table: TableName;
  many: boolean;
  via: string;
  node: string;
}

export interface TableDetail {
  columns: { name: string; type: string; key: boolean }[];
  children: ChildSuggestion[];
}

/** Where in an entry to look at the documents. */
export type Point =
  | { kind: "result" }
  | { kind: "node"; children: readonly number[]; before: string }
  | { kind: "flow"; steps: Place; count: number };

export interface Doc {
  id: string;
  json: string;
}

export interface Rejected {
  id: string;
  reason: string;
}

export interface SourceField {
  path: string;
  keys: string[];
  kind: "value" | "object" | "list";
  /** The path passes through a list. */
  repeated: boolean;
  samples: string[];
  /** For a list: an item itself, and then its fields. */
  items: SourceField[];
}

export interface PreviewOutput {
  index: string;
  documents: Doc[];
  rejected: Rejected[];
  mapping: string;
}

export interface Preview {
  problems: Problem[];
  outputs: PreviewOutput[];
  fields: SourceField[];
}

export interface Review {
  problems: Problem[];
  indices: { index: string; effect: "create" | "rebuild" | "keep" | "abandon" }[];
}

export interface Load {
  done: number;
  total: number | null;
}

export interface Run {
  state: "idle" | "running" | "done" | "failed";
  loads: Record<string, Load>;
  problems: Problem[];
}

export interface IndexStatus {
  index: string;
  database: string;
  state: string;
  reason: string | null;
  documents: number | null;
  lag_seconds: number | null;
  lag_bytes: number | null;
  load: Load | null;
  rejected: { count: number; examples: Rejected[] };
}

export interface Status {
  indices: IndexStatus[];
  problems: Problem[];
  slots: { name: string; database: string; active: boolean; retained_bytes: number | null }[];
  /** By index, how many writes the engine has counted. */
  writes: Record<string, number>;
}

export interface Hits {
  total: number;
  documents: Doc[];
}

export interface Routes {
  file: [Record<string, never>, SchemaFile];
  databases: [Record<string, never>, { names: string[]; default: string | null }];
  tables: [{ database: string }, TableName[]];
  table: [{ database: string; table: TableName }, TableDetail];
  preview: [{ text: string; entry: number; at: Point }, Preview];
  match: [{ text: string; entry: number; at: Point; expected: string }, { shape: string }];
  review: [{ text: string; version: string }, Review];
  save: [{ text: string; version: string }, SchemaFile];
  run: [{ version: string }, Run];
  progress: [Record<string, never>, Run];
  status: [Record<string, never>, Status];
  search: [{ index: string; query: string }, Hits];
}
