// `rename` and `replace` reach keys inside JSON by nesting their maps.

import type { Slot } from "../json/slot";
import { asObject, isObject, type Json, type Maybe } from "../json/value";

export function leaves(value: Maybe, isLeaf: (inner: Json) => boolean): string[][] {
  return [...asObject(value)].flatMap(([key, inner]) =>
    isObject(inner) && !isLeaf(inner) ? leaves(inner, isLeaf).map((keys) => [key, ...keys]) : [[key]],
  );
}

/** Removing the leaf also removes the maps that held nothing else. */
export function leaf(slot: Slot, keys: readonly string[]): Slot {
  return slot.nested(keys.slice(0, -1)).key(keys.at(-1) ?? "");
}
