// Labelled inputs that edit a slot and show the problems that the server finds in it.

import { X } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { SourceField } from "../api/types";
import { parse } from "../json/parse";
import { print, toTyped } from "../json/print";
import type { Slot } from "../json/slot";
import { Digits, equal, type Json } from "../json/value";
import { isError, useProblems } from "../state/problems";
import { IconButton } from "../ui/Button";
import { CodeEditor } from "../ui/CodeEditor";
import { type Choice, Combobox } from "../ui/Combobox";
import { Notice, ProblemsAt } from "../ui/ProblemList";

/** What every transform's form takes: its part of the file, and the fields that reach it. */
export interface FormProps {
  slot: Slot;
  fields: readonly SourceField[];
}

interface Props {
  label: string;
  slot: Slot;
  hint?: ReactNode;
  placeholder?: string;
}

export const dotted = (field: SourceField): string => field.keys.join(".");

export const topLevel = (fields: readonly SourceField[]): SourceField[] =>
  fields.filter((field) => field.keys.length === 1);

export const fieldChoices = (fields: readonly SourceField[]): Choice[] =>
  fields.map((field) => ({ value: dotted(field), detail: field.samples[0] }));

export const useInvalid = (slot: Slot): boolean => useProblems(slot.place).some(isError);

export function Field({ label, slot, hint, children }: Props & { children: ReactNode }) {
  return (
    // biome-ignore lint/a11y/useSemanticElements: a fieldset's legend cannot be laid out as a grid item
    <div className="field" role="group" aria-label={`${label} field`}>
      <span className="label">{label}</span>
      {children}
      <ProblemsAt place={slot.place} />
      {hint && <p className="hint">{hint}</p>}
    </div>
  );
}

export function TextField(props: Props & { choices?: readonly Choice[]; numeric?: boolean }) {
  const { label, slot, placeholder, choices, numeric } = props;
  const invalid = useInvalid(slot);
  const set = (text: string) => slot.set(numeric && /^(0|[1-9]\d*)$/.test(text) ? new Digits(text) : text);
  return (
    <Field {...props}>
      {choices ? (
        <Combobox
          {...{ label, choices, placeholder, invalid }}
          value={slot.text}
          onPick={slot.set}
          onType={set}
        />
      ) : (
        <input
          type="text"
          aria-label={label}
          aria-invalid={invalid}
          spellCheck={false}
          placeholder={placeholder}
          value={slot.text}
          onChange={({ target }) => set(target.value)}
        />
      )}
    </Field>
  );
}

export function SelectField(props: Props & { options: Record<string, string> }) {
  const { label, slot, options } = props;
  return (
    <Field {...props}>
      <select aria-label={label} value={slot.text} onChange={({ target }) => slot.set(target.value)}>
        {Object.entries({ [slot.text]: slot.text, ...options }).map(([value, name]) => (
          <option key={value} value={value}>
            {name}
          </option>
        ))}
      </select>
    </Field>
  );
}

export function ListField(props: Props & { choices: readonly Choice[]; fromText?: (text: string) => Json }) {
  const { label, slot, choices, placeholder = "Add…", fromText = (text) => text } = props;
  const items = slot.oneOrMany();
  const add = (item: Json) => slot.set([...items.map(({ value }) => value ?? null), item]);
  return (
    <Field {...props}>
      <div className="chips">
        {items.map((item, position) => {
          const literal = item.key("literal").value;
          const name = literal === undefined ? item.text || toTyped(item.value) : print(literal);
          return (
            <span key={position} className="chip">
              {name}
              <IconButton icon={X} label={`Remove ${name}`} onClick={() => item.set(undefined)} />
            </span>
          );
        })}
        <Combobox
          {...{ label, choices, placeholder }}
          onPick={add}
          onEnter={(text) => add(choices.some(({ value }) => value === text) ? text : fromText(text))}
        />
      </div>
    </Field>
  );
}

export function JsonField(props: Props) {
  const { label, slot, placeholder } = props;
  const [typed, setTyped] = useState<{ text: string; over: Slot["value"] } | null>(null);
  const current = typed && equal(typed.over, slot.value) ? typed.text : null;
  const isBroken = (text: string) => text.trim() !== "" && parse(text) === undefined;
  const onChange = (text: string) => {
    setTyped({ text, over: isBroken(text) ? slot.value : parse(text) });
    if (!isBroken(text)) slot.set(parse(text));
  };
  return (
    <Field {...props}>
      <CodeEditor
        label={label}
        hint={placeholder}
        text={current ?? (slot.value === undefined ? "" : print(slot.value))}
        onChange={onChange}
      />
      {current !== null && isBroken(current) && (
        <Notice severity="warning">This is not JSON yet, so it has not been applied.</Notice>
      )}
    </Field>
  );
}
