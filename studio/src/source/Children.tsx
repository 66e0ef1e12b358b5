import { Check, Plus } from "lucide-react";
import type { ChildSuggestion } from "../api/types";
import { parse } from "../json/parse";
import type { Slot } from "../json/slot";
import { asList, asText, equal, get, type Json, type Maybe, object, withKey } from "../json/value";
import { newNode, tableLabel, tableOf, unusedName } from "../state/entries";
import { Section } from "../ui/Section";
import { TablePicker } from "./TablePicker";

export const labelOf = (node: Maybe): string => asText(get(node, "label")) || asText(get(node, "table"));

const joinOf = (node: Maybe): Json => [
  tableLabel(tableOf(node)),
  ...["type", "foreign_key", "through_tables"].map((key) => get(node, "relationship", key) ?? null),
];

interface Props {
  slot: Slot;
  database: string;
  suggestions: readonly ChildSuggestion[];
}

export function Children({ slot, database, suggestions }: Props) {
  const children = asList(slot.value);
  const add = (node: Json) => {
    const label = unusedName(labelOf(node), children.map(labelOf));
    slot.append(label === labelOf(node) ? node : withKey(node, "label", label));
  };

  return (
    <Section title="Children" about="Nest related rows in the document. These follow the foreign keys.">
      <div className="suggestions">
        {suggestions.map(({ table, many, via, node }) => {
          const child = parse(node) ?? null;
          const added = children.some((other) => equal(joinOf(other), joinOf(child)));
          const Icon = added ? Check : Plus;
          return (
            <button
              key={node}
              type="button"
              className={added ? "added" : undefined}
              aria-label={`Add ${labelOf(child)}`}
              title={`${tableLabel(table)}, ${via}`}
              onClick={() => add(child)}
            >
              <Icon size={14} aria-hidden />
              <code>{labelOf(child)}</code>
              <span className="badge">{many ? "many" : "one"}</span>
              <small>{via}</small>
            </button>
          );
        })}
      </div>
      <details>
        <summary>Join a table without a foreign key</summary>
        <TablePicker
          label="Table to join"
          database={database}
          quiet
          onPick={(table) =>
            add(withKey(newNode(table), "relationship", object({ type: "one_to_many", variant: "object" })))
          }
        />
      </details>
    </Section>
  );
}
