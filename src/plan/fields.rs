//! Resolves a node's `columns` or `aggregate` into the cells to select and the fields they make.

use std::collections::BTreeSet;

use postgres_protocol::escape::escape_identifier;

use super::catalog::{Column, Oid, Relation};
use super::context::Context;
use super::key::KeyColumn;
use super::sql::{Matching, enclosed};
use super::types::{self, Selected};
use super::{ColumnField, KeyCell, all_columns, expression, json_path, secrets};
use crate::problem::{Place, Problem};
use crate::schema;
use crate::transform::{Field, Kind};

const COLLECTING: [&str; 7] = [
    "array_agg",
    "string_agg",
    "json_agg",
    "jsonb_agg",
    "json_object_agg",
    "jsonb_object_agg",
    "xmlagg",
];
/// Over floats, their last digits depend on the order.
const ROUNDING: [&str; 8] = [
    "sum",
    "avg",
    "stddev",
    "stddev_pop",
    "stddev_samp",
    "variance",
    "var_pop",
    "var_samp",
];

/// A node's select list. The first cell is the row's slot.
#[derive(Default)]
pub struct Selection {
    pub cells: Vec<String>,
    pub columns: Vec<ColumnField>,
    pub fields: Vec<Field>,
    pub used: BTreeSet<String>,
}

impl Selection {
    pub fn of(rows: &Matching) -> Selection {
        Selection {
            cells: vec![rows.slot.clone()],
            ..Selection::default()
        }
    }

    fn cell(&mut self, sql: String) -> usize {
        let known = self.cells.iter().position(|cell| *cell == sql);
        known.unwrap_or_else(|| {
            self.cells.push(sql);
            self.cells.len() - 1
        })
    }

    pub fn key_cells(&mut self, columns: &[KeyColumn]) -> Vec<KeyCell> {
        self.used
            .extend(columns.iter().map(|column| column.name.clone()));
        columns
            .iter()
            .map(|column| KeyCell {
                cell: self.cell(column.select()),
                form: column.form,
            })
            .collect()
    }

    fn add(&mut self, name: String, selected: Selected) {
        let cell = self.cell(selected.sql);
        self.fields.push(Field::new(name.clone(), selected.kind));
        self.columns.push(ColumnField {
            name,
            cell,
            render: selected.render,
        });
    }

    /// Selects the node's own fields, less those that a child's label takes the place of. Gives
    /// `None` if any did not resolve, after reporting all that did not.
    pub fn add_fields<'a>(
        &mut self,
        context: &mut Context<'a>,
        node: &schema::Node,
        relation: &'a Relation,
        labels: &[&str],
        scalar: bool,
    ) -> Option<()> {
        let mut listed = all_columns::expand(context, node, relation, labels, scalar);
        listed.retain(|(column, _)| {
            !matches!(column, schema::Column::Named(name) if labels.contains(&name.as_str()))
        });
        let mut resolved = Vec::new();
        for (at, (column, place)) in listed.into_iter().enumerate() {
            // A scalar's further columns are checked, but documents do not depend on them.
            let mut unused = BTreeSet::new();
            let used = if scalar && at > 0 {
                &mut unused
            } else {
                &mut self.used
            };
            resolved.push((field(context, &column, relation, used, &place), place));
        }
        for (name, sql) in &node.aggregate {
            let place = node.place.key("aggregate").key(name);
            let selected = aggregate(context, node, sql, relation, &mut self.used, &place);
            resolved.push((selected.map(|selected| (name.clone(), selected)), place));
        }
        let is_whole = resolved.iter().all(|(field, _)| field.is_some());
        let shown = resolved
            .into_iter()
            .take(if scalar { 1 } else { usize::MAX });
        for ((name, selected), place) in shown.filter_map(|(field, place)| Some((field?, place))) {
            match self.columns.iter().find(|earlier| earlier.name == name) {
                None if !labels.contains(&name.as_str()) => self.add(name, selected),
                Some(earlier) if self.cells[earlier.cell] != selected.sql => {
                    let problem = Problem::error(format!(
                        "two columns of {relation} both make the field {name:?}"
                    ));
                    context.report(
                        problem.at(&place).fix(
                            "remove one, or give it another name with {\"name\": …, \"sql\": …}",
                        ),
                    );
                }
                _ => {}
            }
        }
        if scalar && is_whole && self.columns.is_empty() {
            return context.refuse(
                Problem::error(format!("{relation} has no column to show"))
                    .at(&node.place)
                    .fix("list one in \"columns\""),
            );
        }
        is_whole.then_some(())
    }
}

/// Rows reach an aggregate in no fixed order, so one that shows their order is given the key's.
fn aggregate<'a>(
    context: &mut Context<'a>,
    node: &schema::Node,
    sql: &str,
    relation: &'a Relation,
    used: &mut BTreeSet<String>,
    place: &Place,
) -> Option<Selected> {
    let table = relation.sql();
    let statement = |sql: &str| format!("SELECT {} FROM {table} GROUP BY ()", enclosed(sql));
    let types = context.user_sql(sql, &statement, relation, used, place)?;
    let oid = only_value(context, types, place)?;
    check_whole_row(context, sql, oid, relation, place)?;
    let is_float = matches!(
        context.catalog.base_type(oid).name.as_str(),
        "float4" | "float8"
    );
    let sensitive = [&COLLECTING[..], if is_float { &ROUNDING } else { &[] }].concat();
    let key = relation
        .primary_key()
        .map_or(&node.primary_key, |key| &key.columns);
    let order: Vec<String> = match &key[..] {
        [] => vec![format!("ROW({table}.*)::text")],
        key => key
            .iter()
            .map(|name| format!("{table}.{}", escape_identifier(name)))
            .collect(),
    };
    let ordered = expression::with_ordered_calls(sql, &sensitive, &order.join(", "));
    let is_used = |name: &String| ordered.is_some() && (key.is_empty() || key.contains(name));
    used.extend(relation.column_names().map(str::to_owned).filter(is_used));
    let sql = enclosed(ordered.as_deref().unwrap_or(sql));
    Some(types::select(context.catalog, &sql, oid, None))
}

/// Refuses SQL such as `to_jsonb(member)` that would carry a secret column without naming it.
fn check_whole_row(
    context: &mut Context,
    sql: &str,
    result: Oid,
    relation: &Relation,
    place: &Place,
) -> Option<()> {
    let kind = types::select(context.catalog, sql, result, None).kind;
    let can_carry = !kind.innermost().is_number() && *kind.innermost() != Kind::Boolean;
    let is_column = relation.column(&relation.name).is_some();
    if !can_carry || !expression::takes_whole_row(sql, &relation.name, is_column) {
        return Some(());
    }
    let mut unnamed = secrets::columns(context.catalog, relation);
    unnamed.retain(|name| !expression::has_word(sql, name));
    let Some(first) = unnamed.first() else {
        return Some(());
    };
    let problem = Problem::error(format!(
        "this SQL takes whole rows of {relation}, with columns that look secret: {unnamed:?}"
    ));
    context.refuse(problem.at(place).fix(format!(
        "take them out, as with to_jsonb(…) - '{first}', or name them in a comment if they are meant: /* {first} */"
    )))
}

fn only_value(context: &mut Context, types: &[Oid], place: &Place) -> Option<Oid> {
    if types.len() > 1 {
        let problem = Problem::error(format!("this SQL gives {} columns", types.len())).at(place);
        return context
            .refuse(problem.fix("write one expression; to_jsonb() makes one value of a row"));
    }
    types.first().copied()
}

fn field<'a>(
    context: &mut Context<'a>,
    column: &schema::Column,
    relation: &'a Relation,
    used: &mut BTreeSet<String>,
    place: &Place,
) -> Option<(String, Selected)> {
    let table = relation.sql();
    let qualified = |column: &Column| format!("{table}.{}", escape_identifier(&column.name));
    let (name, sql, types) = match column {
        schema::Column::Calculated { name, sql } => {
            // In WHERE the server refuses aggregates, and functions that return sets of rows.
            let statement =
                |sql: &str| format!("SELECT {0} FROM {table} WHERE {0} IS NULL", enclosed(sql));
            (
                name.clone(),
                enclosed(sql),
                context.user_sql(sql, &statement, relation, used, &place.key("sql"))?,
            )
        }
        schema::Column::Named(name) => {
            let path = json_path::parse(name).filter(|_| relation.column(name).is_none());
            let column = context.column(
                relation,
                path.as_ref().map_or(name, |path| path.column),
                place,
            )?;
            used.insert(column.name.clone());
            let Some(path) = path else {
                return Some((
                    name.clone(),
                    types::select(
                        context.catalog,
                        &qualified(column),
                        column.type_oid,
                        Some(column),
                    ),
                ));
            };
            let sql = format!("({}{})", qualified(column), path.steps);
            let what = format!("the JSON path {name:?}, which needs a json or jsonb column");
            let types = context.probe(
                &format!("SELECT {sql} FROM {table}"),
                relation,
                &what,
                place,
            )?;
            (path.field, sql, types)
        }
    };
    let oid = only_value(context, types, place)?;
    if let schema::Column::Calculated { sql, .. } = column {
        check_whole_row(context, sql, oid, relation, &place.key("sql"))?;
    }
    Some((name, types::select(context.catalog, &sql, oid, None)))
}
