import { ArrowRight, X } from "lucide-react";
import { fromTyped, toTyped } from "../json/print";
import type { Slot } from "../json/slot";
import { asObject, withKeyRenamed } from "../json/value";
import { IconButton } from "../ui/Button";
import type { Choice } from "../ui/Combobox";
import { ProblemsAt } from "../ui/ProblemList";
import { DraftInput } from "./DraftInput";

interface Props {
  slot: Slot;
  from: string;
  to: string;
  choices?: readonly Choice[];
  /** Whether the right side may be any JSON, and not only text. */
  anyJson?: boolean;
}

/** The keys and values of an object, with an empty row at the end to type the next pair into. */
export function Pairs({ slot, from, to, choices, anyJson }: Props) {
  const keys = [...asObject(slot.value).keys()];
  return [...keys, null].map((key, position) => {
    const pair = key === null ? null : slot.key(key);
    return (
      <div key={position} className="stack tight">
        <div className="pair">
          <DraftInput
            label={`${from} ${position + 1}`}
            placeholder={from}
            value={key ?? ""}
            choices={choices}
            taken={keys}
            onChange={(name) =>
              key === null ? slot.key(name).set("") : slot.set(withKeyRenamed(slot.value, key, name))
            }
          />
          <ArrowRight size={14} aria-hidden />
          {pair ? (
            <>
              <DraftInput
                label={`${to} ${position + 1}`}
                placeholder={to}
                value={anyJson ? toTyped(pair.value) : pair.text}
                onChange={(text) => pair.set(anyJson ? fromTyped(text) : text)}
              />
              <IconButton
                icon={X}
                label={`Remove pair ${position + 1}`}
                onClick={() => pair.set(undefined)}
              />
            </>
          ) : (
            <input type="text" aria-label={to} placeholder={to} disabled />
          )}
        </div>
        {pair && <ProblemsAt place={pair.place} />}
      </div>
    );
  });
}
