//! The hashes by which a stored index is compared with today's definition and catalog.

mod meaning;
mod spelling;
mod storage;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt::Write;

use postgres_protocol::escape::escape_identifier;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::catalog::{Catalog, Column, Generated, Oid, Relation, RelationKind};
use super::key::KeyColumn;
use super::{ColumnField, Plan};
use crate::mapping::has_default_keywords;
use crate::problem::Place;
use crate::transform::{Flow, Steps};
pub use meaning::{Meaning, Resolved};
use spelling::{list, optional, quoted};
pub use storage::{Since, Storage};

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

/// What shapes documents besides their definition, in the order in which the planner met it.
#[derive(Default)]
pub struct Layout(Vec<String>);

impl Layout {
    pub fn add_key(&mut self, key: &[KeyColumn]) {
        let column = |column: &KeyColumn| {
            format!(
                "({}, {})",
                quoted(&column.name),
                spelling::form(column.form)
            )
        };
        self.0.push(format!("key {}", list(key, column)));
    }

    pub fn add_join(&mut self, parent: &[KeyColumn], child: &[KeyColumn]) {
        let [parent, child] = [parent, child].map(|columns| {
            let names = columns.iter().map(|column| escape_identifier(&column.name));
            Vec::from_iter(names).join(" ")
        });
        self.0.push(format!("join {parent} to {child}"));
    }

    pub fn add_node(&mut self, columns: &[ColumnField], steps: &Steps) {
        self.0.extend(columns.iter().map(|column| {
            format!(
                "{} {}",
                quoted(&column.name),
                spelling::render(&column.render)
            )
        }));
        self.0.extend(steps.editions().map(str::to_owned));
    }

    /// The same in any order, and whatever the definition.
    pub fn digest(&self, flow: &Flow) -> String {
        let editions = (0..flow.outputs().len()).flat_map(|output| flow.editions(output));
        let mut lines: BTreeSet<&str> = self.0.iter().map(String::as_str).collect();
        editions.for_each(|edition| _ = lines.insert(edition));
        hash(&json!(lines).to_string())
    }

    /// One for each of the flow's outputs.
    pub fn fingerprints(&self, flow: &Flow) -> Vec<String> {
        let outputs = flow.outputs().iter().enumerate();
        let fingerprints = outputs.map(|(position, output)| {
            let mut lines: Vec<&str> = self.0.iter().map(String::as_str).collect();
            lines.extend(flow.editions(position));
            lines.extend(has_default_keywords(&output.output, &output.kind).then_some("keywords"));
            let kind = spelling::kind(&output.kind);
            hash(&json!([sorted(&output.definition), kind, lines]).to_string())
        });
        fingerprints.collect()
    }

    /// Likewise. `root` is the place of the entry's `nodes`.
    pub fn meanings(&self, flow: &Flow, meaning: &Meaning, root: &Place) -> Vec<String> {
        let outputs = flow.outputs().iter().enumerate();
        let meanings = outputs.map(|(position, output)| {
            let mut lines: Vec<&str> = self.0.iter().map(String::as_str).collect();
            lines.extend(flow.editions(position));
            lines.sort_unstable();
            definition_hash(&json!([meaning.of(output, root), lines]))
        });
        meanings.collect()
    }
}

/// Covers what the stream does not show: a table replaced, attached, detached or published anew,
/// a column rewritten, a view redefined, an enum label renamed.
pub fn revision(
    plan: &Plan,
    catalog: &Catalog,
    publication: &str,
    ignored: &BTreeSet<Oid>,
) -> String {
    hash(&describe(
        plan,
        catalog,
        publication,
        ignored,
        Detail::Traces,
    ))
}

/// How the columns and files of tables are described.
#[derive(Clone, Copy, PartialEq)]
enum Detail {
    /// By what any `ALTER` or rewrite leaves behind.
    Traces,
    /// By what stored values stand for.
    Types,
}

fn followed<'a>(
    plan: &'a Plan,
    catalog: &'a Catalog,
    ignored: &'a BTreeSet<Oid>,
) -> impl Iterator<Item = &'a Relation> {
    (plan.relations.difference(ignored)).filter_map(|oid| catalog.relations.get(oid))
}

fn used_columns<'a>(plan: &'a Plan, relation: &'a Relation) -> impl Iterator<Item = &'a Column> {
    let watches = Vec::from_iter(plan.watches.iter().filter(|it| it.table == relation.oid));
    relation.columns.iter().filter(move |column| {
        (watches.iter()).any(|watch| (watch.used.iter()).all(|used| used.contains(&column.name)))
    })
}

fn describe(
    plan: &Plan,
    catalog: &Catalog,
    publication: &str,
    ignored: &BTreeSet<Oid>,
    detail: Detail,
) -> String {
    let (mut text, mut types) = (String::new(), BTreeSet::new());
    for relation in followed(plan, catalog, ignored) {
        let membership = relation.membership(publication);
        let key = relation.primary_key();
        let _ = write!(
            text,
            "{} {} {} {} {};",
            relation.oid,
            optional(membership.map(|membership| optional(membership.entry))),
            optional(key.map(|key| list(&key.columns, |name| quoted(name)))),
            optional(relation.query_tree.as_deref().map(quoted)),
            match detail {
                Detail::Traces => optional(relation.partition_file),
                Detail::Types => optional(relation.attachment.as_ref()),
            }
        );
        let is_table = matches!(
            relation.kind,
            RelationKind::Table | RelationKind::Partitioned
        );
        for column in used_columns(plan, relation) {
            let is_stored = is_table && column.generated != Generated::Virtual;
            let version = match detail {
                Detail::Types if is_stored => stored_type(catalog, column),
                _ => column.revision.clone(),
            };
            let _ = write!(
                text,
                "{} {} {version};",
                quoted(&column.name),
                column.number
            );
            collect_types(catalog, column.type_oid, &mut types);
        }
    }
    for found in types.iter().map(|oid| &catalog.types[oid]) {
        if detail == Detail::Types && found.labels.is_none() && found.attributes.is_none() {
            continue;
        }
        let label = |(oid, label): &(Oid, String)| format!("({oid}, {})", quoted(label));
        let attribute = |(name, oid): &(String, Oid)| format!("({}, {oid})", quoted(name));
        let labels = optional(found.labels.as_ref().map(|all| list(all, label)));
        let attributes = optional(found.attributes.as_ref().map(|all| list(all, attribute)));
        let _ = write!(text, "{labels} {attributes};");
    }
    text
}

/// The same bytes can read or compare otherwise under another type or collation, but not under
/// another length limit or domain.
fn stored_type(catalog: &Catalog, column: &Column) -> String {
    let found = catalog.base_type(column.type_oid);
    let is_text = found.schema == "pg_catalog" && ["text", "varchar"].contains(&&*found.name);
    let of_type = optional((!is_text).then_some(found.oid));
    format!("{of_type} {}", optional(column.collation))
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
