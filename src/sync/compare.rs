//! Works out which operations make an index hold a batch of built documents, and nothing else for
//! those rows.
//!
//! Usually that needs no look at the index. It does where a copy may lie under an older routing,
//! and where only the differences are wanted.
//!
//! The documents that a row has had are listed in a hidden index, before they are written, where
//! their ids do not tell: for exploded rows, and in an index that holds other people's documents.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::build::{Built, BuiltDocument, BuiltOutput, is_usable_id};
use crate::plan::hash;
use crate::search::client::Error;
use crate::search::fetch::{self, Copy};
use crate::search::generation::{self, Index};
use crate::search::{Cluster, state};
use crate::transform::FlowOutput;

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
    /// For listed rows whose documents change: the row, its listed suffixes, and its new ones.
    pub relisted: Vec<(usize, Vec<String>, Vec<&'a str>)>,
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
        let mut listed = if self.keeps_lists() {
            self.listed(cluster, built.ids.iter().map(String::as_str))
                .await?
        } else {
            Vec::new()
        };
        let (mut steps, mut relisted) = (Vec::with_capacity(output.documents.len()), Vec::new());
        let mut later = &output.documents[..];
        for (row, id) in built.ids.iter().enumerate() {
            let documents: &[BuiltDocument] = later
                .split_off(
                    ..later
                        .iter()
                        .take_while(|document| document.row == row)
                        .count(),
                )
                .unwrap_or_default();
            let step = |suffix: &str, document: Option<&'a BuiltDocument>| Step {
                row,
                id: if suffix.is_empty() {
                    Cow::Borrowed(id.as_str())
                } else {
                    Cow::Owned(format!("{id}{suffix}"))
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
            if let Some(before) = listed.get_mut(row).map(std::mem::take) {
                let now: Vec<&str> = documents
                    .iter()
                    .map(|document| document.suffix.as_str())
                    .collect();
                if before != now {
                    // A row's own id has been seen to above.
                    let kept: HashSet<&str> = now
                        .iter()
                        .copied()
                        .chain((!self.explodes()).then_some(""))
                        .collect();
                    steps.extend(
                        before
                            .iter()
                            .filter(|suffix| !kept.contains(suffix.as_str()))
                            .map(|suffix| step(suffix, None)),
                    );
                    relisted.push((row, before, now));
                }
            }
        }
        if matches!(mode, Mode::Repair | Mode::Verify)
            || (self.output.output.routing.is_some() && !is_new)
        {
            steps = self.against_copies(cluster, steps, mode).await?;
        }
        Ok(Comparison { steps, relisted })
    }

    async fn against_copies<'a>(
        &self,
        cluster: &Cluster,
        wanted: Vec<Step<'a>>,
        mode: Mode,
    ) -> Result<Vec<Step<'a>>, Error> {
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
        let mut steps = Vec::new();
        for mut step in wanted {
            let mut is_right = false;
            for copy in copies.remove(&*step.id).unwrap_or_default() {
                match step.source {
                    Some(source) if copy.routing.as_deref() == step.routing.as_deref() => {
                        is_right = if compares {
                            copy.source.is_some_and(|held| is_same(held.get(), source))
                        } else {
                            mode == Mode::Verify
                        };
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
        Ok(steps)
    }

    /// The suffixes of the items that each of these rows may have in the index.
    pub async fn listed(
        &self,
        cluster: &Cluster,
        ids: impl Iterator<Item = &str>,
    ) -> Result<Vec<Vec<String>>, Error> {
        #[derive(Deserialize)]
        struct Listing {
            items: Vec<String>,
        }
        let ids: Vec<String> = ids.map(hash).collect();
        let copies = fetch::get_hidden(cluster, &generation::items_index(&self.name), &ids).await?;
        let read = |copy: Copy| {
            Some((
                copy.id,
                serde_json::from_str::<Listing>(copy.source?.get())
                    .ok()?
                    .items,
            ))
        };
        let mut listings: HashMap<String, Vec<String>> =
            copies.into_iter().filter_map(read).collect();
        Ok(ids
            .iter()
            .map(|id| listings.remove(id).unwrap_or_default())
            .collect())
    }

    pub async fn list(
        &self,
        cluster: &Cluster,
        version: u64,
        listings: Vec<(&str, Vec<&str>)>,
    ) -> Result<(), Error> {
        let documents = listings.into_iter().map(|(id, items)| {
            (
                hash(id),
                (!items.is_empty()).then(|| json!({"items": items})),
            )
        });
        state::write(
            cluster,
            &generation::items_index(&self.name),
            Some(version),
            documents,
        )
        .await
    }
}

fn is_same(held: &str, wanted: &[u8]) -> bool {
    held.as_bytes() == wanted
        || serde_json::from_str::<Value>(held).is_ok_and(|held| {
            serde_json::from_slice::<Value>(wanted).is_ok_and(|wanted| held == wanted)
        })
}
