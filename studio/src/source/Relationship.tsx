import { ListField, SelectField, TextField } from "../forms/fields";
import { Pairs } from "../forms/Pairs";
import type { Slot } from "../json/slot";
import type { Choice } from "../ui/Combobox";
import { ProblemsAt } from "../ui/ProblemList";
import { Section } from "../ui/Section";

const TYPES = { one_to_one: "One row", one_to_many: "A list of rows" };
const VARIANTS = { object: "Objects", scalar: "Values of the first column" };

interface Props {
  node: Slot;
  columns: readonly Choice[];
  parentColumns: readonly Choice[];
}

export function Relationship({ node, columns, parentColumns }: Props) {
  const relationship = node.key("relationship");
  const foreignKey = relationship.optional("foreign_key");
  const aggregate = node.optional("aggregate");
  const [order, limit] = [node.optional("order_by"), node.optional("limit")];
  const many = relationship.key("type").text === "one_to_many";
  return (
    <Section title="In the parent">
      <ProblemsAt place={relationship.place} exactly />
      <div className="columns three">
        <TextField label="Label" slot={node.optional("label")} placeholder={node.key("table").text} />
        <SelectField label="Holds" slot={relationship.key("type")} options={TYPES} />
        <SelectField label="As" slot={relationship.key("variant")} options={VARIANTS} />
      </div>
      {(many || order.text || limit.text) && (
        <div className="columns">
          <TextField label="Order by" slot={order} placeholder="primary key" />
          <TextField label="Limit" slot={limit} placeholder="none" numeric />
        </div>
      )}
      <ProblemsAt place={foreignKey.place} exactly />
      <details open={foreignKey.value !== undefined || undefined}>
        <summary>Join</summary>
        <div className="columns three">
          <ListField label="Parent columns" slot={foreignKey.optional("parent")} choices={parentColumns} />
          <ListField label="Child columns" slot={foreignKey.optional("child")} choices={columns} />
          <ListField label="Through table" slot={relationship.optional("through_tables")} choices={[]} />
        </div>
      </details>
      {(many || aggregate.value) && (
        <details open={aggregate.value !== undefined || undefined}>
          <summary>Aggregate in place of rows</summary>
          <div className="stack tight">
            <ProblemsAt place={aggregate.place} exactly />
            <Pairs slot={aggregate} from="Name" to="SQL, such as count(*)" />
          </div>
        </details>
      )}
    </Section>
  );
}
