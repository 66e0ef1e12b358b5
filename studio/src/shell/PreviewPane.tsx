import type { Point } from "../api/types";
import { type LivePreview, usePreview } from "../api/usePreview";
import { isError } from "../state/problems";
import { Documents, JsonView } from "../ui/JsonView";
import { Notice, ProblemList } from "../ui/ProblemList";

export function PreviewPane({ preview, mappings }: { preview: LivePreview; mappings?: boolean }) {
  const { outputs, pending, stale } = preview;
  return (
    <div className={stale ? "preview stale" : "preview"} aria-busy={pending}>
      {stale && <p className="hint">As it was before the error.</p>}
      {outputs.length === 0 && (
        <p className="empty">{pending ? "Reading…" : "Nothing to show until the errors are fixed."}</p>
      )}
      {outputs.map(({ index, documents, rejected, mapping }, position) => (
        <section key={position} className="stack tight">
          {outputs.length > 1 && <h3>{index}</h3>}
          {mappings ? (
            <article className="document">
              <JsonView json={mapping} />
            </article>
          ) : (
            <>
              {rejected.map(({ id, reason }) => (
                <Notice key={id} severity="warning">
                  Document <code>{id}</code> is rejected: {reason}
                </Notice>
              ))}
              <Documents documents={documents} />
              {documents.length + rejected.length === 0 && (
                <p className="empty">The first rows give no documents here.</p>
              )}
            </>
          )}
        </section>
      ))}
    </div>
  );
}

export function PointPreview({ at, quiet }: { at: Point | null; quiet?: boolean }) {
  const preview = usePreview(at);
  if (!at) return <p className="empty">No documents reach this step until it is connected to the input.</p>;
  return (
    <>
      {!quiet && <ProblemList problems={preview.problems.filter(isError)} />}
      <PreviewPane preview={preview} />
    </>
  );
}
