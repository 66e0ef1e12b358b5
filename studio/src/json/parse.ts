import { type Node, type ParseError, parseTree } from "jsonc-parser";
import { Digits, type Json, type Maybe } from "./value";

/** Where each value lies in the text, or nothing if the text is not JSON. */
export function syntaxTree(text: string): Node | undefined {
  const errors: ParseError[] = [];
  try {
    const tree = parseTree(text.replace(/^\uFEFF/, " "), errors, { disallowComments: true });
    return errors.length === 0 ? tree : undefined;
  } catch {
    // Nested deeper than the stack.
    return undefined;
  }
}

export interface Member {
  /** Absent in an array. */
  key: string | undefined;
  start: number;
  value: Node;
}

export function members(container: Node): Member[] {
  return (container.children ?? []).map((child) => {
    const [key, value] = child.type === "property" ? (child.children ?? []) : [];
    return { key: key?.value, start: child.offset, value: value ?? child };
  });
}

export function valueAt(node: Node, text: string): Json {
  switch (node.type) {
    case "object":
      return new Map(members(node).map(({ key, value }) => [key ?? "", valueAt(value, text)]));
    case "array":
      return members(node).map(({ value }) => valueAt(value, text));
    case "number":
      return new Digits(text.slice(node.offset, node.offset + node.length));
    default:
      return node.value;
  }
}

export function parse(text: string): Maybe {
  const tree = syntaxTree(text);
  return tree && valueAt(tree, text);
}
