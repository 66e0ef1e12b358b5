export const PLOTTED_SECONDS = 120;

const SIZE = { width: 300, height: 72 };

interface Props {
  title: string;
  points: readonly { at: number; value: number | null }[];
  format: (value: number | null) => string;
}

export function Plot({ title, points, format }: Props) {
  const now = points.at(-1)?.at ?? 0;
  const known = points.flatMap(({ at, value }) => (value === null ? [] : { at, value }));
  const peak = Math.max(0, ...known.map(({ value }) => value));
  const x = (at: number) => SIZE.width * (1 - (now - at) / PLOTTED_SECONDS);
  const y = (value: number) => SIZE.height - 2 - (SIZE.height - 6) * (value / (peak || 1));
  const line = known.map(({ at, value }) => `${x(at)},${y(value)}`).join(" ");
  const floor = `${x(known.at(-1)?.at ?? now)},${SIZE.height} ${x(known[0]?.at ?? now)},${SIZE.height}`;
  return (
    <figure className="plot">
      <figcaption>
        <span className="label">{title}</span>
        <strong>{format(points.at(-1)?.value ?? null)}</strong>
      </figcaption>
      <svg
        viewBox={`0 0 ${SIZE.width} ${SIZE.height}`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`${title} plot`}
      >
        <polygon points={`${line} ${floor}`} />
        <polyline points={line} />
      </svg>
      <small>
        <span>last {PLOTTED_SECONDS / 60} minutes</span>
        <span>peak {format(peak)}</span>
      </small>
    </figure>
  );
}
