//! Decides when a view's column is certainly a base table's column.
//!
//! The server records where each output column of a view comes from. That is enough to trace a
//! change when every view row is made from rows of that table that all have the view row's value:
//! the table is read once, in a single query, and nothing lets one of its rows affect another's.

use super::catalog::{Catalog, Function, Relation, RelationKind};
use super::expression;

/// Each must read thus in the query's tree.
const PLAIN_QUERY: [&str; 7] = [
    ":hasWindowFuncs false",
    ":hasSubLinks false",
    ":hasDistinctOn false",
    ":groupingSets <>",
    ":limitOffset <>",
    ":limitCount <>",
    ":setOperations <>",
];

/// The functions of a view that can read tables or the clock.
fn unstable_calls(view: &Relation) -> impl Iterator<Item = &Function> {
    let is_unstable =
        |(name, function): &(&String, &Function)| expression::is_unstable(name, function);
    view.calls
        .iter()
        .flatten()
        .filter(is_unstable)
        .map(|(_, function)| function)
}

/// Whether the view's rows can change with time alone.
pub fn reads_clock(view: &Relation) -> bool {
    // CURRENT_DATE up to LOCALTIMESTAMP(n); the higher numbers name the role or the database.
    let has_clock_word = |tree: &String| {
        (0..=8).any(|word| tree.contains(&format!("{{SQLVALUEFUNCTION :op {word} ")))
    };
    view.kind == RelationKind::View
        && (view.query_tree.as_ref().is_some_and(has_clock_word)
            || unstable_calls(view).any(|function| function.built_in))
}

/// The columns of `base` that `columns` of `view` are, if changes can be traced by them.
pub fn base_columns(
    catalog: &Catalog,
    view: &Relation,
    columns: &[String],
    base: &Relation,
) -> Option<Vec<String>> {
    let tree = view.query_tree.as_deref()?;
    let is_plain = view.kind == RelationKind::View
        && unstable_calls(view).all(|function| function.built_in)
        && tree.matches("{QUERY ").count() == 1
        && PLAIN_QUERY.iter().all(|setting| tree.contains(setting))
        && tree
            .matches(&format!(":rtekind 0 :relid {} ", base.oid))
            .count()
            == 1;
    if !is_plain || !view.sources.contains(&base.oid) {
        return None;
    }
    let origin = |name: &String| {
        let number = view.column(name)?.number;
        let mut entries = tree.split(" :resno ").skip(1);
        let entry = entries.find(|entry| {
            entry
                .strip_prefix(&format!("{number} :resname "))
                .is_some_and(|name| !name.starts_with("<> "))
        })?;
        let value = |key: &str| {
            entry
                .split_once(key)?
                .1
                .split(' ')
                .next()?
                .parse::<i64>()
                .ok()
        };
        let column = base
            .columns
            .iter()
            .find(|column| Some(i64::from(column.number)) == value(":resorigcol "))?;
        (value(":resorigtbl ")? == i64::from(base.oid)).then(|| column.name.clone())
    };
    let is_read_another_way = catalog
        .all(&view.sources)
        .filter(|source| source.is_view())
        .any(|source| {
            catalog
                .beneath(source)
                .iter()
                .any(|beneath| beneath.oid == base.oid)
        });
    if is_read_another_way {
        None
    } else {
        columns.iter().map(origin).collect()
    }
}
