//! What `check` found.

use serde_json::json;

use super::counted;
use crate::cli::terminal::{has_colour, print, print_json};
use crate::commands::check::Findings;
use crate::problem::{Problem, Severity};
use crate::schema::Source;

pub fn check(source: &Source, findings: &Findings, json: bool) {
    if json {
        let locate = source.locator();
        let located = |problem: &Problem| {
            let at = problem.place.as_ref().and_then(&locate);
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
        if let Some(update) = &outlook.update {
            print(format!(
                "{}: will be updated in place, since the edit only {update}",
                outlook.index
            ));
        }
        match &outlook.load {
            Some(why) => print(format!(
                "{}: will be {}, because {why}",
                outlook.index,
                if outlook.exists { "rebuilt" } else { "built" }
            )),
            None if outlook.is_held => print(format!(
                "{}: its rebuild is held until `pg2search promote`",
                outlook.index
            )),
            None if outlook.update.is_some() => {}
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
