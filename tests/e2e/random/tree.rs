//! Random index definitions, with the tables that they need, and their schema.json.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::ledger;
use super::tables::{Key, Reference, ReferenceKind, Table};

#[derive(Clone, Debug)]
pub struct Node {
    pub table: usize,
    pub columns: Vec<String>,
    pub condition: Option<&'static str>,
    /// It has the calculated column `whole`, whose SQL fails on a `ratio` of NaN.
    pub fallible: bool,
    /// It has the JSON column `notes`, mapped as text.
    pub has_notes: bool,
    pub children: Vec<Child>,
}

#[derive(Clone, Debug)]
pub struct Child {
    pub label: String,
    pub join: Join,
    pub form: Form,
    pub scalar: bool,
    pub required: bool,
    pub recursive: bool,
    pub node: Node,
}

#[derive(Clone, Debug)]
pub enum Join {
    /// `inferred` leaves it to the product to find the foreign key.
    Columns {
        parent: Vec<String>,
        child: Vec<String>,
        inferred: bool,
    },
    /// The parent's array column holds the child's key.
    Array(String),
    Through(Link),
}

#[derive(Clone, Debug)]
pub struct Link {
    pub table: usize,
    /// The link's columns, and the parent's.
    pub up: [Vec<String>; 2],
    /// The link's columns, and the child's.
    pub down: [Vec<String>; 2],
    pub condition: Option<&'static str>,
    pub inferred: bool,
}

/// An `id` template: the prefix, and then the columns with `-` between them.
#[derive(Clone, Debug)]
pub struct Id {
    pub prefix: String,
    pub columns: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    One,
    Many,
    /// The two with the highest `n`.
    Top,
    Aggregate,
}

/// An index that several entries feed, and one like it that the test makes itself.
pub const SHARED: &str = "shared";
pub const HAND_MADE: &str = "by_hand";

/// An entry in schema.json. Those with the same suffix feed one index.
#[derive(Clone, Debug)]
pub struct Index {
    pub suffix: &'static str,
    pub root: Node,
    pub id: Option<Id>,
    pub routed: bool,
    /// Only documents with `n > 2`.
    pub filtered: bool,
    /// The label of the child whose items become the documents.
    pub exploded: Option<String>,
    /// Its documents pass through the ledger's program.
    pub has_program: bool,
}

pub struct Model {
    pub tables: Vec<Table>,
    pub indices: Vec<Index>,
}

impl Model {
    /// One tree with an index on its root, and a second index on the root or on a subtree.
    pub fn random(rng: &mut StdRng) -> Self {
        let mut model = Self {
            tables: Vec::new(),
            indices: Vec::new(),
        };
        let table = model.add_table(rng);
        let root = model.node(rng, table, 0);
        let second = root.children.choose(rng).filter(|_| rng.random_bool(0.5));
        let second = second.map_or(&root, |child| &child.node).clone();
        model.indices = vec![
            Index::random(rng, "a", root),
            Index::random(rng, "b", second),
        ];
        for index in &mut model.indices {
            index.root.columns.push("spare".to_owned());
            index.root.make_fallible(rng);
            let table = &model.tables[index.root.table];
            index.id = rng.random_bool(0.4).then(|| Id::random(rng, table));
        }
        model
    }

    /// Adds an entry whose ids cannot meet those of the index's other entries.
    pub fn add_entry(&mut self, rng: &mut StdRng, suffix: &'static str) -> Option<&Index> {
        let has_id = rng.random_bool(0.4);
        let taken: Vec<_> = (self.entries_of(suffix))
            .filter(|index| !has_id && index.id.is_none())
            .map(|index| &self.tables[index.root.table].key().0)
            .collect();
        let mut nodes: Vec<&Node> = self.indices.iter().map(|index| &index.root).collect();
        let mut free = Vec::new();
        while let Some(node) = nodes.pop() {
            nodes.extend(node.children.iter().map(|child| &child.node));
            if !taken.contains(&&self.tables[node.table].key().0) {
                free.push(node);
            }
        }
        let mut root = (*free.choose(rng)?).clone();
        if suffix == HAND_MADE {
            // Its entries share one mapping, which their keys and children would not agree on.
            root.columns = vec!["label".to_owned(), "n".to_owned()];
            root.children.clear();
            root.has_notes = false;
        }
        self.indices.push(Index {
            suffix,
            id: has_id.then(|| Id::random(rng, &self.tables[root.table])),
            root,
            routed: false,
            filtered: rng.random_bool(0.25),
            exploded: None,
            has_program: false,
        });
        self.indices.last()
    }

    pub fn entries_of(&self, suffix: &str) -> impl Iterator<Item = &Index> {
        self.indices
            .iter()
            .filter(move |index| index.suffix == suffix)
    }

    fn add_table(&mut self, rng: &mut StdRng) -> usize {
        self.tables.push(Table {
            name: format!("t{}", self.tables.len()),
            key: Some(Key::random(rng)),
            references: Vec::new(),
            partitioned: rng.random_bool(0.15),
        });
        self.tables.len() - 1
    }

    fn node(&mut self, rng: &mut StdRng, table: usize, depth: usize) -> Node {
        let mut columns = vec!["label".to_owned(), "n".to_owned()];
        let optional = [
            vec!["amount".to_owned(), "body".to_owned()],
            self.tables[table].key_columns(),
        ]
        .concat();
        columns.extend(optional.into_iter().filter(|_| rng.random_bool(0.4)));
        let conditions = ["n % 3 <> 0", "band < 4 OR label IS NULL"];
        let condition = conditions
            .choose(rng)
            .copied()
            .filter(|_| rng.random_bool(0.25));
        let children = rng.random_range([1..4, 0..3, 0..2, 0..1][depth].clone());
        let children = (0..children)
            .map(|number| self.child(rng, table, depth + 1, number))
            .collect();
        Node {
            table,
            columns,
            condition,
            fallible: false,
            has_notes: false,
            children,
        }
    }

    fn child(&mut self, rng: &mut StdRng, parent: usize, depth: usize, number: usize) -> Child {
        let itself = rng.random_bool(0.2);
        let table = if itself { parent } else { self.add_table(rng) };
        let join = self.join(rng, parent, table);
        let forms = [
            Form::Many,
            Form::Many,
            Form::Top,
            Form::Aggregate,
            Form::One,
            Form::One,
        ];
        let form = *forms[..if matches!(join, Join::Through(_)) {
            4
        } else {
            6
        }]
            .choose(rng)
            .unwrap();
        let scalar = form != Form::Aggregate && rng.random_bool(0.2);
        let is_leaf = scalar || form == Form::Aggregate;
        let node = self.node(rng, table, if is_leaf { 3 } else { depth });
        let may_recur = itself && matches!(join, Join::Columns { .. }) && form != Form::Aggregate;
        Child {
            required: rng.random_bool(0.1),
            recursive: may_recur && rng.random_bool(0.7),
            label: format!("child{depth}{number}"),
            join,
            form,
            scalar,
            node,
        }
    }

    fn join(&mut self, rng: &mut StdRng, parent: usize, child: usize) -> Join {
        let kinds = [
            ReferenceKind::Unconstrained,
            ReferenceKind::Constrained("CASCADE"),
            ReferenceKind::Constrained("SET NULL"),
        ];
        let kind = *kinds.choose(rng).unwrap();
        let inferred =
            kind != ReferenceKind::Unconstrained && parent != child && rng.random_bool(0.7);
        match rng.random_range(0..10) {
            0 => Join::Columns {
                parent: vec!["band".to_owned()],
                child: vec!["band".to_owned()],
                inferred: false,
            },
            1 if self.tables[child].key().0.len() == 1 => {
                Join::Array(self.refer(parent, child, ReferenceKind::Array).remove(0))
            }
            2..=4 if parent != child => Join::Through(self.link(rng, parent, child, kind)),
            5..=7 => Join::Columns {
                parent: self.refer(parent, child, kind),
                child: self.tables[child].key_columns(),
                inferred,
            },
            _ => Join::Columns {
                parent: self.tables[parent].key_columns(),
                child: self.refer(child, parent, kind),
                inferred,
            },
        }
    }

    /// A table that refers to both sides, or the middle of a chain in either direction.
    fn link(&mut self, rng: &mut StdRng, parent: usize, child: usize, kind: ReferenceKind) -> Link {
        let (table, shape) = (self.add_table(rng), rng.random_range(0..4));
        let mut side = |side: usize, prefix: &str, holds_the_key: bool| {
            if holds_the_key {
                return [
                    self.tables[table].key_columns(),
                    self.refer(side, table, kind),
                ];
            }
            self.tables[table].references.push(Reference {
                prefix: prefix.to_owned(),
                target: side,
                kind,
            });
            [
                self.tables[side].key().columns(prefix),
                self.tables[side].key_columns(),
            ]
        };
        let (up, down) = (
            side(parent, "up", shape == 0),
            side(child, "down", shape == 1),
        );
        let is_bare = shape == 3;
        if is_bare {
            (self.tables[table].key, self.tables[table].partitioned) = (None, false);
        }
        let conditions = [None, Some("shard = 's1'"), Some("n % 3 <> 0")];
        Link {
            table,
            up,
            down,
            condition: conditions.choose(rng).unwrap().filter(|_| !is_bare),
            inferred: kind != ReferenceKind::Unconstrained,
        }
    }

    /// Adds columns to `from` that hold the key of `target`, and gives their names.
    fn refer(&mut self, from: usize, target: usize, kind: ReferenceKind) -> Vec<String> {
        let prefix = format!("ref{}", self.tables[from].references.len());
        let columns = self.tables[target].key().columns(&prefix);
        self.tables[from].references.push(Reference {
            prefix,
            target,
            kind,
        });
        columns
    }

    /// The entry in schema.json.
    pub fn entry(&self, index: &Index, name: &str) -> Value {
        let mut entry = json!({"index": name, "nodes": self.node_json(&index.root)});
        if let Some(Id { prefix, columns }) = &index.id {
            entry["id"] = json!(format!("{prefix}{{{}}}", columns.join("}-{")));
        }
        if index.routed {
            entry["routing"] = json!("shard");
            entry["setting"] = json!({"number_of_shards": 2});
        }
        let filter = index.filtered.then(|| json!({"filter": "@.n > 2"}));
        let explode = index
            .exploded
            .as_ref()
            .map(|label| json!({"explode": {"on": label, "keep": ["shard"]}}));
        let program = index.has_program.then(ledger::program_step);
        let steps: Vec<_> = [filter, explode, program].into_iter().flatten().collect();
        if !steps.is_empty() {
            entry["flow"] = steps.into();
        }
        entry
    }

    fn node_json(&self, node: &Node) -> Value {
        let mut json = json!({"table": self.tables[node.table].name, "columns": node.columns});
        if node.fallible {
            let columns = json["columns"].as_array_mut().unwrap();
            columns.push(json!({"name": "whole", "sql": "ratio::int"}));
        }
        if node.has_notes {
            json["columns"].as_array_mut().unwrap().push(json!("notes"));
            json["transform"] = json!({"mapping": {"notes": {"type": "text"}}});
        }
        if let Some(condition) = node.condition {
            json["where"] = json!(condition);
        }
        if !node.children.is_empty() {
            json["children"] = node
                .children
                .iter()
                .map(|child| self.child_json(child))
                .collect();
        }
        json
    }

    fn link_json(&self, link: &Link) -> Value {
        let name = &self.tables[link.table].name;
        if link.inferred && link.condition.is_none() {
            return json!(name);
        }
        let pairs = |[own, other]: &[Vec<String>; 2]| {
            (!link.inferred)
                .then(|| Value::from_iter(own.iter().cloned().zip(other.iter().cloned())))
        };
        json!({"table": name, "where": link.condition, "parent": pairs(&link.up), "child": pairs(&link.down)})
    }

    fn child_json(&self, child: &Child) -> Value {
        let mut json = self.node_json(&child.node);
        json["label"] = json!(child.label);
        json["required"] = json!(child.required);
        json["relationship"] = json!({
            "recursive": child.recursive,
            "type": if child.form == Form::One { "one_to_one" } else { "one_to_many" },
            "variant": if child.scalar { "scalar" } else { "object" },
        });
        let relationship = &mut json["relationship"];
        match &child.join {
            Join::Columns { inferred: true, .. } => {}
            Join::Columns { parent, child, .. } => {
                relationship["foreign_key"] = json!({"parent": parent, "child": child})
            }
            Join::Array(column) => {
                relationship["foreign_key"] = json!({"parent": column, "child": "key_z"})
            }
            Join::Through(link) => relationship["through_tables"] = json!([self.link_json(link)]),
        }
        if child.form == Form::Top {
            json["order_by"] = json!("n DESC");
            json["limit"] = json!(2);
        } else if child.form == Form::Aggregate {
            json.as_object_mut().unwrap().remove("columns");
            json["aggregate"] = json!({"count": "count(*)", "total": "sum(amount)"});
        }
        json
    }
}

impl Node {
    /// Only nodes whose every row is in the document, since any other row may or may not be read.
    fn make_fallible(&mut self, rng: &mut StdRng) {
        self.fallible = rng.random_bool(0.7);
        for child in &mut self.children {
            let drops_rows =
                child.recursive || child.node.children.iter().any(|below| below.required);
            if child.form == Form::Many && !child.scalar && !drops_rows {
                child.node.make_fallible(rng);
            }
        }
    }
}

impl Id {
    /// Of the key, or of columns that change, can be null, and now and then are the same in two rows.
    fn random(rng: &mut StdRng, table: &Table) -> Self {
        let columns = match rng.random_bool(0.5) {
            true => table.key_columns(),
            false => vec!["amount".to_owned(), "shard".to_owned()],
        };
        let prefix = format!("e{}:", rng.random::<u32>());
        Self { prefix, columns }
    }
}

impl Index {
    fn random(rng: &mut StdRng, suffix: &'static str, mut root: Node) -> Self {
        root.columns.push("shard".to_owned());
        let is_list_of_objects =
            |child: &&Child| matches!(child.form, Form::Many | Form::Top) && !child.scalar;
        let list = root.children.iter().find(is_list_of_objects);
        let exploded = list
            .filter(|_| rng.random_bool(0.35))
            .map(|child| child.label.clone());
        let has_program = rng.random_bool(0.2);
        root.has_notes = !has_program && rng.random_bool(0.5);
        Self {
            suffix,
            root,
            id: None,
            routed: rng.random_bool(0.3),
            filtered: rng.random_bool(0.25),
            exploded,
            has_program,
        }
    }
}
