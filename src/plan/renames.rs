//! Follows tables and columns that were renamed after an entry last resolved, so that a migration
//! may land before the schema file does.
//!
//! The planner is shown a catalog with the former names, and each statement starts with a `WITH`
//! that gives those names to the real tables. So documents, fingerprints and the author's SQL all
//! stay as they were.

use std::collections::{BTreeMap, BTreeSet};

use postgres_protocol::escape::escape_identifier;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::catalog::{Catalog, Oid, Relation};
use super::{Node, Plan, relations_named, secrets};
use crate::problem::Problem;
use crate::schema::{self, Entry};

/// What a table's name in an entry stood for, and the names of its columns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Binding {
    pub schema: String,
    pub table: String,
    pub oid: Oid,
    pub columns: BTreeMap<String, i16>,
    pub left_out: Vec<LeftOut>,
}

/// A column that was excluded, or looked secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LeftOut {
    pub number: i16,
    pub name: String,
    pub is_secret: bool,
}

#[derive(Clone, PartialEq)]
struct Renamed {
    oid: Oid,
    schema: String,
    table: String,
    /// From former name to current.
    columns: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq)]
pub struct Renames(Vec<Renamed>);

/// Whether `name` occurs in `text`, which is in lower case, as a word of its own.
fn mentions(text: &str, name: &str) -> bool {
    let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let name = name.to_lowercase();
    text.match_indices(&name).any(|(at, _)| {
        !text[..at].ends_with(is_in_word) && !text[at + name.len()..].starts_with(is_in_word)
    })
}

/// Every key and string of `value`, in lower case.
fn text_of(value: &Value) -> String {
    let parts: Vec<String> = match value {
        Value::String(text) => vec![text.to_lowercase()],
        Value::Array(items) => items.iter().map(text_of).collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, value)| [key.to_lowercase(), text_of(value)])
            .collect(),
        _ => Vec::new(),
    };
    parts.join(" ")
}

/// Whether a node of the table excludes the column.
fn excludes(node: &schema::Node, table: (&str, &str), column: &str) -> bool {
    ((&*node.schema, &*node.table) == table && node.exclude.iter().any(|name| name == column))
        || node
            .children
            .iter()
            .any(|child| excludes(child, table, column))
}

pub(super) fn bindings(entry: &Entry, catalog: &Catalog) -> Vec<Binding> {
    let text = text_of(&entry.definition);
    let named = BTreeSet::from_iter(relations_named(&entry.nodes));
    let bind = |(schema, table): (String, String)| {
        let relation = catalog.find(&schema, &table)?;
        let columns = relation
            .columns
            .iter()
            .filter(|column| mentions(&text, &column.name));
        let left_out = relation.columns.iter().filter_map(|column| {
            let is_excluded = excludes(&entry.nodes, (&schema, &table), &column.name);
            let is_secret = !is_excluded && secrets::is_secret(catalog, relation, column);
            (is_excluded || is_secret).then(|| LeftOut {
                number: column.number,
                name: column.name.clone(),
                is_secret,
            })
        });
        Some(Binding {
            left_out: left_out.collect(),
            schema,
            table,
            oid: relation.oid,
            columns: columns
                .map(|column| (column.name.clone(), column.number))
                .collect(),
        })
    };
    named.into_iter().filter_map(bind).collect()
}

/// The catalog with a mark on each left-out column that a rename would let in, if there is any. In a
/// view, the rename may be that of the column behind it.
pub fn mark_left_out(bindings: &[Binding], catalog: &Catalog) -> Option<Catalog> {
    let mut marked = None;
    for binding in bindings {
        let Some(relation) = catalog.relations.get(&binding.oid) else {
            continue;
        };
        for (at, column) in relation.columns.iter().enumerate() {
            let is_exposed = |was: &LeftOut| {
                was.number == column.number
                    && (was.is_secret || was.name != column.name)
                    && !secrets::is_secret(catalog, relation, column)
            };
            if binding.left_out.iter().any(is_exposed) {
                let relations = &mut marked.get_or_insert_with(|| catalog.clone()).relations;
                relations.get_mut(&binding.oid)?.columns[at].was_left_out = true;
            }
        }
    }
    marked
}

impl Renames {
    /// The ways to read `entry` by former names, likeliest first. One that `resolves` as it stands
    /// needs none, unless that would index a column that it excludes.
    pub fn candidates(
        entry: &Entry,
        bindings: &[Binding],
        catalog: &Catalog,
        resolves: bool,
    ) -> Vec<Renames> {
        if bindings.is_empty() {
            return Vec::new();
        }
        let text = text_of(&entry.definition);
        let with = |is_meant: &dyn Fn(&Binding, &str, &str) -> bool| {
            let mut found: Vec<Renamed> = Vec::new();
            for renamed in bindings.iter().filter_map(|binding| {
                renamed(entry, binding, catalog, &|former, current| {
                    is_meant(binding, former, current)
                })
            }) {
                if !found
                    .iter()
                    .any(|known| known.oid == renamed.oid || known.table == renamed.table)
                {
                    found.push(renamed);
                }
            }
            Renames(found)
        };
        let is_needed = |bound: &Binding, former: &str| match resolves {
            true => excludes(&entry.nodes, (&bound.schema, &bound.table), former),
            false => mentions(&text, former),
        };
        let mut candidates = vec![with(&|bound, former, current| {
            is_needed(bound, former) && !mentions(&text, current)
        })];
        // The current name may be mentioned only as another table's column.
        candidates.extend((!resolves).then(|| with(&|bound, former, _| is_needed(bound, former))));
        candidates.dedup();
        candidates.retain(|renames| !renames.0.is_empty());
        candidates
    }

    /// The catalog as it was before the renames.
    pub fn disguise(&self, catalog: &Catalog) -> Catalog {
        let (mut former, mut aliases) = (catalog.clone(), Vec::new());
        for renamed in &self.0 {
            let real = &catalog.relations[&renamed.oid];
            let revert = |name: &mut String| {
                if let Some((former, _)) =
                    renamed.columns.iter().find(|(_, current)| *current == name)
                {
                    name.clone_from(former);
                }
            };
            let family: Vec<Oid> = catalog
                .family(real)
                .iter()
                .map(|member| member.oid)
                .collect();
            for relation in former.relations.values_mut() {
                let is_member = family.contains(&relation.oid);
                for key in &mut relation.foreign_keys {
                    key.referenced
                        .iter_mut()
                        .filter(|_| family.contains(&key.references))
                        .for_each(revert);
                    key.columns
                        .iter_mut()
                        .filter(|_| is_member)
                        .for_each(revert);
                }
                if is_member {
                    relation
                        .columns
                        .iter_mut()
                        .for_each(|column| revert(&mut column.name));
                    relation
                        .indexes
                        .iter_mut()
                        .flat_map(|index| &mut index.columns)
                        .for_each(revert);
                }
                if relation.oid == renamed.oid {
                    (relation.schema, relation.name) =
                        (renamed.schema.clone(), renamed.table.clone());
                    relation.real_name = Some(real.sql());
                    aliases.push(alias(relation, real));
                }
            }
        }
        former.preamble = format!("WITH {} ", aliases.join(", "));
        former
    }

    /// Makes a plan of the `disguised` catalog fit the real one.
    pub fn unmask(&self, plan: &mut Plan, disguised: &Catalog) {
        fn reads<'a>(node: &'a mut Node, found: &mut Vec<&'a mut String>) {
            found.extend(
                [&mut node.query.sql]
                    .into_iter()
                    .chain(&mut node.query.of_no_rows),
            );
            for child in &mut node.children {
                found.extend(child.recursion.iter_mut().map(|walk| &mut walk.step.sql));
                reads(&mut child.node, found);
            }
        }
        let mut statements: Vec<&mut String> = [&mut plan.exists.sql]
            .into_iter()
            .chain(&mut plan.keyless)
            .collect();
        reads(&mut plan.root, &mut statements);
        let hops = plan.hops.iter_mut().map(|hop| &mut hop.lookup);
        for lookup in hops.chain([&mut plan.scan, &mut plan.filtered_scan]) {
            statements.extend([&mut lookup.any, &mut lookup.first, &mut lookup.next]);
        }
        statements
            .into_iter()
            .for_each(|sql| sql.insert_str(0, &disguised.preamble));

        for renamed in &self.0 {
            let family = disguised.family(&disguised.relations[&renamed.oid]);
            let current = |name: &String| renamed.columns.get(name).unwrap_or(name).clone();
            for watch in plan
                .watches
                .iter_mut()
                .filter(|watch| family.iter().any(|member| member.oid == watch.table))
            {
                for (name, _) in watch.trace.iter_mut().flat_map(|trace| &mut trace.columns) {
                    *name = current(name);
                }
                watch.used = watch
                    .used
                    .as_ref()
                    .map(|used| used.iter().map(current).collect());
            }
        }
    }

    pub fn warnings(&self, entry: &Entry, catalog: &Catalog) -> Vec<Problem> {
        let mut changes = Vec::new();
        for renamed in &self.0 {
            let real = &catalog.relations[&renamed.oid];
            if (&real.schema, &real.name) != (&renamed.schema, &renamed.table) {
                changes.push(format!(
                    "the table {:?} has been renamed to {real}",
                    renamed.table
                ));
            }
            changes.extend(renamed.columns.iter().map(|(former, current)| {
                format!("the column {former:?} of {real} has been renamed to {current:?}")
            }));
        }
        let warning = |change| {
            Problem::warning(format!("{change}, and is followed under its old name"))
                .at(&entry.nodes.place)
                .fix("write the new name in the schema file")
        };
        changes.into_iter().map(warning).collect()
    }
}

/// What has become of a binding. A name that exists today means what it says.
fn renamed(
    entry: &Entry,
    binding: &Binding,
    catalog: &Catalog,
    is_meant: &dyn Fn(&str, &str) -> bool,
) -> Option<Renamed> {
    let real = catalog.relations.get(&binding.oid)?;
    let named = relations_named(&entry.nodes);
    let current = (real.schema.clone(), real.name.clone());
    let former = (binding.schema.clone(), binding.table.clone());
    let is_moved = !named.contains(&current);
    if is_moved && (!named.contains(&former) || catalog.find(&former.0, &former.1).is_some()) {
        return None;
    }
    let columns = binding.columns.iter().filter_map(|(name, number)| {
        let column = real
            .columns
            .iter()
            .find(|column| column.number == *number)?;
        (real.column(name).is_none() && is_meant(name, &column.name))
            .then(|| (name.clone(), column.name.clone()))
    });
    let (columns, (schema, table)): (BTreeMap<_, _>, _) =
        (columns.collect(), if is_moved { former } else { current });
    (is_moved || !columns.is_empty()).then_some(Renamed {
        oid: real.oid,
        schema,
        table,
        columns,
    })
}

fn alias(former: &Relation, real: &Relation) -> String {
    let list = |relation: &Relation| {
        relation
            .column_names()
            .map(escape_identifier)
            .collect::<Vec<_>>()
            .join(", ")
    };
    format!(
        "{} ({}) AS NOT MATERIALIZED (SELECT {} FROM {})",
        former.sql(),
        list(former),
        list(real),
        real.sql()
    )
}
