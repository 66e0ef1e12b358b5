//! The children that foreign keys offer a table.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Table {
    pub schema: String,
    pub name: String,
}

/// A foreign key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Reference {
    pub from: Table,
    pub columns: Vec<String>,
    pub to: Table,
    pub referenced: Vec<String>,
    /// No two rows of `from` have the same `columns`.
    pub unique: bool,
    /// It is one side of a link: `columns` are part of a wider unique key of `from`, or `from`
    /// holds nothing but keys.
    pub links: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    pub table: Table,
    pub many: bool,
    /// The link table between the two, if there is one.
    pub through: Option<Table>,
    /// How they are joined, in words.
    pub via: String,
    /// The node to add to `children`. Its label differs from those of the other suggestions.
    pub node: Value,
}

/// How many keys join two tables, in either order. A key to its own table counts twice.
type Joins<'a> = HashMap<(&'a Table, &'a Table), usize>;

/// Rows that `table` refers to, then rows linked to it, then rows that refer to it.
///
/// `references` must hold every foreign key of `table` and of the tables that refer to it.
pub fn children(table: &Table, references: &[Reference]) -> Vec<Child> {
    let keys: IndexSet<&Reference> = references.iter().collect();
    let mut joins = Joins::new();
    for key in &keys {
        for ends in [(&key.from, &key.to), (&key.to, &key.from)] {
            *joins.entry(ends).or_default() += 1;
        }
    }
    let incoming = || keys.iter().filter(|key| key.to == *table);
    let outgoing = keys.iter().filter(|key| key.from == *table);

    let mut found: Vec<_> = outgoing.map(|key| referred(key, &joins)).collect();
    for up in incoming().filter(|up| up.links && up.from != *table) {
        let sides = keys.iter().filter(|key| key.from == up.from && key.links);
        let others = sides.filter(|down| *down != up && down.to != up.from);
        found.extend(others.map(|down| linked(up, down, &joins)));
    }
    found.extend(incoming().map(|key| referring(key, &joins)));

    let mut labels = HashSet::new();
    for child in &mut found {
        let wanted = child.node["label"].as_str().unwrap_or_default().to_owned();
        let mut label = wanted.clone();
        for count in 2.. {
            if !labels.contains(&label) {
                break;
            }
            label = format!("{wanted}_{count}");
        }
        child.node["label"] = label.as_str().into();
        if let (true, Some(node)) = (label == child.table.name, child.node.as_object_mut()) {
            node.shift_remove("label");
        }
        labels.insert(label);
    }
    found
}

fn referred(key: &Reference, joins: &Joins) -> Child {
    let via = format!("by {}", key.columns.join(", "));
    if is_only_join(key, joins) {
        return child(&key.to, &key.to.name, false, via);
    }
    child(&key.to, &role(key), false, via).joined_on(&key.columns, &key.referenced)
}

fn referring(key: &Reference, joins: &Joins) -> Child {
    let via = format!("by its {}", key.columns.join(", "));
    if is_only_join(key, joins) {
        return child(&key.from, &key.from.name, !key.unique, via);
    }
    let label = format!("{}_by_{}", key.from.name, role(key));
    child(&key.from, &label, !key.unique, via).joined_on(&key.referenced, &key.columns)
}

fn linked(up: &Reference, down: &Reference, joins: &Joins) -> Child {
    let link = &up.from;
    let is_plain = is_only_join(up, joins) && is_only_join(down, joins);
    let label = match is_plain {
        true => down.to.name.clone(),
        false => role(down),
    };
    let mut child = child(&down.to, &label, true, format!("through {}", link.name));
    let name = match link.schema == down.to.schema && !link.name.contains('.') {
        true => link.name.clone(),
        false => format!("{}.{}", link.schema, link.name),
    };
    child.node["relationship"]["through_tables"] = json!([name]);
    child.through = Some(link.clone());
    match is_plain {
        true => child,
        false => child.joined_on(&up.columns, &down.columns),
    }
}

/// Whether the join can be left unsaid.
fn is_only_join(key: &Reference, joins: &Joins) -> bool {
    joins[&(&key.from, &key.to)] == 1
}

/// What the referenced row is to the referring one: `editor_id` gives `editor`.
fn role(key: &Reference) -> String {
    let columns = key.columns.join("_");
    let stem = ["_id", "Id", "_ID"]
        .iter()
        .find_map(|suffix| columns.strip_suffix(suffix));
    match stem {
        Some(stem) if !stem.is_empty() => stem.to_owned(),
        _ => format!("{columns}_{}", key.to.name),
    }
}

fn child(table: &Table, label: &str, many: bool, via: String) -> Child {
    let mut node = json!({"table": table.name});
    if table.schema != "public" {
        node["schema"] = table.schema.as_str().into();
    }
    node["label"] = label.into();
    let cardinality = if many { "one_to_many" } else { "one_to_one" };
    node["relationship"] = json!({"type": cardinality, "variant": "object"});
    Child {
        table: table.clone(),
        many,
        through: None,
        via,
        node,
    }
}

impl Child {
    fn joined_on(mut self, parent: &[String], child: &[String]) -> Child {
        self.node["relationship"]["foreign_key"] = json!({"parent": parent, "child": child});
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(name: &str) -> Table {
        let (schema, name) = name.split_once('.').unwrap_or(("public", name));
        Table {
            schema: schema.into(),
            name: name.into(),
        }
    }

    fn key(from: &str, column: &str, to: &str) -> Reference {
        Reference {
            from: table(from),
            columns: vec![column.into()],
            to: table(to),
            referenced: vec!["id".into()],
            unique: false,
            links: false,
        }
    }

    fn side(from: &str, column: &str, to: &str) -> Reference {
        Reference {
            links: true,
            ..key(from, column, to)
        }
    }

    fn nodes(name: &str, references: &[Reference]) -> Vec<Value> {
        let found = children(&table(name), references);
        found.into_iter().map(|child| child.node).collect()
    }

    #[test]
    fn each_kind_of_join_is_offered() {
        let cover = Reference {
            unique: true,
            ..key("art.cover", "album_id", "album")
        };
        let references = [
            key("album", "label_id", "label"),
            side("art.credit", "album_id", "album"),
            side("art.credit", "artist_id", "artist"),
            cover.clone(),
            cover,
        ];
        let one = json!({"type": "one_to_one", "variant": "object"});
        let many = json!({"type": "one_to_many", "variant": "object"});
        let mut through = many.clone();
        through["through_tables"] = json!(["art.credit"]);
        let expected = [
            json!({"table": "label", "relationship": one}),
            json!({"table": "artist", "relationship": through}),
            json!({"table": "credit", "schema": "art", "relationship": many}),
            json!({"table": "cover", "schema": "art", "relationship": one}),
        ];
        assert_eq!(nodes("album", &references), expected);
    }

    #[test]
    fn ambiguous_joins_name_their_columns_and_get_labels_of_their_own() {
        let references = [
            key("person", "boss_id", "person"),
            side("follow", "fan_id", "person"),
            side("follow", "idol_id", "person"),
        ];
        let found: Vec<_> = nodes("person", &references)
            .iter()
            .map(|node| {
                let on = &node["relationship"]["foreign_key"];
                json!([node["label"], on["parent"][0], on["child"][0]])
            })
            .collect();
        let expected = [
            json!(["boss", "boss_id", "id"]),
            json!(["idol", "fan_id", "idol_id"]),
            json!(["fan", "idol_id", "fan_id"]),
            json!(["person_by_boss", "id", "boss_id"]),
            json!(["follow_by_fan", "id", "fan_id"]),
            json!(["follow_by_idol", "id", "idol_id"]),
        ];
        assert_eq!(found, expected);
    }
}
