//! Grows the tree of nodes along foreign keys, nearest tables first.

use std::collections::{BTreeSet, VecDeque};

use serde_json::{Map, Value, json};

use super::{habits, key, names};
use crate::commands::browse;
use crate::commands::suggest::{self, Child, Table};
use crate::plan::catalog::{Catalog, Relation};
use crate::plan::secrets;
use crate::postgres::catalog;
use crate::postgres::control::Control;
use crate::problem::Problem;
use crate::sync::Error;

/// Each child costs a query for every batch, and hundreds of tables may refer to one.
const MOST_CHILDREN: usize = 16;
const MOST_NODES: usize = 48;
const MOST_NAMED: usize = 10;

/// A node whose children are still to be chosen.
struct Bud {
    /// Where it is in the tree, as a JSON pointer.
    pointer: String,
    table: Table,
    depth_left: u8,
    /// The tables on the way to it, link tables too.
    above: Vec<Table>,
}

/// What the user should hear of, each once.
#[derive(Default)]
struct Omissions {
    secrets: BTreeSet<String>,
    sign_ins: BTreeSet<String>,
    deleted: BTreeSet<String>,
    personal: BTreeSet<String>,
    surplus: BTreeSet<String>,
    renamed: BTreeSet<String>,
}

pub fn label(node: &Value) -> &str {
    let label = node["label"].as_str().or(node["table"].as_str());
    label.unwrap_or_default()
}

pub async fn grow(
    control: &Control,
    table: &Table,
    depth: u8,
    remarks: &mut Vec<String>,
) -> Result<Value, Error> {
    let mut omitted = Omissions::default();
    let catalog = load(control, [table]).await?;
    let relation = relation_of(&catalog, table)?;
    let mut root = json!({"table": table.name});
    if table.schema != "public" {
        root["schema"] = table.schema.as_str().into();
    }
    if !add_columns(&mut root, &catalog, relation, true, &mut omitted) {
        let problem = Problem::error(format!(
            "{relation} has no columns, or only ones that look secret"
        ));
        return Err(problem.fix("pick another table").into());
    }
    if secrets::is_secret_name(&table.name) {
        remarks.push(format!(
            "{relation} looks like a table of secrets; check each of its columns"
        ));
    }
    if let Some(key) = key::choose(control, &catalog, relation, remarks).await? {
        root["primary_key"] = key.into();
    }

    let mut room = MOST_NODES;
    let mut buds = VecDeque::from([Bud {
        pointer: String::new(),
        table: table.clone(),
        depth_left: depth,
        above: Vec::new(),
    }]);
    while let Some(bud) = buds.pop_front().filter(|bud| bud.depth_left > 0) {
        if room == 0 {
            remarks.push(format!("stopped at {MOST_NODES} children in all"));
            break;
        }
        let node = root.pointer_mut(&bud.pointer).expect("a bud is a node");
        let children = add_children(control, &bud, node, room, &mut omitted).await?;
        room -= children.len();
        buds.extend(children.into_iter().enumerate().map(|(at, child)| {
            let passed = [bud.table.clone()].into_iter().chain(child.through);
            Bud {
                pointer: format!("{}/children/{at}", bud.pointer),
                table: child.table,
                depth_left: bud.depth_left - 1,
                above: bud.above.iter().cloned().chain(passed).collect(),
            }
        }));
    }
    omitted.tell(remarks);
    Ok(root)
}

async fn add_children(
    control: &Control,
    bud: &Bud,
    node: &mut Value,
    room: usize,
    omitted: &mut Omissions,
) -> Result<Vec<Child>, Error> {
    let references = browse::references(control, &bud.table).await?;
    let mut offered = suggest::children(&bud.table, &references);
    // Going back up would put each document's siblings into it.
    let is_above = |table: &Table| bud.above.contains(table);
    offered.retain(|child| !is_above(&child.table) && !child.through.iter().any(is_above));
    for child in offered.extract_if(.., |child| secrets::is_secret_name(&child.table.name)) {
        let name = child.table.name;
        omitted.secrets.insert(format!("the table {name}"));
    }
    let room = room.min(MOST_CHILDREN);
    // Twice as many, since each link table may turn out to add nothing to the rows that it links.
    let mut surplus = offered.split_off(offered.len().min(2 * room));
    let links: Vec<Table> = offered.iter().flat_map(|c| c.through.clone()).collect();
    let catalog = load(
        control,
        offered.iter().map(|child| &child.table).chain(&links),
    )
    .await?;

    let (mut taken, mut chosen) = (field_names(node), Vec::new());
    for mut child in offered {
        let relation = relation_of(&catalog, &child.table)?;
        if links.contains(&child.table) && holds_only_keys(relation) {
            continue;
        }
        if chosen.len() == room {
            surplus.push(child);
        } else if add_columns(&mut child.node, &catalog, relation, false, omitted) {
            if let Some(link) = &child.through
                && let Some(sql) = omitted.live_rows(&catalog, relation_of(&catalog, link)?)
            {
                let written = &mut child.node["relationship"]["through_tables"][0];
                *written = json!({"table": written.take(), "where": sql});
            }
            let mut name = names::field(label(&child.node), bud.above.is_empty());
            if taken.contains(&name) {
                name.push_str(if child.many { "_rows" } else { "_row" });
            }
            let name = names::unused(name, &mut taken);
            if name != label(&child.node) {
                child.node["label"] = name.into();
            }
            chosen.push(child);
        }
    }
    (omitted.surplus).extend(surplus.into_iter().map(|child| child.table.name));
    if !chosen.is_empty() {
        node["children"] = chosen.iter_mut().map(|child| child.node.take()).collect();
    }
    Ok(chosen)
}

/// Columns are always listed, so that one added later is not indexed unseen. False if there is none.
fn add_columns(
    node: &mut Value,
    catalog: &Catalog,
    relation: &Relation,
    is_root: bool,
    omitted: &mut Omissions,
) -> bool {
    let secrets = secrets::columns(catalog, relation);
    let mut columns: Vec<&str> = relation.column_names().collect();
    columns.retain(|name| !secrets.contains(name));
    let full = |column: &str| format!("{}.{column}", relation.name);
    omitted.secrets.extend(secrets.into_iter().map(full));
    let sign_ins = columns.extract_if(.., |name| habits::tracks_sign_ins(name));
    omitted.sign_ins.extend(sign_ins.map(full));
    let shown = columns.iter().filter_map(|name| relation.column(name));
    let personal = shown.filter(|column| habits::is_personal(catalog, column));
    omitted
        .personal
        .extend(personal.map(|column| full(&column.name)));
    node["columns"] = columns.clone().into();
    if let Some(sql) = omitted.live_rows(catalog, relation) {
        node["where"] = sql.into();
    }
    // The columns read best beside their table's name.
    if let Some(joining) = node
        .as_object_mut()
        .and_then(|keys| keys.shift_remove("relationship"))
    {
        node["relationship"] = joining;
    }

    let (mut taken, mut renames) = (field_names(node), Map::new());
    for column in &columns {
        let allowed = names::field(column, is_root);
        if allowed != *column {
            let name = names::unused(allowed, &mut taken);
            (omitted.renamed).insert(format!("{} to {name}", full(column)));
            renames.insert((*column).to_owned(), name.into());
        }
    }
    if !renames.is_empty() {
        node["transform"] = json!({"rename": renames});
    }
    !columns.is_empty()
}

/// The names of a node's columns, before and after renaming.
fn field_names(node: &Value) -> BTreeSet<String> {
    let renamed = node["transform"]["rename"].as_object();
    let columns = node["columns"].as_array().into_iter().flatten();
    let names = columns.chain(renamed.into_iter().flat_map(Map::values));
    names.filter_map(Value::as_str).map(str::to_owned).collect()
}

fn holds_only_keys(relation: &Relation) -> bool {
    let foreign = relation.foreign_keys.iter().map(|key| &key.columns);
    let own = relation.primary_key().map(|key| &key.columns);
    let keys: Vec<&String> = foreign.chain(own).flatten().collect();
    (relation.columns.iter()).all(|column| keys.contains(&&column.name))
}

async fn load<'a>(
    control: &Control,
    tables: impl IntoIterator<Item = &'a Table>,
) -> Result<Catalog, Error> {
    let name = |table: &Table| (table.schema.clone(), table.name.clone());
    let names: Vec<_> = tables.into_iter().map(name).collect();
    Ok(catalog::load(control, &names).await?)
}

fn relation_of<'a>(catalog: &'a Catalog, table: &Table) -> Result<&'a Relation, Problem> {
    catalog.find(&table.schema, &table.name).ok_or_else(|| {
        Problem::error(format!("{:?} has just been dropped", table.name)).fix("try again")
    })
}

impl Omissions {
    /// The `where` that leaves out a table's soft-deleted rows.
    fn live_rows(&mut self, catalog: &Catalog, relation: &Relation) -> Option<String> {
        let sql = habits::not_deleted(catalog, relation)?;
        self.deleted
            .insert(format!("{} where {sql}", relation.name));
        Some(sql)
    }

    fn tell(self, remarks: &mut Vec<String>) {
        let listed = |names: BTreeSet<String>, most: usize| {
            let more = match names.len().saturating_sub(most) {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            let shown: Vec<String> = names.into_iter().take(most).collect();
            (!shown.is_empty()).then(|| shown.join(", ") + &more)
        };
        for (what, names, most) in [
            ("left out what looks secret", self.secrets, usize::MAX),
            ("left out what tracks sign-ins", self.sign_ins, usize::MAX),
            (
                "kept only rows that are not deleted",
                self.deleted,
                usize::MAX,
            ),
            (
                "looks personal, so remove what should not be searchable",
                self.personal,
                usize::MAX,
            ),
            ("renamed for the search engine", self.renamed, usize::MAX),
            ("left out, to keep it small", self.surplus, MOST_NAMED),
        ] {
            remarks.extend(listed(names, most).map(|names| format!("{what}: {names}")));
        }
    }
}
