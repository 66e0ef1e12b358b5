//! Works out which operations make an index hold a batch of built documents, and nothing else for
//! those rows.
//!
//! Usually that needs no look at the index. It does where a copy may lie under an older routing,
//! and where only the differences are wanted.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::build::{Built, BuiltDocument, BuiltOutput, is_usable_id};
use super::dynamic::DynamicFields;
use super::lists::{Listed, Lists};
use crate::search::Cluster;
use crate::search::client::Error;
use crate::search::fetch::{self, Copy};
use crate::search::generation::Index;
use crate::transform::{FlowOutput, Rejection};

const GETS_A_REQUEST: usize = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Write every document, and delete those that are gone.
    Change,
    /// The same into a new generation, where the stream takes care of whatever it wrote.
    Load,
    /// Write what differs, and what cannot be compared.
    Repair,
    /// Find only what certainly differs.
    Verify,
}

/// One output's documents in one concrete index.
pub struct Generation {
    /// What our state knows it by; the index's own name if we made it.
    pub name: String,
    pub index: Index,
    pub output: FlowOutput,
    pub lists: Lists,
    pub has_dynamic_fields: bool,
    pub(super) dynamic: DynamicFields,
    /// Where a document may be: under no routing, or on any shard.
    routings: Vec<Option<String>>,
}

pub struct Step<'a> {
    pub row: usize,
    pub id: Cow<'a, str>,
    pub routing: Option<Cow<'a, str>>,
    /// Absent to delete.
    pub source: Option<&'a [u8]>,
    /// The version of the copy that was found, if any was looked for.
    pub found: Option<u64>,
}

pub struct Comparison<'a> {
    pub steps: Vec<Step<'a>>,
    /// For rows whose own list changes: the row, its listed suffixes, and its new ones.
    pub relisted: Vec<(usize, Vec<String>, Vec<&'a str>)>,
    /// Rows whose copy needs no step, but lacks values that the index cannot take.
    pub losses: Vec<(usize, Rejection)>,
}

impl Generation {
    pub async fn open(
        cluster: &Cluster,
        name: &str,
        index: &Index,
        output: &FlowOutput,
    ) -> Result<Generation, Error> {
        let routings = match output.output.routing {
            Some(_) => fetch::routing_of_each_shard(cluster, index)
                .await?
                .into_iter()
                .map(Some)
                .collect(),
            None => vec![None],
        };
        Ok(Generation {
            name: name.to_owned(),
            index: index.clone(),
            output: output.clone(),
            lists: Lists::of(name),
            has_dynamic_fields: output.kind.has_unlisted_fields(),
            dynamic: DynamicFields::default(),
            routings,
        })
    }

    pub fn is_ours(&self) -> bool {
        self.index.label.is_some()
    }

    pub fn explodes(&self) -> bool {
        self.output.explode_depth > 0
    }

    pub fn keeps_lists(&self) -> bool {
        self.explodes() || !self.is_ours()
    }

    pub fn pipeline(&self) -> Option<&str> {
        self.output
            .output
            .pipeline
            .as_deref()
            .or(self.index.pipeline.as_deref())
    }

    /// Whether the engine gives a document back as it was sent.
    pub fn is_comparable(&self) -> bool {
        self.index.keeps_source && self.pipeline().is_none()
    }

    pub async fn compare<'a>(
        &self,
        cluster: &Cluster,
        built: &'a Built,
        output: &'a BuiltOutput,
        mode: Mode,
    ) -> Result<Comparison<'a>, Error> {
        let is_new = mode == Mode::Load && self.is_ours();
        let rows = output.by_row(built.ids.len());
        let suffixes: Vec<Vec<&str>> = rows
            .iter()
            .filter(|_| self.keeps_lists())
            .map(|documents| {
                documents
                    .iter()
                    .map(|document| document.suffix.as_str())
                    .collect()
            })
            .collect();
        let ids = built.ids.iter().map(String::as_str);
        let mut listed = match (self.keeps_lists(), is_new) {
            (false, _) => Listed::default(),
            (true, false) => self.lists.read(cluster, ids).await?,
            (true, true) => self.lists.read_for_load(cluster, ids, &suffixes).await?,
        };
        let common = if is_new {
            Vec::new()
        } else {
            listed.common_suffixes()
        };
        let (mut steps, mut relisted) = (Vec::with_capacity(output.documents.len()), Vec::new());
        for (row, (id, documents)) in built.ids.iter().zip(rows).enumerate() {
            let step = |suffix: &str, document: Option<&'a BuiltDocument>| Step {
                row,
                id: if suffix.is_empty() {
                    Cow::Borrowed(id.as_str())
                } else {
                    Cow::Owned([id, suffix].concat())
                },
                routing: document
                    .and_then(|document| document.routing.as_deref())
                    .map(Cow::Borrowed),
                source: document.map(|document| output.json(document)),
                found: None,
            };
            steps.extend(
                documents
                    .iter()
                    .map(|document| step(&document.suffix, Some(document))),
            );
            if !self.explodes() && documents.is_empty() && !is_new && is_usable_id(id) {
                steps.push(step("", None));
            }
            let Some(now) = suffixes.get(row) else {
                continue;
            };
            let mut gone: Vec<&str> = common
                .iter()
                .map(String::as_str)
                .filter(|suffix| !now.contains(suffix))
                .collect();
            let before = std::mem::take(&mut listed.own[row]);
            let own: Vec<&str> = now
                .iter()
                .copied()
                .filter(|suffix| !listed.is_common(suffix))
                .collect();
            let is_relisted = before != own;
            if is_relisted && !before.is_empty() {
                // A row's own id has been seen to above.
                let settled: HashSet<&str> = now
                    .iter()
                    .chain(&gone)
                    .copied()
                    .chain((!self.explodes()).then_some(""))
                    .collect();
                gone.extend(
                    before
                        .iter()
                        .map(String::as_str)
                        .filter(|suffix| !settled.contains(suffix)),
                );
            }
            let usable = gone
                .into_iter()
                .map(|suffix| step(suffix, None))
                .filter(|step| is_usable_id(&step.id));
            steps.extend(usable);
            relisted.extend(is_relisted.then_some((row, before, own)));
        }
        let mut comparison = Comparison {
            steps,
            relisted,
            losses: Vec::new(),
        };
        if matches!(mode, Mode::Repair | Mode::Verify)
            || (self.output.output.routing.is_some() && !is_new)
        {
            self.against_copies(cluster, &mut comparison, mode).await?;
        }
        Ok(comparison)
    }

    async fn against_copies(
        &self,
        cluster: &Cluster,
        comparison: &mut Comparison<'_>,
        mode: Mode,
    ) -> Result<(), Error> {
        let wanted = std::mem::take(&mut comparison.steps);
        let compares = matches!(mode, Mode::Repair | Mode::Verify) && self.is_comparable();
        let mut copies: HashMap<String, Vec<Copy>> = HashMap::new();
        for some in wanted.chunks((GETS_A_REQUEST / self.routings.len()).max(1)) {
            let places: Vec<_> = some
                .iter()
                .flat_map(|step| {
                    self.routings
                        .iter()
                        .map(|routing| (&*step.id, routing.as_deref()))
                })
                .collect();
            for copy in fetch::get(cluster, &self.index.name, &places, compares).await? {
                copies.entry(copy.id.clone()).or_default().push(copy);
            }
        }
        let (Comparison { steps, losses, .. }, mut layout) = (comparison, None);
        for mut step in wanted {
            let mut is_right = false;
            for copy in copies.remove(&*step.id).unwrap_or_default() {
                match step.source {
                    Some(source) if copy.routing.as_deref() == step.routing.as_deref() => {
                        let held = copy.source.as_ref().map(|held| held.get());
                        is_right = match compares {
                            true => held.is_some_and(|held| is_same(held, source)),
                            false => mode == Mode::Verify,
                        };
                        if let Some(held) =
                            held.filter(|_| !is_right && self.may_leave_out_values())
                        {
                            let layout = match &mut layout {
                                Some(layout) => layout,
                                None => layout.insert(self.layout(cluster).await?),
                            };
                            let fitted = layout.fit(source);
                            is_right = is_same(held, fitted.json.as_bytes());
                            losses.extend(
                                fitted
                                    .loss()
                                    .filter(|_| is_right)
                                    .map(|loss| (step.row, loss)),
                            );
                        }
                        step.found = copy.version;
                    }
                    _ => steps.push(Step {
                        row: step.row,
                        id: step.id.clone(),
                        routing: copy.routing.map(Cow::Owned),
                        source: None,
                        found: copy.version,
                    }),
                }
            }
            steps.extend(Some(step).filter(|step| step.source.is_some() && !is_right));
        }
        Ok(())
    }
}

fn is_same(held: &str, wanted: &[u8]) -> bool {
    held.as_bytes() == wanted
        || serde_json::from_str::<Value>(held).is_ok_and(|held| {
            serde_json::from_slice::<Value>(wanted).is_ok_and(|wanted| held == wanted)
        })
}
