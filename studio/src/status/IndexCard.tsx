import type { IndexStatus, Status } from "../api/types";
import { Notice } from "../ui/ProblemList";
import { bytes, count, seconds } from "./format";
import { LoadBar } from "./LoadBar";
import { Plot } from "./Plot";

export interface Reading {
  /** In seconds. */
  at: number;
  status: Status;
}

export function IndexCard({ index, history }: { index: IndexStatus; history: readonly Reading[] }) {
  const series = (key: "lag_seconds" | "lag_bytes") =>
    history.map(({ at, status }) => ({
      at,
      value: status.indices.find((other) => other.index === index.index)?.[key] ?? null,
    }));
  const throughput = history.map(({ at, status }, position) => {
    const earlier = history[position - 1];
    const [from, to] = [earlier?.status.writes[index.index], status.writes[index.index]];
    // A rebuild starts the engine's count again.
    const known = earlier && from !== undefined && to !== undefined;
    return { at, value: known ? Math.max(0, to - from) / (at - earlier.at) : null };
  });
  const { rejected } = index;

  return (
    <section className="card" aria-label={`Index ${index.index}`}>
      <header>
        <h2>{index.index}</h2>
        <span className="badge">{index.state}</span>
        <span className="hint">
          {count(index.documents)} documents, from {index.database}
        </span>
      </header>
      {index.reason && (
        <Notice severity={index.state === "blocked" ? "error" : "note"}>{index.reason}</Notice>
      )}
      {index.load && <LoadBar label={index.index} load={index.load} />}
      <div className="columns three">
        <Plot title="Lag" points={series("lag_seconds")} format={seconds} />
        <Plot title="Log to catch up on" points={series("lag_bytes")} format={bytes} />
        <Plot title="Throughput" points={throughput} format={(value) => `${count(value)} docs/s`} />
      </div>
      <h3>
        {rejected.count === 0 ? "No rejected documents" : `Rejected documents: ${count(rejected.count)}`}
      </h3>
      {rejected.examples.length > 0 && (
        <table>
          <thead>
            <tr>
              <th>_id</th>
              <th>Reason</th>
            </tr>
          </thead>
          <tbody>
            {rejected.examples.map(({ id, reason }) => (
              <tr key={id}>
                <td>
                  <code>{id}</code>
                </td>
                <td>{reason}</td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </section>
  );
}
