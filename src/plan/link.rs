//! Finds the columns by which a link table joins each of its sides.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde_json::Value;

use super::catalog::Relation;
use super::context::Context;
use super::expression::{self, Pin};
use super::join::{Join, keys_to};
use super::key::KeyColumn;
use crate::problem::{Place, Problem};
use crate::schema::{self, Relationship};

pub struct Link<'a> {
    pub relation: &'a Relation,
    pub to_parent: Vec<KeyColumn>,
    pub to_child: Vec<KeyColumn>,
    pub filter: Option<String>,
    pub pins: Vec<Pin>,
    /// Its columns that documents depend on.
    pub used: BTreeSet<String>,
}

/// One way to join a link to a side: columns of each, paired by position.
#[derive(PartialEq)]
struct Way {
    link: Vec<String>,
    side: Vec<String>,
}

impl std::fmt::Display for Way {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let pairs = self.link.iter().zip(&self.side);
        Value::from_iter(pairs.map(|(own, other)| (own.as_str(), other.as_str()))).fmt(out)
    }
}

pub fn resolve<'a>(
    context: &mut Context<'a>,
    [parent, relation, child]: [&'a Relation; 3],
    written: &schema::Link,
    relationship: &Relationship,
    place: &Place,
) -> Option<Join<'a>> {
    let mut used = BTreeSet::new();
    let is_sound = written
        .filter
        .as_ref()
        .is_none_or(|sql| context.condition(sql, relation, &mut used, &place.key("where")));
    let ups = ways(relation, parent, &written.parent);
    let downs = ways(relation, child, &written.child);
    let is_spelled_out = !written.parent.is_empty() && !written.child.is_empty();
    let mut pairs: Vec<(&Way, &Way)> = (ups.iter())
        .flat_map(|up| downs.iter().map(move |down| (up, down)))
        .filter(|(up, down)| is_spelled_out || parent.oid != child.oid || up != down)
        .collect();
    let choices: Vec<String> = (pairs.iter())
        .map(|(up, down)| format!("\"parent\": {up}, \"child\": {down}"))
        .collect();
    if let (Some(given), 2..) = (&relationship.foreign_key, pairs.len()) {
        pairs.retain(|(up, down)| {
            (given.parent == up.link && given.child == down.link)
                || (given.parent == up.side && given.child == up.link)
        });
    }
    let [(up, down)] = pairs[..] else {
        let spelled = |keys: &String| format!("{{\"table\": {:?}, {keys}}}", written.table);
        let problem = if choices.is_empty() {
            let (key, side) = if ups.is_empty() {
                ("parent", parent)
            } else {
                ("child", child)
            };
            let example = format!("{key:?}: {{\"<its column>\": \"<the {key}'s column>\"}}");
            Problem::error(format!(
                "no foreign key says how {relation} joins its {key}, {side}"
            ))
            .fix(format!("pair their columns: {}", spelled(&example)))
        } else {
            let choices = Vec::from_iter(choices.iter().map(spelled));
            let count = choices.len();
            Problem::error(format!(
                "{relation} links {parent} and {child} in {count} ways"
            ))
            .fix(format!("choose one: {}", choices.join(" or ")))
        };
        return context.refuse(problem.at(place));
    };
    let up = columns(context, relation, parent, up, &place.key("parent"));
    let down = columns(context, relation, child, down, &place.key("child"));
    let ((to_parent, parent), (to_child, child)) = up.zip(down).filter(|_| is_sound)?;
    used.extend(
        to_parent
            .iter()
            .chain(&to_child)
            .map(|column| column.name.clone()),
    );
    Some(Join {
        parent,
        child,
        link: Some(Link {
            relation,
            to_parent,
            to_child,
            filter: written.filter.clone(),
            pins: expression::pins(written.filter.as_deref().unwrap_or_default()),
            used,
        }),
    })
}

/// What the file says, or else the link's foreign keys to `side`, or else those of `side` to the link.
fn ways(link: &Relation, side: &Relation, given: &IndexMap<String, String>) -> Vec<Way> {
    if !given.is_empty() {
        let (link, side) = given.clone().into_iter().unzip();
        return vec![Way { link, side }];
    }
    let way = |link: &[String], side: &[String]| Way {
        link: link.to_vec(),
        side: side.to_vec(),
    };
    match &keys_to(link, side)[..] {
        [] => Vec::from_iter(
            keys_to(side, link)
                .iter()
                .map(|key| way(&key.referenced, &key.columns)),
        ),
        keys => Vec::from_iter(keys.iter().map(|key| way(&key.columns, &key.referenced))),
    }
}

/// The link's columns, and the side's.
fn columns<'a>(
    context: &mut Context<'a>,
    link: &'a Relation,
    side: &'a Relation,
    way: &Way,
    place: &Place,
) -> Option<(Vec<KeyColumn>, Vec<KeyColumn>)> {
    let own = context.key_columns(link, &way.link, place);
    let (own, other) = own.zip(context.key_columns(side, &way.side, place))?;
    let mut pairs = own.iter().zip(&other);
    if let Some((own, other)) =
        pairs.find(|(own, other)| own.element.is_some() != other.element.is_some())
    {
        let problem = Problem::error(format!(
            "only one of {:?} and {:?} is an array, and a link table joins equal values",
            own.name, other.name
        ));
        let fix =
            format!("make {link} a child with \"foreign_key\", and put the other table under it");
        return context.refuse(problem.at(place).fix(fix));
    }
    Some((own, other))
}
