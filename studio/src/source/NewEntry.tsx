import { useState } from "react";
import { useAnswer } from "../api/useAnswer";
import { addEntry } from "../state/entryActions";
import { Combobox } from "../ui/Combobox";
import { ProblemList } from "../ui/ProblemList";
import { TablePicker } from "./TablePicker";

export function NewEntry({ onAdded }: { onAdded?: () => void }) {
  const { data, refusal } = useAnswer("databases", {});
  const [chosen, setChosen] = useState<string>();
  const database = chosen ?? data?.default ?? data?.names[0] ?? "";
  return (
    <div className="stack">
      <div className="field">
        <span className="label">Database</span>
        <Combobox
          label="Database"
          value={database}
          choices={data?.names.map((value) => ({ value })) ?? []}
          onPick={setChosen}
          onEnter={setChosen}
        />
        <ProblemList problems={refusal?.problems} />
      </div>
      <div className="field">
        <span className="label">Table</span>
        <TablePicker
          label="Table"
          database={database}
          onPick={(table) => {
            addEntry(database, table);
            onAdded?.();
          }}
        />
        <p className="hint">Each of its rows becomes one document.</p>
      </div>
    </div>
  );
}
