import { ArrowRight, X } from "lucide-react";
import { IconButton } from "../ui/Button";
import { ProblemsAt } from "../ui/ProblemList";
import { AddField } from "./AddField";
import { DraftInput } from "./DraftInput";
import type { FormProps } from "./fields";
import { leaf, leaves } from "./nesting";

export function RenameForm({ slot, fields }: FormProps) {
  const renamed = leaves(slot.value, () => false);
  return (
    <>
      {renamed.map((keys) => {
        const [name, target] = [keys.join("."), leaf(slot, keys)];
        return (
          <div key={name} className="stack tight">
            <div className="pair">
              <code>{name}</code>
              <ArrowRight size={14} aria-hidden />
              <DraftInput label={`New name of ${name}`} value={target.text} onChange={target.set} />
              <IconButton icon={X} label={`Remove ${name}`} onClick={() => target.set(undefined)} />
            </div>
            <ProblemsAt place={target.place} />
          </div>
        );
      })}
      <AddField
        label="Rename a field"
        fields={fields}
        used={renamed}
        onAdd={(keys) => leaf(slot, keys).set(keys.at(-1))}
      />
    </>
  );
}
