import { asObject, object } from "../json/value";
import { ProblemsAt } from "../ui/ProblemList";
import { Card } from "../ui/Section";
import { AddField } from "./AddField";
import { type FormProps, JsonField, TextField, topLevel } from "./fields";

const choices = (names: string) => names.split(" ").map((value) => ({ value }));

const TYPES = choices(
  "text keyword search_as_you_type completion long integer double float boolean date ip geo_point geo_shape object nested",
);
const ANALYZERS = choices("standard simple whitespace keyword english french german spanish");

export function MappingForm({ slot, fields }: FormProps) {
  const names = [...asObject(slot.value).keys()];
  return (
    <>
      {names.map((name) => {
        const mapping = slot.key(name);
        const type = mapping.optional("type");
        return (
          <Card key={name} title={name} onRemove={() => mapping.set(undefined)}>
            <ProblemsAt place={mapping.place} exactly />
            <div className="columns">
              <TextField label="Type" slot={type} choices={TYPES} />
              {type.text === "text" && (
                <TextField label="Analyzer" slot={mapping.optional("analyzer")} choices={ANALYZERS} />
              )}
            </div>
            <details>
              <summary>All options</summary>
              <JsonField label={`Mapping of ${name}`} slot={mapping} />
            </details>
          </Card>
        );
      })}
      <AddField
        label="Set a field's type"
        fields={topLevel(fields)}
        used={names.map((name) => [name])}
        onAdd={(keys) => slot.key(keys.join(".")).set(object({ type: "keyword" }))}
      />
    </>
  );
}
