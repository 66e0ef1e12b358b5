import type { Slot } from "../json/slot";
import { Section } from "../ui/Section";
import { JsonField, TextField } from "./fields";

/** An entry and an `output` step name their index with the same keys. */
export function OutputForm({ slot }: { slot: Slot }) {
  return (
    <Section title="Index" about="Where the documents go.">
      <div className="columns three">
        <TextField label="Index name" slot={slot.optional("index")} placeholder={slot.key("database").text} />
        <TextField label="Routing field" slot={slot.optional("routing")} placeholder="none" />
        <TextField label="Ingest pipeline" slot={slot.optional("pipeline")} placeholder="none" />
      </div>
      <div className="columns">
        <JsonField label="Index settings" slot={slot.key("setting")} placeholder='{"number_of_shards": 1}' />
        <JsonField
          label="Field mappings"
          slot={slot.key("mapping")}
          placeholder='{"sku": {"type": "keyword"}}'
        />
      </div>
    </Section>
  );
}
