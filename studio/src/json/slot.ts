import {
  asList,
  asText,
  get,
  isEmpty,
  isList,
  type Json,
  type Maybe,
  type Place,
  withItem,
  withKey,
} from "./value";

/** One value of schema.json, which may not exist yet, and the way to change it. Every form edits a slot. */
export class Slot {
  constructor(
    readonly value: Maybe,
    /** Null for a value that is not in the file, such as a step that is not connected. */
    readonly place: Place | null,
    readonly set: (value: Maybe) => void,
  ) {}

  get text(): string {
    return asText(this.value);
  }

  key(key: string): Slot {
    return new Slot(get(this.value, key), this.place && [...this.place, key], (inner) =>
      this.set(withKey(this.value, key, inner)),
    );
  }

  /** As `key`, but the key goes when its value becomes empty. */
  optional(key: string): Slot {
    const slot = this.key(key);
    return new Slot(slot.value, slot.place, (inner) => slot.set(isEmpty(inner) ? undefined : inner));
  }

  nested(keys: readonly string[]): Slot {
    return keys.reduce<Slot>((slot, key) => slot.optional(key), this);
  }

  item(position: number): Slot {
    return new Slot(get(this.value, position), this.place && [...this.place, position], (inner) =>
      this.set(withItem(this.value, position, inner)),
    );
  }

  items(): Slot[] {
    return asList(this.value).map((_, position) => this.item(position));
  }

  append(item: Json): void {
    this.set([...asList(this.value), item]);
  }

  /** The items of a value that is written as one item or as a list. */
  oneOrMany(): Slot[] {
    return isList(this.value) ? this.items() : isEmpty(this.value) || this.value === null ? [] : [this];
  }

  appendToOneOrMany(item: Json): void {
    const others = this.oneOrMany().map((slot) => slot.value ?? null);
    this.set(others.length === 0 ? item : [...others, item]);
  }
}
