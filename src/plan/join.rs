//! Finds the columns by which a child joins its parent.

use postgres_protocol::escape::escape_identifier;

use super::catalog::{ForeignKey, Relation, RelationKind};
use super::context::Context;
use super::key::KeyColumn;
use crate::problem::{Place, Problem};
use crate::schema::{self, Cardinality, Relationship};

/// Below this many rows a missing index is not worth a warning.
const SMALL_TABLE: u64 = 10_000;

pub struct Join<'a> {
    pub parent: Vec<KeyColumn>,
    pub child: Vec<KeyColumn>,
    pub link: Option<Link<'a>>,
}

pub struct Link<'a> {
    pub relation: &'a Relation,
    pub to_parent: Vec<KeyColumn>,
    pub to_child: Vec<KeyColumn>,
}

pub fn resolve<'a>(
    context: &mut Context<'a>,
    parent: &'a Relation,
    child: &'a Relation,
    node: &schema::Node,
    relationship: &Relationship,
) -> Option<Join<'a>> {
    let place = node.place.key("relationship");
    if let Some(name) = relationship.through_tables.first() {
        let place = place.key("through_tables").item(0);
        let (schema, table) = link_name(name, &node.schema);
        let link = context.relation_to_read(schema, table, &place)?;
        return through(context, parent, link, child, relationship, &place);
    }
    let (pair, place) = match &relationship.foreign_key {
        Some(given) => (
            (given.parent.as_slice(), given.child.as_slice()),
            place.key("foreign_key"),
        ),
        None => (
            inferred(context, parent, child, relationship.cardinality, &place)?,
            place,
        ),
    };
    let parent = context.key_columns(parent, pair.0, &place.key("parent"));
    let child = context.key_columns(child, pair.1, &place.key("child"));
    Some(Join {
        parent: parent?,
        child: child?,
        link: None,
    })
}

/// The schema and name of a through table, written with or without its schema.
pub fn link_name<'a>(name: &'a str, default_schema: &'a str) -> (&'a str, &'a str) {
    name.split_once('.').unwrap_or((default_schema, name))
}

fn keys_to<'a>(from: &'a Relation, to: &Relation) -> Vec<&'a ForeignKey> {
    let mut keys: Vec<&ForeignKey> = Vec::new();
    for key in from
        .foreign_keys
        .iter()
        .filter(|key| key.references == to.oid)
    {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    keys
}

fn written(parent: &[String], child: &[String]) -> String {
    format!("\"foreign_key\": {{\"parent\": {parent:?}, \"child\": {child:?}}}")
}

fn inferred<'a>(
    context: &mut Context<'a>,
    parent: &'a Relation,
    child: &'a Relation,
    cardinality: Cardinality,
    place: &Place,
) -> Option<(&'a [String], &'a [String])> {
    // A table's key to itself can be followed both ways, so there the type says which.
    let allows = |way| parent.oid != child.oid || cardinality == way;
    let held_by_parent = keys_to(parent, child)
        .into_iter()
        .filter(|_| allows(Cardinality::OneToOne));
    let held_by_child = keys_to(child, parent)
        .into_iter()
        .filter(|_| allows(Cardinality::OneToMany));
    let pairs: Vec<(&[String], &[String])> = held_by_parent
        .map(|key| (&key.columns[..], &key.referenced[..]))
        .chain(held_by_child.map(|key| (&key.referenced[..], &key.columns[..])))
        .collect();
    let problem = match pairs[..] {
        [only] => return Some(only),
        [] => Problem::error(format!("no foreign key joins {parent} and {child}")).fix(format!(
            "name the columns with {}, or a link table with \"through_tables\"",
            written(&["…".to_owned()], &["…".to_owned()])
        )),
        _ => {
            let choices: Vec<_> = pairs
                .iter()
                .map(|(parent, child)| written(parent, child))
                .collect();
            Problem::error(format!(
                "{} foreign keys join {parent} and {child}",
                pairs.len()
            ))
            .fix(format!("choose one: {}", choices.join(" or ")))
        }
    };
    context.refuse(problem.at(place))
}

fn through<'a>(
    context: &mut Context<'a>,
    parent: &'a Relation,
    link: &'a Relation,
    child: &'a Relation,
    relationship: &Relationship,
    place: &Place,
) -> Option<Join<'a>> {
    let both_ways =
        |up: &'a ForeignKey| keys_to(link, child).into_iter().map(move |down| (up, down));
    let mut pairs: Vec<_> = keys_to(link, parent)
        .into_iter()
        .flat_map(both_ways)
        .filter(|(up, down)| up != down)
        .collect();
    let choices: Vec<_> = pairs
        .iter()
        .map(|(up, down)| written(&up.columns, &down.columns))
        .collect();
    if let (Some(given), 2..) = (&relationship.foreign_key, pairs.len()) {
        pairs.retain(|(up, down)| {
            (given.parent == up.columns && given.child == down.columns)
                || (given.parent == up.referenced && given.child == up.columns)
        });
    }
    let [(up, down)] = pairs[..] else {
        let problem = if choices.is_empty() {
            Problem::error(format!("{link} needs a foreign key to {parent} and another to {child}"))
                .fix("add them, or make it a child with \"foreign_key\" and put the other table under it")
        } else {
            Problem::error(format!(
                "{link} links {parent} and {child} in {} ways",
                choices.len()
            ))
            .fix(format!("choose its columns: {}", choices.join(" or ")))
        };
        return context.refuse(problem.at(place));
    };
    Some(Join {
        parent: context.key_columns(parent, &up.referenced, place)?,
        child: context.key_columns(child, &down.referenced, place)?,
        link: Some(Link {
            relation: link,
            to_parent: context.key_columns(link, &up.columns, place)?,
            to_child: context.key_columns(link, &down.columns, place)?,
        }),
    })
}

/// Tells, and reports, whether finding rows of `relation` by `columns` means scanning it.
pub fn advise_index(
    context: &mut Context,
    relation: &Relation,
    columns: &[KeyColumn],
    place: &Place,
) -> bool {
    let leads = |name: &str| columns.iter().any(|column| column.name == name);
    if relation.kind == RelationKind::View || context.catalog.is_indexed(relation, &leads) {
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
