//! The monitor's readings in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::sync::monitor::{IndexReadings, LATENCY_BUCKETS, Readings, Role};

/// A name, a help text, and how to read it. Names that end in `_total` are counters.
type Metric<T> = (&'static str, &'static str, fn(&T) -> f64);

const BY_DATABASE: [Metric<Readings>; 7] = [
    (
        "active",
        "1 while this process follows the slot; 0 for a standby, or between connections.",
        |r| f64::from(r.role == Role::Following),
    ),
    (
        "lag_seconds",
        "Age of the oldest change that has been read and is not yet indexed.",
        |r| r.lag_seconds,
    ),
    (
        "lag_bytes",
        "WAL between the server's position and what is indexed.",
        |r| r.lag_bytes as f64,
    ),
    (
        "retained_wal_bytes",
        "WAL that the server keeps for the slot.",
        |r| r.retained_bytes as f64,
    ),
    ("changes_total", "Row changes read from the stream.", |r| {
        r.changes as f64
    }),
    (
        "restarts_total",
        "Times that following started over, after a fault or a change.",
        |r| r.restarts as f64,
    ),
    (
        "retries_total",
        "Failures of the search engine or of a program that were retried.",
        |r| r.retries as f64,
    ),
];

const BY_INDEX: [Metric<IndexReadings>; 5] = [
    ("documents_written_total", "Documents written.", |r| {
        r.written as f64
    }),
    ("documents_deleted_total", "Deletes sent.", |r| {
        r.deleted as f64
    }),
    (
        "rejected_documents",
        "Documents that are listed as rejected.",
        |r| r.rejected as f64,
    ),
    (
        "index_up",
        "0 while the index stays as it is because of a problem.",
        |r| f64::from(!r.is_troubled),
    ),
    (
        "load_progress_ratio",
        "The share of a load that is done; 1 when there is none.",
        |r| {
            r.load
                .map_or(1.0, |(done, total)| done as f64 / (total + 1) as f64)
        },
    ),
];

fn label(name: &str, value: &str) -> String {
    format!(
        "{name}=\"{}\"",
        value
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n")
    )
}

fn heading(out: &mut String, name: &str, help: &str, kind: &str) {
    let _ = writeln!(
        out,
        "# HELP pg2search_{name} {help}\n# TYPE pg2search_{name} {kind}"
    );
}

fn family<T>(out: &mut String, (name, help, read): &Metric<T>, series: &[(String, &T)]) {
    heading(
        out,
        name,
        help,
        if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        },
    );
    for (labels, readings) in series {
        let _ = writeln!(out, "pg2search_{name}{{{labels}}} {}", read(readings));
    }
}

pub fn render(databases: &BTreeMap<String, Readings>) -> String {
    let databases: Vec<(String, &Readings)> = databases
        .iter()
        .map(|(name, readings)| (label("database", name), readings))
        .collect();
    let indices = databases.iter().flat_map(|(labels, readings)| {
        readings
            .indices
            .iter()
            .map(move |(name, index)| (format!("{labels},{}", label("index", name)), index))
    });
    let (indices, mut out): (Vec<_>, _) = (indices.collect(), String::new());
    BY_DATABASE
        .iter()
        .for_each(|metric| family(&mut out, metric, &databases));
    BY_INDEX
        .iter()
        .for_each(|metric| family(&mut out, metric, &indices));

    let name = "commit_to_index_seconds";
    heading(
        &mut out,
        name,
        "From the first commit of a round of changes until the engine has taken them.",
        "histogram",
    );
    for (labels, readings) in &databases {
        let bounds = LATENCY_BUCKETS
            .iter()
            .map(f64::to_string)
            .chain(["+Inf".to_owned()]);
        let mut total = 0;
        for (bound, count) in bounds.zip(readings.latency_counts) {
            total += count;
            let _ = writeln!(
                out,
                "pg2search_{name}_bucket{{{labels},le=\"{bound}\"}} {total}"
            );
        }
        let _ = writeln!(
            out,
            "pg2search_{name}_sum{{{labels}}} {}\npg2search_{name}_count{{{labels}}} {total}",
            readings.latency_sum
        );
    }
    out
}
