//! Looks at both servers for the entries of one database, and changes nothing. `check`, `status`,
//! `verify` and every session start from here.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures_util::future::try_join_all;

use crate::plan::catalog::{Catalog, Oid};
use crate::plan::publishing::{self, Publication};
use crate::plan::{Plan, definition_hash};
use crate::postgres::catalog::{self, Planned};
use crate::postgres::control::Control;
use crate::postgres::facts::Facts;
use crate::postgres::setup;
use crate::problem::{Place, Problem, any_error};
use crate::schema::Entry;
use crate::search::Cluster;
use crate::search::generation::{self, Index};
use crate::search::state::{self, Record};
use crate::sync::{Deployment, Error};
use crate::transform::{Field, Flow, Kind, Program};

/// What a schema file asks of one database.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub database: String,
    pub entries: Vec<Entry>,
    /// Every output of the entries, in order.
    pub outlines: Vec<Outline>,
    /// Other databases that the file feeds into the same indices, by index.
    pub partners: BTreeSet<(String, String)>,
    programs: Vec<Program>,
}

/// What is known of an output before any server is asked.
#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    pub entry: usize,
    pub output: usize,
    pub index: String,
    pub definition: String,
}

fn flow_alone(entry: &Entry) -> Flow {
    Flow::compile(entry, Field::new("", Kind::Unknown), &[], &mut Vec::new())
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
                        }),
                );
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

    /// What our state knows the `ordinal`th output by when it writes into an index not of our making.
    pub fn in_place_name(&self, index: &str, ordinal: usize) -> String {
        generation::name_from(index, &format!("{ordinal} {}", self.database))
    }

    /// The entry that a generation was built from, unless the file still has it. What the engine
    /// stores is not trusted to name a program that the file does not.
    fn former_entry(&self, index: &Index) -> Option<Entry> {
        let label = index.label.as_ref().filter(|label| {
            label.database == self.database && index.is_searched_as(&label.index)
        })?;
        let definition = serde_json::from_str(&label.definition).ok()?;
        if self
            .definitions_of(&label.index)
            .contains(&definition_hash(&definition))
        {
            return None;
        }
        let mut problems = Vec::new();
        let entry = Entry::read(&definition, &Place::default(), &mut problems)
            .filter(|_| !any_error(&problems))?;
        let flow = flow_alone(&entry);
        (flow.outputs().len() == 1
            && flow
                .programs()
                .iter()
                .all(|program| self.programs.contains(program)))
        .then_some(entry)
    }
}

/// What the engine holds under one index name.
#[derive(Default)]
pub struct Standing {
    pub indices: Vec<Index>,
    /// By generation.
    pub records: HashMap<String, Record>,
}

pub struct Survey {
    pub facts: Facts,
    pub publication: Publication,
    pub catalog: Catalog,
    pub empty_partitions: BTreeSet<Oid>,
    /// The assignment's entries, and after them the former entries of live generations.
    pub entries: Vec<Entry>,
    /// By entry. There is a plan only where it can be followed safely.
    pub plans: Vec<Planned>,
    /// The position in `entries` of each generation's former entry.
    former: HashMap<String, usize>,
    /// Empty if the engine was not asked.
    pub standings: BTreeMap<String, Standing>,
}

impl Survey {
    pub async fn take(
        deployment: &Deployment,
        assignment: &Assignment,
        control: &Control,
        cluster: Option<&Cluster>,
    ) -> Result<Survey, Error> {
        let slot = deployment.slot_name(&assignment.database);
        // The slot is read first: a running daemon saves its records before it moves the slot.
        let facts = Facts::load(control, &slot).await?;
        let indices = assignment.indices();
        let standings = cluster.into_iter().flat_map(|cluster| {
            indices
                .iter()
                .map(|index| standing(cluster, assignment, index))
        });
        let standings: BTreeMap<String, Standing> = try_join_all(standings.collect::<Vec<_>>())
            .await?
            .into_iter()
            .collect();
        let (mut entries, mut former) = (assignment.entries.clone(), HashMap::new());
        for index in standings.values().flat_map(|standing| &standing.indices) {
            if let Some(entry) = assignment.former_entry(index) {
                former.insert(index.name.clone(), entries.len());
                entries.push(entry);
            }
        }
        let publication = setup::publication(control, &slot).await?;
        let resolved = catalog::resolve(control, &entries).await?;
        let mut survey = Survey {
            facts,
            publication,
            empty_partitions: catalog::empty_partitions(control, &resolved.catalog).await?,
            catalog: resolved.catalog,
            entries,
            plans: resolved.plans,
            former,
            standings,
        };
        for at in 0..survey.plans.len() {
            if let Some(plan) = survey.plans[at].plan.clone() {
                let mut problems = publishing::hazards(&plan, &survey.catalog, &slot);
                problems.extend(publishing::forbidden(
                    &plan,
                    &survey.catalog,
                    &survey.publication,
                    survey.is_live(assignment, at),
                ));
                problems
                    .into_iter()
                    .for_each(|problem| survey.report(at, problem));
            }
        }
        survey.refuse_twins(assignment);
        Ok(survey)
    }

    pub fn report(&mut self, entry: usize, problem: Problem) {
        if problem.is_error() {
            self.plans[entry].plan = None;
        }
        self.plans[entry].problems.push(problem);
    }

    fn refuse_twins(&mut self, assignment: &Assignment) {
        for (at, outline) in assignment.outlines.iter().enumerate() {
            if assignment.outlines[..at].iter().any(|earlier| {
                (&earlier.index, &earlier.definition) == (&outline.index, &outline.definition)
            }) {
                let problem = Problem::error(format!(
                    "an earlier entry already puts these very documents into {:?}",
                    outline.index
                ));
                self.report(
                    outline.entry,
                    problem
                        .at(&assignment.entries[outline.entry].place)
                        .fix("remove one, or give it another \"index\""),
                );
            }
        }
    }

    /// Whether the engine already serves this entry as it is written, so that a problem with it
    /// comes from a change to the database and not from an edit.
    pub fn is_live(&self, assignment: &Assignment, entry: usize) -> bool {
        let is_served = |outline: &Outline| {
            self.standings.get(&outline.index).is_some_and(|standing| {
                let searched = standing
                    .indices
                    .iter()
                    .filter(|index| index.is_searched_as(&outline.index));
                let labels = searched.filter_map(|index| index.label.as_ref());
                let mut stored =
                    labels.filter_map(|label| serde_json::from_str(&label.definition).ok());
                stored.any(|definition| definition_hash(&definition) == outline.definition)
                    || standing
                        .records
                        .values()
                        .any(|record| record.in_place.as_ref() == Some(&outline.definition))
            })
        };
        assignment
            .outlines
            .iter()
            .filter(|outline| outline.entry == entry)
            .all(is_served)
    }

    pub fn former_plan(&self, generation: &str) -> Option<&Arc<Plan>> {
        self.plans[*self.former.get(generation)?].plan.as_ref()
    }

    pub fn usable_plans(&self) -> Vec<&Plan> {
        self.plans
            .iter()
            .filter_map(|planned| planned.plan.as_deref())
            .collect()
    }

    /// Whether the slot has to be made anew: it is invalid, or it holds changes from while there
    /// was no publication, which old servers choke on and new ones skip.
    pub fn is_slot_spoilt(&self) -> bool {
        let Some(slot) = self.facts.slot.as_ref().filter(|slot| slot.is_ours) else {
            return false;
        };
        let mut records = self
            .standings
            .values()
            .flat_map(|standing| standing.records.values());
        let is_of_earlier_publication = |record: &Record| {
            record.origin.is_same_database(&self.facts.origin)
                && record.publication != self.publication.oid
                && slot.confirmed <= Some(record.position)
        };
        slot.is_lost || self.publication.oid.is_none() || records.any(is_of_earlier_publication)
    }
}

async fn standing(
    cluster: &Cluster,
    assignment: &Assignment,
    index: &str,
) -> Result<(String, Standing), Error> {
    let indices = generation::find(cluster, index).await?;
    let mut names: Vec<String> = indices
        .iter()
        .filter(|found| found.label.is_some())
        .map(|found| found.name.clone())
        .collect();
    if names.len() < indices.len() {
        names.extend(
            (0..assignment.outlines_of(index).count())
                .map(|ordinal| assignment.in_place_name(index, ordinal)),
        );
    }
    let records = state::records(cluster, &names).await?;
    let records = names
        .into_iter()
        .zip(records)
        .filter_map(|(name, record)| Some((name, record?)))
        .collect();
    Ok((index.to_owned(), Standing { indices, records }))
}
