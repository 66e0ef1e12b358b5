import { KeyRound, Plus, X } from "lucide-react";
import type { TableDetail } from "../api/types";
import { DraftInput } from "../forms/DraftInput";
import type { Slot } from "../json/slot";
import { asList, isObject, type Json, object } from "../json/value";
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

export function Columns({ slot, columns }: { slot: Slot; columns: TableDetail["columns"] }) {
  const names = columns.map(({ name }) => name);
  // No list means every column, so the last one cannot be unticked.
  const listed: readonly Json[] = asList(slot.value).length > 0 ? asList(slot.value) : names;
  const others = listed.filter((item) => typeof item !== "string" || !names.includes(item));
  const keys = columns.filter(({ key }) => key).map(({ name }) => name);
  const jsonColumn = columns.find(({ type }) => type === "json" || type === "jsonb");

  return (
    <Section
      title="Columns"
      actions={
        <>
          <Button
            look="quiet"
            onClick={() => slot.set(others.length > 0 ? [...names, ...others] : undefined)}
          >
            All
          </Button>
          <Button look="quiet" disabled={keys.length === 0} onClick={() => slot.set([...keys, ...others])}>
            Key only
          </Button>
        </>
      }
    >
      <div className="ticks">
        {columns.map(({ name, type, key }) => {
          const ticked = listed.includes(name);
          return (
            <label key={name} title={`${name}: ${type}`}>
              <input
                type="checkbox"
                aria-label={name}
                checked={ticked}
                disabled={ticked && listed.length === 1}
                onChange={() => slot.set(ticked ? listed.filter((item) => item !== name) : [...listed, name])}
              />
              <code>{name}</code>
              {key && <KeyRound size={12} role="img" aria-label="primary key" />}
              <small>{type}</small>
            </label>
          );
        })}
      </div>
      <ProblemsAt place={slot.place} exactly />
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
