import { useState } from "react";
import { type Choice, Combobox } from "../ui/Combobox";

interface Props {
  label: string;
  value: string;
  placeholder?: string;
  choices?: readonly Choice[];
  /** Other keys of the same object. Passing through one of them while typing must not overwrite it. */
  taken?: readonly string[];
  onChange: (text: string) => void;
}

/** An input that shows what was typed until it is left, whatever was made of it meanwhile. */
export function DraftInput({ label, value, placeholder, choices, taken = [], onChange }: Props) {
  const [typed, setTyped] = useState<string | null>(null);
  const clashes = (text: string) => text !== value && taken.includes(text);
  const offer = (text: string) => clashes(text) || onChange(text);
  if (choices) {
    const free = choices.filter((choice) => !clashes(choice.value));
    return <Combobox {...{ label, value, placeholder }} choices={free} onPick={offer} onType={offer} />;
  }
  const invalid = typed !== null && clashes(typed);
  return (
    <input
      type="text"
      aria-label={label}
      aria-invalid={invalid}
      title={invalid ? "This name is already used" : undefined}
      spellCheck={false}
      placeholder={placeholder}
      value={typed ?? value}
      onBlur={() => setTyped(null)}
      onChange={({ target }) => {
        setTyped(target.value);
        offer(target.value);
      }}
    />
  );
}
