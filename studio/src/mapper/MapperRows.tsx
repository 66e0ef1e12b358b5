import { ArrowLeftRight, X } from "lucide-react";
import type { CSSProperties } from "react";
import type { SourceField } from "../api/types";
import { DraftInput } from "../forms/DraftInput";
import { fromTyped, toTyped } from "../json/print";
import { Slot } from "../json/slot";
import { asObject, get, isEmpty, isObject, type Maybe, object, withKey, withKeyRenamed } from "../json/value";
import { isError, useProblems } from "../state/problems";
import { IconButton } from "../ui/Button";
import { Combobox } from "../ui/Combobox";
import { ProblemList } from "../ui/ProblemList";
import { AddKey } from "./AddKey";
import { expectedItem, isEach } from "./shape";

interface Props {
  /** An object of the shape. */
  slot: Slot;
  expected: Maybe;
  fields: readonly SourceField[];
  parents: readonly string[];
  onValueMap?: (name: string) => void;
}

export function MapperRows(props: Props) {
  const { slot, expected, fields, parents } = props;
  const keys = [...new Set([...asObject(expected).keys(), ...asObject(slot.value).keys()])];
  return (
    <>
      {keys.map((name, position) => (
        <MapperRow key={position} {...props} name={name} siblings={keys} />
      ))}
      {parents.length === 0 && <AddKey slot={slot} fields={fields} />}
    </>
  );
}

/** A list's two parts, made together when either is first set. */
function eachSlot(slot: Slot): Slot {
  const value = isEach(slot.value) ? slot.value : object({ $each: null, $as: object() });
  return new Slot(value, slot.place, slot.set);
}

function MapperRow(props: Props & { name: string; siblings: readonly string[] }) {
  const { name, siblings, fields, parents, onValueMap } = props;
  const slot = props.slot.key(name);
  const expected = get(props.expected, name);
  const keys = [...parents, name];
  const label = keys.join(".");

  const unset = slot.value === undefined || slot.value === null;
  const isList = isEach(slot.value) || (unset && expectedItem(expected) !== undefined);
  const isGroup = !isList && (isObject(slot.value) || (unset && isObject(expected) && !isEmpty(expected)));
  const source = isList ? eachSlot(slot).key("$each") : slot;
  const items = eachSlot(slot).key("$as");
  const hasRows = isGroup || (isList && isObject(items.value) && !isEach(items.value));
  const field = fields.find(({ path }) => path === source.value);
  const problems = [
    ...useProblems(slot.place, hasRows),
    ...useProblems(isList && hasRows ? source.place : null),
  ];

  return (
    <>
      <div className="mapper-row" style={{ "--depth": parents.length } as CSSProperties}>
        {expected === undefined ? (
          <DraftInput
            label={`Key ${label}`}
            value={name}
            taken={siblings}
            onChange={(to) => props.slot.set(withKeyRenamed(props.slot.value, name, to))}
          />
        ) : (
          <code title={label}>{name}</code>
        )}
        {isGroup ? (
          <span className="hint">object</span>
        ) : (
          <Combobox
            label={`Source of ${label}`}
            placeholder={isList ? "Choose a list" : "Choose a source"}
            invalid={problems.some(isError)}
            value={source.value === null ? "" : toTyped(source.value)}
            choices={fields
              .filter(({ kind, repeated }) => !isList || kind === "list" || repeated)
              .map(({ path, samples }) => ({ value: path, detail: samples[0] }))}
            onPick={source.set}
            onType={(text) => source.set(text === "" ? null : typedSource(text))}
          />
        )}
        <span className="sample" title={field?.samples[0]}>
          {isList ? "for each item" : field?.samples[0]}
        </span>
        <span className="row-actions">
          {onValueMap && !isGroup && !isList && !unset && (
            <IconButton
              icon={ArrowLeftRight}
              label={`Value map of ${label}`}
              onClick={() => onValueMap(label)}
            />
          )}
          {slot.value !== undefined && (
            <IconButton
              icon={X}
              label={`Remove ${label}`}
              onClick={() => props.slot.set(withKey(props.slot.value, name, undefined))}
            />
          )}
        </span>
        <ProblemList problems={problems} />
      </div>
      {hasRows && (
        <MapperRows
          slot={isList ? items : slot}
          expected={isList ? expectedItem(expected) : expected}
          fields={isList ? (field?.items ?? []) : fields}
          parents={keys}
          onValueMap={onValueMap}
        />
      )}
    </>
  );
}

/** An object would turn the row into a group while it is being typed in. */
function typedSource(text: string) {
  const value = fromTyped(text);
  return isObject(value) ? text : value;
}
