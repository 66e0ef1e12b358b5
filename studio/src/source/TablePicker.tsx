import { useMemo } from "react";
import type { TableName } from "../api/types";
import { useAnswer } from "../api/useAnswer";
import { tableLabel } from "../state/entries";
import { Combobox } from "../ui/Combobox";
import { ProblemList } from "../ui/ProblemList";

interface Props {
  label: string;
  database: string;
  table?: TableName;
  quiet?: boolean;
  onPick: (table: TableName) => void;
}

export function TablePicker({ label, database, table, quiet, onPick }: Props) {
  const { data, refusal } = useAnswer("tables", database ? { database } : null);
  const tables = useMemo(() => new Map(data?.map((name) => [tableLabel(name), name])), [data]);
  const choices = useMemo(() => [...tables.keys()].map((value) => ({ value })), [tables]);
  return (
    <>
      <Combobox
        label={label}
        placeholder={data ? `Search ${data.length.toLocaleString()} tables and views` : ""}
        choices={choices}
        value={table && tableLabel(table)}
        onPick={(name) => {
          const picked = tables.get(name);
          if (picked) onPick(picked);
        }}
      />
      {!quiet && <ProblemList problems={refusal?.problems} />}
    </>
  );
}
