//! Writes `tenants` for a table that many schemas have.

use serde_json::{Value, json};

use crate::schema::Patterns;

/// With fewer, they are as likely a copy or an archive.
pub const FEWEST: usize = 3;

/// A pattern for the `homes` that matches none of the `other` schemas, or else their names.
pub fn patterns(homes: &[&str], others: &[&str]) -> Patterns {
    let first = homes[0];
    let ends = first.char_indices().map(|(at, _)| at).chain([first.len()]);
    let common = ends.filter(|end| homes.iter().all(|home| home.starts_with(&first[..*end])));
    let stem = &first[..common.max().unwrap_or(0)];
    // `shop_1` and `shop_12` also stand for a later `shop_2`.
    let stem = match stem.rfind(['_', '-']) {
        Some(at) => &stem[..=at],
        None => stem.trim_end_matches(|letter: char| letter.is_ascii_digit()),
    };
    let pattern = Patterns::One(format!("{stem}*"));
    match stem.is_empty() || others.iter().any(|other| pattern.matches(other)) {
        true => Patterns::Many(homes.iter().map(|home| (*home).to_owned()).collect()),
        false => pattern,
    }
}

/// Turns the draft for the tenant `model` into one for all.
pub fn generalise(draft: &mut Value, model: &str, patterns: &Patterns) {
    let Some(keys) = draft.as_object_mut() else {
        return;
    };
    // In a single string, the file's reader takes `$` for the start of a variable.
    let written = match patterns {
        Patterns::One(pattern) => json!(pattern.replace('$', "$$")),
        many => json!(many),
    };
    keys.shift_insert(2, "tenants".to_owned(), written);
    leave_open(&mut draft["nodes"], model);
}

fn leave_open(node: &mut Value, model: &str) {
    let home = node["schema"].as_str().unwrap_or("public").to_owned();
    if let Some(Value::String(link)) = node.pointer_mut("/relationship/through_tables/0") {
        let (schema, table) = link.split_once('.').unwrap_or((&home, link));
        *link = match schema == model {
            true => table.to_owned(),
            false => format!("{schema}.{table}"),
        };
    }
    match node.as_object_mut() {
        Some(keys) if home == model => drop(keys.shift_remove("schema")),
        Some(keys) => drop(keys.shift_insert(1, "schema".to_owned(), home.into())),
        None => {}
    }
    let children = node.get_mut("children").and_then(Value::as_array_mut);
    (children.into_iter().flatten()).for_each(|child| leave_open(child, model));
}
