//! What a schema file asks of one database.

use std::collections::BTreeSet;

use crate::plan::{definition_hash, flow_alone, hash};
use crate::problem::{Place, any_error};
use crate::schema::Entry;
use crate::search::generation::Index;
use crate::transform::Program;

#[derive(Clone, Debug)]
pub struct Assignment {
    pub database: String,
    pub entries: Vec<Entry>,
    /// Every output of the entries, in order.
    pub outlines: Vec<Outline>,
    /// Other databases that the file feeds into the same indices, by index.
    pub partners: BTreeSet<(String, String)>,
    programs: Vec<Program>,
    /// The hash of each output's definition, with its keys in their order.
    spellings: BTreeSet<String>,
}

/// One output of the schema file, as far as it is known before any server is asked.
#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    /// A position in the assignment's entries.
    pub entry: usize,
    /// A position in that entry's outputs.
    pub output: usize,
    pub index: String,
    /// The hash of what makes its documents.
    pub definition: String,
    /// The entry's root table, as `schema.table`, and then its `id` if it has one.
    pub root: String,
}

/// What parts the two in [`Outline::root`], which is stored.
const BEFORE_ID: &str = " by id ";

fn root_of(entry: &Entry) -> String {
    let table = format!("{}.{}", entry.nodes.schema, entry.nodes.table);
    match &entry.id {
        Some(id) => [&table, BEFORE_ID, id].concat(),
        None => table,
    }
}

impl Outline {
    /// Whether it has the same `id` as the output with this `root`.
    pub fn makes_ids_like(&self, root: &str) -> bool {
        let [own, other] =
            [&self.root, root].map(|root| root.split_once(BEFORE_ID).map(|(_, id)| id));
        own == other
    }
}

impl Assignment {
    /// One for each database, in the order of the file.
    pub fn all(entries: &[Entry]) -> Vec<Assignment> {
        let mut all: Vec<Assignment> = Vec::new();
        for entry in entries {
            let at = all
                .iter()
                .position(|known| known.database == entry.database)
                .unwrap_or(all.len());
            if at == all.len() {
                let database = entry.database.clone();
                all.push(Assignment {
                    database,
                    entries: Vec::new(),
                    outlines: Vec::new(),
                    partners: BTreeSet::new(),
                    programs: Vec::new(),
                    spellings: BTreeSet::new(),
                });
            }
            let (assignment, flow) = (&mut all[at], flow_alone(entry));
            assignment
                .outlines
                .extend(
                    flow.outputs()
                        .iter()
                        .enumerate()
                        .map(|(output, made)| Outline {
                            entry: assignment.entries.len(),
                            output,
                            index: made.output.index.clone(),
                            definition: definition_hash(&made.definition),
                            root: root_of(entry),
                        }),
                );
            let spellings = flow
                .outputs()
                .iter()
                .map(|made| made.definition.to_string());
            (assignment.spellings).extend(spellings.map(|text| hash(&text)));
            assignment.programs.extend_from_slice(flow.programs());
            assignment.entries.push(entry.clone());
        }
        let fed: Vec<_> = all
            .iter()
            .flat_map(|one| {
                one.outlines
                    .iter()
                    .map(|outline| (outline.index.clone(), one.database.clone()))
            })
            .collect();
        for one in &mut all {
            one.partners = fed
                .iter()
                .filter(|(index, database)| {
                    *database != one.database && one.indices().contains(index.as_str())
                })
                .cloned()
                .collect();
        }
        all
    }

    pub fn indices(&self) -> BTreeSet<&str> {
        self.outlines
            .iter()
            .map(|outline| outline.index.as_str())
            .collect()
    }

    pub fn outlines_of<'a>(&'a self, index: &'a str) -> impl Iterator<Item = &'a Outline> {
        self.outlines
            .iter()
            .filter(move |outline| outline.index == index)
    }

    /// Whether one output of the whole file feeds `index`.
    pub fn is_sole_source(&self, index: &str) -> bool {
        self.outlines_of(index).count() == 1
            && !self.partners.iter().any(|(shared, _)| shared == index)
    }

    pub fn definitions_of(&self, index: &str) -> Vec<String> {
        let definitions: BTreeSet<String> = self
            .outlines_of(index)
            .map(|outline| outline.definition.clone())
            .collect();
        Vec::from_iter(definitions)
    }

    pub fn asks_the_same_as(&self, other: &Assignment) -> bool {
        (&self.database, &self.outlines, &self.partners)
            == (&other.database, &other.outlines, &other.partners)
    }

    /// The entry that a generation was built from, unless the file still has it word for word.
    pub fn former_entry(&self, index: &Index) -> Option<Entry> {
        let label = index.label.as_ref().filter(|label| {
            label.database == self.database && !self.spellings.contains(&hash(&label.definition))
        })?;
        let definition = serde_json::from_str(&label.definition).ok()?;
        let mut problems = Vec::new();
        let entry = Entry::read(&definition, &Place::default(), &mut problems)
            .filter(|_| !any_error(&problems))?;
        (flow_alone(&entry).outputs().len() == 1).then_some(entry)
    }

    /// What the engine stores is not trusted to name a program that the file does not.
    pub fn may_run(&self, programs: &[Program]) -> bool {
        programs
            .iter()
            .all(|program| self.programs.contains(program))
    }
}
