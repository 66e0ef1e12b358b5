//! Columns that applications commonly have, told by their names.

use std::sync::LazyLock;

use postgres_protocol::escape::escape_identifier;
use regex::Regex;

use crate::plan::catalog::{Catalog, Column, Relation};
use crate::plan::secrets::reads_as;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static DELETED: LazyLock<Regex> = LazyLock::new(|| {
    pattern("^(is_)?(soft_)?(deleted|discarded|destroyed|trashed)(_(at|on|date|time))?$")
});

/// Nobody searches for these, and each visit would rewrite documents.
static SIGN_IN: LazyLock<Regex> = LazyLock::new(|| {
    let event = "(sign(ed)?_?in|log(ged)?_?(in|on))";
    pattern(&format!(
        "^(last|current)_({event}|seen|active|activity)(_|$)|^{event}_(ip|count|attempts)(_|$)|\
         ^(last|current|sign_?up|registration)_(ip|user_agent)(_|$)|\
         ^failed_({event}_)?attempts$|^remember_created_at$"
    ))
});

static PERSONAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "(^|_)(e_?mails?|(tele)?phone|mobile|address|street|ip|birth(day|date)?|dob|passport|iban|\
         salary|gender|(first|last|full|given|family)_?name|surname)(_|$)",
    )
});

/// The condition on the rows that are not marked as deleted, if the table has such a mark.
pub fn not_deleted(catalog: &Catalog, relation: &Relation) -> Option<String> {
    let mut marks = (relation.columns.iter()).filter(|column| reads_as(&DELETED, &column.name));
    marks.find_map(|column| {
        let test = match catalog.base_type(column.type_oid).name.as_str() {
            "bool" => "IS NOT TRUE",
            // A time that every row has is no mark.
            "date" | "timestamp" | "timestamptz" if !column.not_null => "IS NULL",
            _ => return None,
        };
        let is_plain = column
            .name
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        Some(match is_plain {
            true => format!("{} {test}", column.name),
            false => format!("{} {test}", escape_identifier(&column.name)),
        })
    })
}

pub fn tracks_sign_ins(name: &str) -> bool {
    reads_as(&SIGN_IN, name)
}

pub fn is_personal(catalog: &Catalog, column: &Column) -> bool {
    let is_about_it = catalog.base_type(column.type_oid).name == "bool"
        || ["_id", "_at", "_count"]
            .iter()
            .any(|end| column.name.ends_with(end));
    !is_about_it && reads_as(&PERSONAL, &column.name)
}
