import { TableProperties } from "lucide-react";
import { useState } from "react";
import type { Point, TableName } from "../api/types";
import { useAnswer } from "../api/useAnswer";
import { Field, ListField, TextField } from "../forms/fields";
import type { Slot } from "../json/slot";
import { asObject, type Maybe, withKey } from "../json/value";
import { PointPreview } from "../shell/PreviewPane";
import { newNode, tableLabel, tableOf } from "../state/entries";
import { confirmFirst } from "../state/view";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { ProblemsAt } from "../ui/ProblemList";
import { Section } from "../ui/Section";
import { Children } from "./Children";
import { Columns } from "./Columns";
import { Relationship } from "./Relationship";
import { TablePicker } from "./TablePicker";

interface Props {
  database: string;
  node: Slot;
  parent: Maybe;
  /** Where the node's rows can be seen before its transforms. */
  rows: Point;
}

function useTable(database: string, node: Maybe) {
  const { data } = useAnswer("table", node === undefined ? null : { database, table: tableOf(node) });
  const columns = data?.columns ?? [];
  return { detail: data, columns, choices: columns.map(({ name, type }) => ({ value: name, detail: type })) };
}

function changeTable(node: Slot, table: TableName): void {
  if (tableLabel(table) === tableLabel(tableOf(node.value))) return;
  const confirmed = () => node.set(withKey(newNode(table), "relationship", node.key("relationship").value));
  const hasMore = [...asObject(node.value).keys()].some(
    (key) => !["table", "schema", "relationship"].includes(key),
  );
  if (!hasMore) confirmed();
  else
    confirmFirst({
      title: `Change the table to ${tableLabel(table)}?`,
      detail: "The columns, children and transforms of the present table are removed.",
      action: "Change table",
      confirmed,
    });
}

export function DataSource({ database, node, parent, rows }: Props) {
  const [extracting, setExtracting] = useState(false);
  const { detail, columns, choices } = useTable(database, node.value);
  const parentTable = useTable(database, parent);
  const table = tableOf(node.value);
  const [key, baseTables] = [node.optional("primary_key"), node.optional("base_tables")];
  const lacksKey = detail && !columns.some((column) => column.key);

  return (
    <>
      <Section
        title="Data source"
        actions={
          <Button icon={TableProperties} onClick={() => setExtracting(true)}>
            Extract
          </Button>
        }
      >
        <ProblemsAt place={node.place} exactly />
        <div className="columns">
          <Field label="Table" slot={node.key("table")}>
            <TablePicker
              label="Table"
              quiet
              {...{ database, table }}
              onPick={(to) => changeTable(node, to)}
            />
            <ProblemsAt place={node.key("schema").place} />
          </Field>
          <TextField
            label="Where"
            slot={node.optional("where")}
            placeholder="every row; or SQL, as price > 0"
          />
          {(lacksKey || key.value || baseTables.value) && (
            <>
              <ListField
                label="Primary key"
                slot={key}
                choices={choices}
                hint="The columns that tell rows apart."
              />
              <ListField
                label="Base tables"
                slot={baseTables}
                choices={[]}
                hint="For a view, the tables behind it."
              />
            </>
          )}
        </div>
      </Section>
      {parent !== undefined && (
        <Relationship node={node} columns={choices} parentColumns={parentTable.choices} />
      )}
      {detail && (!node.key("aggregate").value || node.key("columns").value) && (
        <Columns node={node} columns={columns} />
      )}
      <Children slot={node.optional("children")} database={database} suggestions={detail?.children ?? []} />
      {extracting && (
        <Dialog title={`Rows of ${tableLabel(table)}`} size="medium" onClose={() => setExtracting(false)}>
          <PointPreview at={rows} />
        </Dialog>
      )}
    </>
  );
}
