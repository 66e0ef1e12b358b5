//! `$NAME` and `${NAME}` in the strings of an entry and of its `output` steps.

use serde_json::Value;

use crate::problem::{Place, Problem};

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) fn expand_entry(
    entry: &mut Value,
    variables: Variables,
    place: &Place,
    problems: &mut Vec<Problem>,
) {
    expand_fields(entry, variables, place, problems);
    if let Some(flow) = entry.get_mut("flow") {
        expand_outputs(flow, variables, &place.key("flow"), problems);
    }
}

fn expand_outputs(steps: &mut Value, variables: Variables, at: &Place, found: &mut Vec<Problem>) {
    for (position, step) in steps.as_array_mut().into_iter().flatten().enumerate() {
        let at = at.item(position);
        if let Some(output) = step.get_mut("output") {
            expand_fields(output, variables, &at.key("output"), found);
        }
        let branches = step.get_mut("split").and_then(Value::as_array_mut);
        for (position, branch) in branches.into_iter().flatten().enumerate() {
            expand_outputs(branch, variables, &at.key("split").item(position), found);
        }
    }
}

fn expand_fields(object: &mut Value, variables: Variables, at: &Place, found: &mut Vec<Problem>) {
    for (key, value) in object.as_object_mut().into_iter().flatten() {
        let Value::String(text) = value else { continue };
        *text = expand(text, |name| {
            variables(name).or_else(|| {
                let problem =
                    Problem::warning(format!("${name} is not set, so it stays as written"))
                        .at(&at.key(key))
                        .fix("set it in the environment or in .env, or write $$ for a plain $");
                found.push(problem);
                None
            })
        });
    }
}

fn expand(text: &str, mut value_of: impl FnMut(&str) -> Option<String>) -> String {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        let (value, tail) = match after.strip_prefix('$') {
            Some(tail) => ("$".to_owned(), tail),
            None => leading_name(after)
                .and_then(|(name, tail)| Some((value_of(name)?, tail)))
                .unwrap_or(("$".to_owned(), after)),
        };
        expanded.push_str(&value);
        rest = tail;
    }
    expanded + rest
}

/// Splits `NAME` or `{NAME}` from the text that follows it.
pub(super) fn leading_name(text: &str) -> Option<(&str, &str)> {
    let braced = text.strip_prefix('{');
    let text = braced.unwrap_or(text);
    let tail = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let name = &text[..text.len() - tail.len()];
    if name.chars().next()?.is_ascii_digit() {
        return None;
    }
    match braced {
        Some(_) => Some((name, tail.strip_prefix('}')?)),
        None => Some((name, tail)),
    }
}
