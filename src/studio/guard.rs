//! What the page may not write: programs to run, and variables to read.
//!
//! Text from the page becomes entries only through [`admit`]. It may keep, move or drop the `exec`
//! steps and plugin lists of the file on disk, and use the variables that the file uses. Any other
//! variable that is set would show its value, which may be a password, in a message or an index name.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde_json::Value;

use crate::commands::SchemaFile;
use crate::problem::{Place, Problem, any_error};
use crate::schema::{self, Source};

const EDIT_THE_FILE: &str = "make this change in the file with an editor, then reload the page";

pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct Admitted {
    pub json: Value,
    pub file: SchemaFile,
}

/// Refuses text that is not sound JSON, or that goes beyond what `saved` allows.
pub fn admit(
    draft: &Source,
    saved: &Source,
    variables: Variables,
) -> Result<Admitted, Vec<Problem>> {
    let mut faults = Vec::new();
    let json = draft.json(&mut faults);
    let Some(json) = json.filter(|_| !any_error(&faults)) else {
        return Err(faults);
    };
    let mut refusals = new_programs(&json, &saved.json(&mut Vec::new()).unwrap_or_default());

    let allowed = RefCell::new(BTreeSet::new());
    schema::parse(saved, &|name| {
        allowed.borrow_mut().insert(name.to_owned());
        None
    });
    let withheld = RefCell::new(BTreeSet::new());
    let (entries, problems) = schema::parse(draft, &|name| {
        let value = variables(name)?;
        if allowed.borrow().contains(name) {
            return Some(value);
        }
        withheld.borrow_mut().insert(name.to_owned());
        None
    });
    refusals.extend(withheld.take().iter().map(|name| {
        let message = format!("the studio cannot start using ${name}, which may hold a secret");
        Problem::error(message).fix(EDIT_THE_FILE)
    }));

    match refusals.is_empty() {
        true => Ok(Admitted {
            json,
            file: SchemaFile {
                source: draft.clone(),
                entries,
                problems,
            },
        }),
        false => Err(refusals),
    }
}

struct Program<'a> {
    what: &'static str,
    written: &'a Value,
    place: Place,
}

fn new_programs(draft: &Value, saved: &Value) -> Vec<Problem> {
    let mut unused = programs(saved);
    let mut added = programs(draft);
    added.retain(|program| {
        let is_same = |old: &Program| (old.what, old.written) == (program.what, program.written);
        let same = unused.iter().position(is_same);
        same.map(|position| unused.swap_remove(position)).is_none()
    });
    let refuse = |program: Program| {
        Problem::error(format!("the studio cannot add or change {}", program.what))
            .at(&program.place)
            .fix(EDIT_THE_FILE)
    };
    added.into_iter().map(refuse).collect()
}

/// Looks at the JSON and not at entries, so that a mistake beside a program does not hide it.
fn programs(file: &Value) -> Vec<Program<'_>> {
    let mut found = Vec::new();
    for (entry, place) in objects(file, Place::default()) {
        let plugins = &entry["plugins"];
        if !plugins.is_null() && plugins.as_array().is_none_or(|names| !names.is_empty()) {
            found.push(Program {
                what: "plugins",
                written: plugins,
                place: place.key("plugins"),
            });
        }
        let mut steps = objects(&entry["flow"], place.key("flow"));
        while let Some((step, place)) = steps.pop() {
            if let Some(written) = step.get("exec") {
                found.push(Program {
                    what: "an exec step",
                    written,
                    place: place.key("exec"),
                });
            }
            steps.extend(objects(&step["split"], place.key("split")));
        }
    }
    found
}

/// The value if it is an object, or else the objects in any number of lists.
fn objects(value: &Value, place: Place) -> Vec<(&Value, Place)> {
    match value {
        Value::Object(_) => vec![(value, place)],
        Value::Array(items) => {
            let items = items.iter().enumerate();
            items
                .flat_map(|(position, item)| objects(item, place.item(position)))
                .collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusals(draft: Value, saved: Value) -> Vec<String> {
        let source = |keys: Value| {
            let mut entry = json!({"database": "shop", "nodes": {"table": "album"}});
            entry
                .as_object_mut()
                .unwrap()
                .extend(keys.as_object().unwrap().clone());
            Source {
                name: "schema.json".into(),
                text: json!([entry]).to_string(),
            }
        };
        let variables = |name: &str| (name != "UNSET").then(|| "value".to_owned());
        let outcome = admit(&source(draft), &source(saved), &variables);
        let told = |problem: Problem| {
            format!("{}: {}", problem.place.unwrap_or_default(), problem.message)
        };
        outcome.err().into_iter().flatten().map(told).collect()
    }

    #[test]
    fn programs_of_the_file_may_be_kept_moved_or_dropped() {
        let exec = json!({"exec": ["./embed"]});
        let saved = json!({"flow": [exec], "plugins": ["Tidy"]});
        let moved =
            json!({"flow": [{"split": [[exec, {"output": {"index": "a"}}]]}], "plugins": []});
        for draft in [saved.clone(), moved, json!({})] {
            assert_eq!(refusals(draft, saved.clone()), [""; 0]);
        }
    }

    #[test]
    fn programs_cannot_be_added_copied_or_changed() {
        let exec = json!({"exec": ["./embed"]});
        let saved = json!({"flow": [exec], "plugins": ["Tidy"]});
        let cases = [
            (
                json!({"flow": [{"exec": ["./embed", "-v"]}]}),
                "[0].flow[0].exec",
            ),
            (json!({"flow": [exec, exec]}), "[0].flow[0].exec"),
            (
                json!({"flow": [{"split": [[{"exec": ["sh"]}]]}]}),
                "[0].flow[0].split[0][0].exec",
            ),
            (
                json!({"database": 1, "flow": {"exec": "sh"}}),
                "[0].flow.exec",
            ),
            (json!({"plugins": ["Tidy", "Other"]}), "[0].plugins"),
        ];
        for (draft, place) in cases {
            let found = refusals(draft, saved.clone());
            assert_eq!(found.len(), 1, "{found:?}");
            assert!(
                found[0].starts_with(&format!("{place}: the studio cannot add")),
                "{found:?}"
            );
        }
    }

    #[test]
    fn a_field_called_exec_is_no_program() {
        let draft = json!({"flow": [{"shape": {"exec": "$.title"}}]});
        assert_eq!(refusals(draft, json!({})), [""; 0]);
    }

    #[test]
    fn only_variables_that_the_file_reads_are_read() {
        let saved = json!({"index": "${INDEX}", "pipeline": "$$ESCAPED"});
        assert_eq!(
            refusals(
                json!({"index": "a_$INDEX", "routing": "$UNSET"}),
                saved.clone()
            ),
            [""; 0]
        );
        let output = json!({"flow": [{"output": {"index": "${ESCAPED}"}}]});
        let expected = ": the studio cannot start using $ESCAPED, which may hold a secret";
        assert_eq!(refusals(output, saved), [expected]);
    }
}
