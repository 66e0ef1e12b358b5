//! Tells of joins that no index serves.

use postgres_protocol::escape::escape_identifier;

use super::catalog::{Catalog, Relation, RelationKind};
use super::context::Context;
use super::expression::{self, Pin};
use super::key::KeyColumn;
use crate::problem::{Place, Problem};

/// Below this many rows a missing index is not worth a warning.
const SMALL_TABLE: u64 = 10_000;

/// Tells, and reports, whether finding rows of `relation` by `columns` and `pins` means scanning it.
pub fn advise_index(
    context: &mut Context,
    relation: &Relation,
    columns: &[KeyColumn],
    pins: &[Pin],
    place: &Place,
) -> bool {
    if relation.kind == RelationKind::View || is_indexed(context.catalog, relation, columns, pins) {
        return false;
    }
    let names: Vec<_> = columns
        .iter()
        .map(|column| escape_identifier(&column.name))
        .collect();
    let message = format!(
        "{relation} has no index on ({}), so every batch of changes scans it",
        names.join(", ")
    );
    let problem = if context.catalog.estimated_rows(relation) < SMALL_TABLE {
        Problem::note(message)
    } else {
        Problem::warning(message)
    };
    let concurrently = if relation.kind == RelationKind::Partitioned {
        ""
    } else {
        " CONCURRENTLY"
    };
    let method = if columns.iter().any(|column| column.element.is_some()) {
        " USING gin"
    } else {
        ""
    };
    let fix = format!(
        "CREATE INDEX{concurrently} ON {}{method} ({});",
        relation.real_sql(),
        names.join(", ")
    );
    if !context
        .problems
        .iter()
        .any(|earlier| earlier.fix.as_ref() == Some(&fix))
    {
        context.report(problem.at(place).fix(fix));
    }
    true
}

/// The pins of `filter`, if only with them an index finds rows of `relation` by `columns`.
pub fn needed_pins(
    catalog: &Catalog,
    relation: &Relation,
    columns: &[KeyColumn],
    filter: Option<&str>,
) -> Vec<Pin> {
    let pins = expression::pins(filter.unwrap_or_default());
    let serves = |pins| is_indexed(catalog, relation, columns, pins);
    if !serves(&[]) && serves(&pins) {
        pins
    } else {
        Vec::new()
    }
}

fn is_indexed(catalog: &Catalog, relation: &Relation, columns: &[KeyColumn], pins: &[Pin]) -> bool {
    let leads = |name: &str| columns.iter().any(|column| column.name == name);
    let is_pinned = |name: &str| pins.iter().any(|pin| pin.column == name);
    catalog.is_indexed(relation, &leads, &is_pinned)
}
