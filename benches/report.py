"""Renders results.json as Markdown tables and an SVG chart."""

from html import escape

from .workload import Json

HEADINGS = {
    "tables": "tables",
    "documents": "documents",
    "seconds": "seconds",
    "times_as_long": "times as long",
    "docs_per_s": "documents/s",
    "ceiling_per_s": "ceiling/s",
    "percent_of_ceiling": "% of ceiling",
    "own_cpu_s": "own CPU, s",
    "postgres_cpu_s": "PostgreSQL CPU, s",
    "sink_cpu_s": "sink CPU, s",
    "peak_mb": "peak MB",
    "recovery_s": "recovery, s",
    "probes": "probes",
    "p50_ms": "p50 ms",
    "p95_ms": "p95 ms",
    "max_ms": "max ms",
}

# The race's table: label, shape, part, figure.
RATES = (
    ("load, nested", "nested", "load", "docs_per_s"),
    ("load, flat", "flat", "load", "docs_per_s"),
    ("root backlog, nested", "nested", "root", "docs_per_s"),
    ("child backlog, nested", "nested", "child", "docs_per_s"),
    ("root backlog, flat", "flat", "root", "docs_per_s"),
    ("one transaction, nested", "nested", "bulk", "docs_per_s"),
)
COSTS = (
    ("commit to readable", "nested", "latency", "p50_ms"),
    ("commit to readable", "nested", "latency", "p95_ms"),
    ("load, nested", "nested", "load", "own_cpu_s"),
    ("load, nested", "nested", "load", "postgres_cpu_s"),
    ("load, nested", "nested", "load", "peak_mb"),
    ("all backlogs, nested", "nested", "bulk", "peak_mb"),
)
COLOURS = {"pg2search": "#1f6feb", "PGSync": "#d1780a", "engine's ceiling": "#9aa4af"}


def number(value: float | None) -> str:
    return "" if value is None else f"{value:,}"


def table(rows: list[list[str]]) -> str:
    rule = ["---"] + ["---:"] * (len(rows[0]) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], rule, *rows[1:]])


def rows_of(suite: Json) -> dict[str, Json]:
    return {
        f"{case} {part}".strip(): figures
        for case, parts in suite["cases"].items()
        for part, figures in parts.items()
    }


def plain_table(rows: dict[str, Json]) -> str:
    keys = [key for key in HEADINGS if any(key in figures for figures in rows.values())]
    body = [
        [name, *(number(row.get(key)) for key in keys)] for name, row in rows.items()
    ]
    return table([["case", *(HEADINGS[key] for key in keys)], *body])


def contestants(
    rows: dict[str, Json], shape: str, part: str, key: str
) -> list[float | None]:
    """The figure of pg2search, of PGSync and of the ceiling, each where it was measured."""
    ours, theirs = (
        rows.get(f"{shape} {tool} {part}", {}) for tool in ("pg2search", "PGSync")
    )
    return [
        ours.get(key),
        theirs.get(key),
        ours.get("ceiling_per_s") if key == "docs_per_s" else None,
    ]


def race_table(rows: dict[str, Json]) -> str:
    lines = [
        ["figure", "pg2search", "PGSync", "times better", "ceiling", "% of ceiling"]
    ]
    for label, shape, part, key in RATES + COSTS:
        ours, theirs, best = contestants(rows, shape, part, key)
        better = ""
        if ours and theirs:
            better = f"{ours / theirs if key == 'docs_per_s' else theirs / ours:.1f}"
        share = f"{100 * ours / best:.0f}" if ours and best else ""
        name = f"{label}: {HEADINGS[key]}"
        lines.append([name, number(ours), number(theirs), better, number(best), share])
    stopped = [
        f"\n\n{name} was stopped after {row['documents']:,} documents; the rate is for those."
        for name, row in rows.items()
        if row.get("finished") is False
    ]
    return table(lines) + "".join(stopped)


def markdown(results: Json) -> str:
    sections = ["# Benchmark results"]
    for name, suite in results.items():
        rows = rows_of(suite)
        measured = {case: row for case, row in rows.items() if "error" not in row}
        flag = " --pgsync" if any("PGSync" in case for case in rows) else ""
        sections += [
            f"## {name}",
            f"`scripts/bench {name}{flag} -n {suite['documents']}` on {suite['machine']}.",
            race_table(measured) if name == "race" else plain_table(measured),
        ]
        failed = {case: row["error"] for case, row in rows.items() if "error" in row}
        sections += [
            f"**{case}**: {error.splitlines()[0]}" for case, error in failed.items()
        ]
    return "\n\n".join(sections) + "\n"


def chart(race: Json) -> str:
    """The race's rates as horizontal bars."""
    rows = rows_of(race)
    groups = {label: contestants(rows, *rest) for label, *rest in RATES}
    longest = max((rate or 1 for rates in groups.values() for rate in rates), default=1)
    marks = ['<text x="16" y="26" font-weight="bold">Documents a second</text>']
    for place, (name, colour) in enumerate(COLOURS.items()):
        x = 190 + 120 * place
        marks.append(f'<rect x="{x}" y="15" width="12" height="12" fill="{colour}"/>')
        marks.append(f'<text x="{x + 18}" y="26">{escape(name)}</text>')
    y = 48
    for label, rates in groups.items():
        marks.append(f'<text x="180" y="{y + 12}" text-anchor="end">{label}</text>')
        for rate, colour in zip(rates, COLOURS.values(), strict=True):
            if rate:
                width = round(500 * rate / longest)
                marks.append(
                    f'<rect x="190" y="{y}" width="{width}" height="15" fill="{colour}"/>'
                )
                marks.append(
                    f'<text x="{196 + width}" y="{y + 12}">{number(rate)}</text>'
                )
                y += 18
        y += 14
    return "\n".join(
        [
            (
                f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {y}" width="760" role="img"'
                ' font-family="sans-serif" font-size="13" fill="#1f2328">'
            ),
            "<title>Documents a second: pg2search, PGSync and the engine's ceiling</title>",
            f'<rect width="760" height="{y}" fill="#fff"/>',
            *marks,
            "</svg>\n",
        ]
    )
