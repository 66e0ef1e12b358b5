import { asObject, get, isList, isObject, type Json, type Maybe, withKey } from "../json/value";

export const isEach = (shape: Maybe): boolean => get(shape, "$each") !== undefined;

/** As a shape spells them: a key's leading `$` is doubled. */
export function withShapeKeys(expected: Json): Json {
  if (isList(expected)) return expected.map(withShapeKeys);
  if (!isObject(expected)) return expected;
  return new Map(
    [...expected].map(([key, inner]) => [key.startsWith("$") ? `$${key}` : key, withShapeKeys(inner)]),
  );
}

/** The object that stands for the items of an expected list. */
export const expectedItem = (expected: Maybe): Maybe =>
  isList(expected) ? expected.find(isObject) : undefined;

/** The matched shape, with the sources that were already chosen left as they are. */
export function keepingChoices(matched: Json, chosen: Maybe): Json {
  if (chosen === undefined || chosen === null) return matched;
  if (!isObject(matched) || !isObject(chosen)) return chosen;
  if (isEach(chosen)) {
    const sameList = get(matched, "$each") === get(chosen, "$each");
    if (!get(chosen, "$each")) return matched;
    return sameList
      ? withKey(chosen, "$as", keepingChoices(get(matched, "$as") ?? null, get(chosen, "$as")))
      : chosen;
  }
  return new Map([...matched].map(([key, inner]) => [key, keepingChoices(inner, chosen.get(key))]));
}

export function countUnmatched(shape: Json): number {
  return shape === null
    ? 1
    : [...asObject(shape).values()].reduce((sum: number, inner) => sum + countUnmatched(inner), 0);
}
