import { Trash2 } from "lucide-react";
import { useAnswer } from "../api/useAnswer";
import { TextField } from "../forms/fields";
import { OutputForm } from "../forms/OutputForm";
import type { Slot } from "../json/slot";
import type { Maybe } from "../json/value";
import { indexOf } from "../state/entries";
import { removeEntry } from "../state/entryActions";
import { confirmFirst } from "../state/view";
import { Button } from "../ui/Button";
import { Notice } from "../ui/ProblemList";
import { Section } from "../ui/Section";

export function confirmRemoveEntry(entry: Maybe): void {
  confirmFirst({
    title: `Remove ${indexOf(entry)} from the schema?`,
    detail: "Its tables and its flow go. The index itself stays in the search engine.",
    action: "Remove",
    confirmed: removeEntry,
  });
}

export function EntryForm({ entry }: { entry: Slot }) {
  const databases = useAnswer("databases", {}).data?.names ?? [];
  const plugins = entry.key("plugins").items();
  return (
    <div className="scroll form">
      <OutputForm slot={entry} />
      <Section title="Database" about="Where the rows come from.">
        <div className="columns three">
          <TextField
            label="Database"
            slot={entry.key("database")}
            choices={databases.map((value) => ({ value }))}
          />
        </div>
        {plugins.length > 0 && (
          <Notice severity="note">
            Plugins: {plugins.map(({ text }) => text).join(", ")}. They run code, so they are changed in the
            file and not here.
          </Notice>
        )}
      </Section>
      <Section title="Remove">
        <Button icon={Trash2} look="danger" onClick={() => confirmRemoveEntry(entry.value)}>
          Remove from the schema
        </Button>
      </Section>
    </div>
  );
}
