import type { SourceField } from "../api/types";
import { Combobox } from "../ui/Combobox";
import { dotted, fieldChoices } from "./fields";

interface Props {
  label: string;
  fields: readonly SourceField[];
  used: readonly (readonly string[])[];
  onAdd: (keys: string[]) => void;
}

export function AddField({ label, fields, used, onAdd }: Props) {
  const taken = used.map((keys) => keys.join("."));
  const add = (name: string) =>
    taken.includes(name) || onAdd(fields.find((field) => dotted(field) === name)?.keys ?? [name]);
  const choices = fieldChoices(fields).filter(({ value }) => !taken.includes(value));
  return (
    <div className="add-field">
      <Combobox label={label} placeholder={`${label}…`} choices={choices} onPick={add} onEnter={add} />
    </div>
  );
}
