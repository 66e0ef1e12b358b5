import { KeyRound, Plus, X } from "lucide-react";
import type { TableDetail } from "../api/types";
import { DraftInput } from "../forms/DraftInput";
import type { Slot } from "../json/slot";
import { asList, isObject, type Json, object, withKey } from "../json/value";
import { Button, IconButton } from "../ui/Button";
import { ProblemsAt } from "../ui/ProblemList";
import { Section } from "../ui/Section";

function OtherColumn({ slot }: { slot: Slot }) {
  const [name, sql] = [slot.key("name"), slot.key("sql")];
  return (
    <div className="stack tight">
      <div className="pair calculated">
        {isObject(slot.value) ? (
          <>
            <DraftInput label="Calculated field" placeholder="name" value={name.text} onChange={name.set} />
            <span>=</span>
            <DraftInput label="SQL" placeholder="price * quantity" value={sql.text} onChange={sql.set} />
          </>
        ) : (
          <>
            <span className="hint">Column or JSON path</span>
            <span />
            <DraftInput label="JSON path" placeholder="data->key" value={slot.text} onChange={slot.set} />
          </>
        )}
        <IconButton icon={X} label={`Remove ${name.text || slot.text}`} onClick={() => slot.set(undefined)} />
      </div>
      <ProblemsAt place={slot.place} />
    </div>
  );
}

const ALL = "*";

const without = (items: readonly Json[], name: string) => items.filter((item) => item !== name);

export function Columns({ node, columns }: { node: Slot; columns: TableDetail["columns"] }) {
  const [slot, exclude] = [node.optional("columns"), node.optional("exclude")];
  const names = columns.map(({ name }) => name);
  // All columns are never spelt out, which would ask for the secret ones by name.
  const listed: readonly Json[] = asList(slot.value).length > 0 ? asList(slot.value) : [ALL];
  const excluded = asList(exclude.value);
  const hasAll = listed.includes(ALL);
  const others = listed.filter((item) => typeof item !== "string" || ![ALL, ...names].includes(item));
  const choose = (chosen: readonly Json[], leftOut: readonly Json[] = []) => {
    const isPlain = chosen.length === 1 && chosen[0] === ALL;
    const changed = withKey(node.value, "columns", isPlain ? undefined : chosen);
    node.set(withKey(changed, "exclude", leftOut.length > 0 ? leftOut : undefined));
  };
  const toggle = (name: string, ticked: boolean) => {
    const [rest, stillExcluded] = [without(listed, name), without(excluded, name)];
    if (hasAll) choose(rest, ticked ? [...excluded, name] : stillExcluded);
    else choose(ticked ? rest : [...listed, name], stillExcluded);
  };
  const keys = columns.filter(({ key }) => key).map(({ name }) => name);
  const jsonColumn = columns.find(({ type }) => type === "json" || type === "jsonb");

  return (
    <Section
      title="Columns"
      actions={
        <>
          <Button look="quiet" onClick={() => choose([ALL, ...(hasAll ? without(listed, ALL) : others)])}>
            All
          </Button>
          <Button look="quiet" disabled={keys.length === 0} onClick={() => choose([...keys, ...others])}>
            Key only
          </Button>
        </>
      }
    >
      <div className="ticks">
        {columns.map(({ name, type, key }) => {
          const ticked = listed.includes(name) || (hasAll && !excluded.includes(name));
          return (
            <label key={name} title={`${name}: ${type}`}>
              <input
                type="checkbox"
                aria-label={name}
                checked={ticked}
                disabled={ticked && !hasAll && listed.length === 1}
                onChange={() => toggle(name, ticked)}
              />
              <code>{name}</code>
              {key && <KeyRound size={12} role="img" aria-label="primary key" />}
              <small>{type}</small>
            </label>
          );
        })}
      </div>
      <ProblemsAt place={slot.place} exactly />
      <ProblemsAt place={exclude.place} />
      {slot
        .items()
        .map(
          (item, position) =>
            others.includes(item.value ?? null) && <OtherColumn key={position} slot={item} />,
        )}
      <div className="row">
        <Button icon={Plus} onClick={() => slot.set([...listed, object({ name: "calculated", sql: "1" })])}>
          Calculated field
        </Button>
        {jsonColumn && (
          <Button icon={Plus} onClick={() => slot.set([...listed, `${jsonColumn.name}->key`])}>
            JSON path
          </Button>
        )}
      </div>
    </Section>
  );
}
