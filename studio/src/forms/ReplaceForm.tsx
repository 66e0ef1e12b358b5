import { asObject, isObject, object } from "../json/value";
import { ProblemsAt } from "../ui/ProblemList";
import { Card } from "../ui/Section";
import { AddField } from "./AddField";
import type { FormProps } from "./fields";
import { leaf, leaves } from "./nesting";
import { Pairs } from "./Pairs";

export function ReplaceForm({ slot, fields }: FormProps) {
  const replaced = leaves(slot.value, (rules) => ![...asObject(rules).values()].some(isObject));
  return (
    <>
      {replaced.map((keys) => {
        const rules = leaf(slot, keys);
        return (
          <Card key={keys.join(".")} title={keys.join(".")} onRemove={() => rules.set(undefined)}>
            <ProblemsAt place={rules.place} exactly />
            <Pairs slot={rules} from="Find" to="Replace with" />
          </Card>
        );
      })}
      <AddField
        label="Replace text in a field"
        fields={fields.filter((field) => field.kind !== "object")}
        used={replaced}
        onAdd={(keys) => leaf(slot, keys).set(object())}
      />
    </>
  );
}
