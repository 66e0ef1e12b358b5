//! The hashes by which a stored index is compared with today's definition and catalog.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Plan;
use super::catalog::{Catalog, Oid};
use crate::transform::FlowOutput;

/// Keys under which the order of keys has a meaning.
const ORDERED: [&str; 2] = ["replace", "shape"];

pub fn hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

/// The same for definitions that differ only in layout.
pub fn definition_hash(definition: &Value) -> String {
    hash(&sorted(definition).to_string())
}

fn sorted(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(sorted).collect(),
        Value::Object(fields) => {
            let keep_order = |key: &String, value: &Value| {
                if ORDERED.contains(&key.as_str()) {
                    value.clone()
                } else {
                    sorted(value)
                }
            };
            let mut fields: serde_json::Map<_, _> = fields
                .iter()
                .map(|(key, value)| (key.clone(), keep_order(key, value)))
                .collect();
            fields.sort_keys();
            Value::Object(fields)
        }
        other => other.clone(),
    }
}

pub fn of(output: &FlowOutput, layout: &[String]) -> String {
    hash(&json!([sorted(&output.definition), output.kind, layout]).to_string())
}

/// Covers what the stream does not show: a table replaced, attached, detached or published anew,
/// a column rewritten, a view redefined, an enum label renamed.
pub fn revision(
    plan: &Plan,
    catalog: &Catalog,
    publication: &str,
    ignored: &BTreeSet<Oid>,
) -> String {
    let (mut text, mut types) = (String::new(), BTreeSet::new());
    for relation in plan
        .relations
        .difference(ignored)
        .filter_map(|oid| catalog.relations.get(oid))
    {
        let published = relation
            .membership(publication)
            .map(|membership| membership.entry);
        let key = relation.primary_key().map(|key| &key.columns);
        let _ = write!(
            text,
            "{} {published:?} {key:?} {:?} {:?};",
            relation.oid, relation.query_tree, relation.partition_file
        );
        let watches = || {
            plan.watches
                .iter()
                .filter(|watch| watch.table == relation.oid)
        };
        for column in &relation.columns {
            if watches().any(|watch| {
                watch
                    .used
                    .as_ref()
                    .is_none_or(|used| used.contains(&column.name))
            }) {
                let _ = write!(
                    text,
                    "{:?} {} {};",
                    column.name, column.number, column.revision
                );
                collect_types(catalog, column.type_oid, &mut types);
            }
        }
    }
    for found in types.iter().map(|oid| &catalog.types[oid]) {
        let _ = write!(text, "{:?} {:?};", found.labels, found.attributes);
    }
    hash(&text)
}

fn collect_types(catalog: &Catalog, oid: Oid, types: &mut BTreeSet<Oid>) {
    let found = catalog.base_type(oid);
    if types.insert(found.oid) {
        let attributes = found.attributes.iter().flatten().map(|(_, oid)| *oid);
        attributes
            .chain(found.element)
            .for_each(|inner| collect_types(catalog, inner, types));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_order_with_a_meaning_changes_a_definition() {
        let of = |text: &str| definition_hash(&serde_json::from_str(text).unwrap());
        assert_eq!(
            of(r#"{"a": 1, "b": {"c": 2, "d": 3}}"#),
            of(r#"{"b": {"d": 3, "c": 2}, "a": 1}"#)
        );
        assert_ne!(
            of(r#"{"replace": {"f": {"a": "b", "b": "c"}}}"#),
            of(r#"{"replace": {"f": {"b": "c", "a": "b"}}}"#)
        );
    }
}
