//! What `verify` found.

use indicatif::HumanCount;
use serde_json::json;

use super::counted;
use crate::cli::terminal::{print, print_json};
use crate::commands::verify::Drift;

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
