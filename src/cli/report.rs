//! How the commands' results read.

use indicatif::{HumanBytes, HumanCount};
use serde_json::json;

use super::terminal::{has_colour, plain, print, print_json};
use crate::commands::bootstrap::{Contents, Rejections};
use crate::commands::check::Findings;
use crate::commands::status::{IndexStatus, SlotStatus, Status};
use crate::commands::verify::Drift;
use crate::problem::{Problem, Severity};
use crate::schema::Source;

fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        HumanCount(count),
        if count == 1 { "" } else { "s" }
    )
}

pub fn check(source: &Source, findings: &Findings, json: bool) {
    if json {
        let located = |problem: &Problem| {
            let at = problem
                .place
                .as_ref()
                .and_then(|place| source.locate(place));
            let (line, column) = (
                at.as_ref().map(|at| at.line),
                at.as_ref().map(|at| at.column),
            );
            json!({"severity": problem.severity, "message": problem.message, "fix": problem.fix, "place": problem.place, "line": line, "column": column})
        };
        return print_json(
            &json!({"ok": !findings.has_errors(), "problems": findings.problems.iter().map(located).collect::<Vec<_>>(), "indices": findings.indices}),
        );
    }
    if !findings.problems.is_empty() {
        print(source.render(&findings.problems, has_colour(&std::io::stdout())));
    }
    for outlook in &findings.indices {
        match outlook.load {
            Some(why) => print(format!(
                "{}: will be {}, because {why}",
                outlook.index,
                if outlook.exists { "rebuilt" } else { "built" }
            )),
            None => print(format!("{}: up to date with its definition", outlook.index)),
        }
    }
    let count = |severity| {
        findings
            .problems
            .iter()
            .filter(|problem| problem.severity == severity)
            .count() as u64
    };
    match (count(Severity::Error), count(Severity::Warning)) {
        (0, 0) => print("No problems."),
        (errors, warnings) => print(format!(
            "{}, {}.",
            counted(errors, "error"),
            counted(warnings, "warning")
        )),
    }
}

pub fn contents(index: &str, contents: &Contents) {
    print(format!(
        "{index}: {}",
        counted(contents.documents, "document")
    ));
    rejections(index, &contents.rejected);
}

fn rejections(index: &str, rejected: &Rejections) {
    if rejected.count > 0 {
        print(format!(
            "{index}: {} rejected",
            counted(rejected.count, "document")
        ));
    }
    rejected
        .examples
        .iter()
        .for_each(|example| print(format!("  {:?}: {}", example.id, plain(&example.reason))));
    if let more @ 1.. = rejected
        .count
        .saturating_sub(rejected.examples.len() as u64)
    {
        print(format!(
            "  and {} more; `pg2search status --rejected N` lists up to 10,000",
            HumanCount(more)
        ));
    }
}

pub fn verify(found: &[Drift], after_repair: Option<&Vec<Drift>>, is_drifted: bool, json: bool) {
    if json {
        return print_json(
            &json!({"drift": is_drifted, "indices": found, "after_repair": after_repair}),
        );
    }
    found
        .iter()
        .for_each(|drift| drift_lines(&drift.index, drift));
    after_repair
        .into_iter()
        .flatten()
        .for_each(|drift| drift_lines(&format!("{}, after the repair", drift.index), drift));
    if is_drifted && after_repair.is_none() {
        print("`pg2search verify --repair` mends this.");
    }
}

fn drift_lines(title: &str, drift: &Drift) {
    let rejected = if drift.rejected > 0 {
        format!(", {} listed as rejected", HumanCount(drift.rejected))
    } else {
        String::new()
    };
    let verdict = if drift.is_drifted() {
        "differs from the database"
    } else {
        "matches the database"
    };
    print(format!(
        "{title}: {verdict} ({} checked{rejected})",
        counted(drift.checked, "row")
    ));
    for (kind, finding) in [
        ("missing", &drift.missing),
        ("extra", &drift.extra),
        ("different", &drift.different),
    ] {
        if finding.count > 0 {
            let examples: Vec<String> = finding
                .examples
                .iter()
                .map(|id| format!("{id:?}"))
                .collect();
            let more = if finding.count > examples.len() as u64 {
                ", …"
            } else {
                ""
            };
            print(format!(
                "  {} {kind}: {}{more}",
                HumanCount(finding.count),
                examples.join(", ")
            ));
        }
    }
    drift
        .notes
        .iter()
        .for_each(|note| print(format!("  note: {note}")));
}

pub fn status(status: &Status) {
    let none = || "-".to_owned();
    let row = |index: &IndexStatus| {
        [
            index.index.clone(),
            index.database.clone(),
            format!("{:?}", index.state).to_lowercase(),
            HumanCount(index.documents).to_string(),
            index
                .lag_seconds
                .map_or_else(none, |seconds| format!("{seconds:.1} s")),
            index
                .lag_bytes
                .map_or_else(none, |bytes| HumanBytes(bytes).to_string()),
            index.load.as_ref().map_or_else(none, |load| {
                format!(
                    "{} of about {}",
                    HumanCount(load.done),
                    HumanCount(load.total)
                )
            }),
            HumanCount(index.rejected.count).to_string(),
        ]
    };
    table(
        [
            "INDEX",
            "DATABASE",
            "STATE",
            "DOCUMENTS",
            "LAG",
            "LAG IN WAL",
            "LOAD",
            "REJECTED",
        ],
        status.indices.iter().map(row).collect(),
    );
    let slots = status.slots.iter().map(|slot| {
        let reader = match (slot.lost, slot.active) {
            (true, _) => "lost; its indices will be rebuilt".to_owned(),
            (_, true) => "active".to_owned(),
            _ => format!("nobody reads it: run the daemon, or {}", removal(slot)),
        };
        [
            slot.name.clone(),
            slot.database.clone(),
            HumanBytes(slot.retained_bytes).to_string(),
            reader,
        ]
    });
    table(
        ["SLOT", "DATABASE", "RETAINED WAL", "STATE"],
        slots.collect(),
    );
    for index in &status.indices {
        index
            .reason
            .iter()
            .for_each(|reason| print(format!("{}: {}", index.index, plain(reason))));
        rejections(&index.index, &index.rejected);
    }
}

/// The slot may be another file's, so the command names it in full.
fn removal(slot: &SlotStatus) -> String {
    let database = &slot.database;
    match slot.name.strip_suffix(&format!("_{database}")) {
        Some(name) => format!("`pg2search teardown --database {database} --name {name}`"),
        None => "`pg2search teardown` with its --database and --name".to_owned(),
    }
}

fn table<const N: usize>(headings: [&str; N], rows: Vec<[String; N]>) {
    if rows.is_empty() {
        return;
    }
    let rows: Vec<[String; N]> = [headings.map(str::to_owned)]
        .into_iter()
        .chain(rows)
        .map(|row| row.map(|cell| plain(&cell)))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|at| {
        rows.iter()
            .map(|row| row[at].chars().count())
            .max()
            .unwrap_or(0)
    });
    for row in &rows {
        let cells: Vec<String> = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect();
        print(cells.join("  ").trim_end());
    }
    print("");
}
