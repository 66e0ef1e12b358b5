import { memo, useMemo, useState } from "react";
import type { Doc } from "../api/types";
import { parse } from "../json/parse";
import { print } from "../json/print";
import { Button } from "./Button";

const FIRST_CHARACTERS = 6000;
const TOKEN = /("(?:[^"\\]|\\.)*"?:?|-?\d[\d.eE+-]*|true|false|null)/;

function tokenClass(token: string): string {
  if (token.startsWith('"')) return token.endsWith('":') ? "json-key" : "json-string";
  return /^[tfn]/.test(token) ? "json-word" : "json-number";
}

export function pretty(json: string): string {
  const value = parse(json);
  return value === undefined ? json : print(value);
}

export const JsonView = memo(({ json }: { json: string }) => {
  const [whole, setWhole] = useState(false);
  const text = useMemo(() => pretty(json), [json]);
  const rest = text.slice(FIRST_CHARACTERS);
  return (
    <>
      <pre className="json">
        {text
          .slice(0, FIRST_CHARACTERS)
          .split(TOKEN)
          .map((part, at) => (
            <span key={at} className={at % 2 ? tokenClass(part) : undefined}>
              {part}
            </span>
          ))}
        {whole && rest}
      </pre>
      {rest && !whole && (
        <Button look="quiet" onClick={() => setWhole(true)}>
          Show {rest.length.toLocaleString()} more characters
        </Button>
      )}
    </>
  );
});

export function Documents({ documents }: { documents: readonly Doc[] }) {
  return documents.map(({ id, json }, position) => (
    <article key={position} className="document">
      <header>
        _id <code>{id}</code>
      </header>
      <JsonView json={json} />
    </article>
  ));
}
