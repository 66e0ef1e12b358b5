import { Plus } from "lucide-react";
import { object } from "../json/value";
import { Button } from "../ui/Button";
import { ProblemsAt } from "../ui/ProblemList";
import { Card } from "../ui/Section";
import { type FormProps, fieldChoices, ListField, TextField, topLevel } from "./fields";

export function ConcatForm({ slot, fields }: FormProps) {
  const joins = slot.oneOrMany();
  const destinations = joins.map((join) => ({ value: join.key("destination").text }));
  const add = () => slot.appendToOneOrMany(object({ columns: [], destination: "joined", delimiter: " " }));
  return (
    <>
      {joins.map((join, position) => (
        <Card key={position} title={`Concat ${position + 1}`} onRemove={() => join.set(undefined)}>
          {join !== slot && <ProblemsAt place={join.place} exactly />}
          <ListField
            label="Parts"
            slot={join.key("columns")}
            placeholder="Add a field, or type text and press Enter"
            choices={[...fieldChoices(topLevel(fields)), ...destinations.slice(0, position)]}
            fromText={(literal) => object({ literal })}
          />
          <div className="columns">
            <TextField label="Destination" slot={join.key("destination")} />
            <TextField label="Delimiter" slot={join.optional("delimiter")} placeholder="none" />
          </div>
        </Card>
      ))}
      <Button icon={Plus} onClick={add}>
        Join fields
      </Button>
    </>
  );
}
