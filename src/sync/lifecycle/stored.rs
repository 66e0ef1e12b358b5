//! What the engine holds under one index name.

use std::collections::HashMap;

use super::in_place;
use crate::plan::definition_hash;
use crate::postgres::facts::Origin;
use crate::search::Cluster;
use crate::search::client::Error;
use crate::search::generation::{self, Index, Label};
use crate::search::state::{self, Checkpoint};
use crate::sync::assignment::{Assignment, Outline};

#[derive(Default)]
pub struct Stored {
    pub indices: Vec<Index>,
    /// By generation.
    pub checkpoints: HashMap<String, Checkpoint>,
}

impl Stored {
    pub async fn fetch(
        cluster: &Cluster,
        assignment: &Assignment,
        index: &str,
    ) -> Result<Stored, Error> {
        let (indices, outputs) = (
            generation::find(cluster, index).await?,
            outputs_of(assignment, index),
        );
        let ours = indices
            .iter()
            .filter(|found| found.label.is_some())
            .map(|found| found.name.clone());
        let names: Vec<String> = ours
            .chain(in_place::possible_names(
                index,
                &assignment.database,
                &outputs,
                &indices,
            ))
            .collect();
        let checkpoints = state::checkpoints(cluster, &names).await?;
        let checkpoints = names
            .into_iter()
            .zip(checkpoints)
            .filter_map(|(name, checkpoint)| Some((name, checkpoint?)));
        Ok(Stored {
            indices,
            checkpoints: checkpoints.collect(),
        })
    }

    pub fn searched<'a>(&'a self, index: &'a str) -> impl Iterator<Item = &'a Index> {
        self.indices
            .iter()
            .filter(move |found| found.is_searched_as(index))
    }

    /// What our state knows each output by when it writes into an index not of our making.
    pub fn in_place_names(&self, assignment: &Assignment, index: &str) -> Vec<String> {
        in_place::names(
            index,
            &assignment.database,
            &outputs_of(assignment, index),
            &self.checkpoints,
        )
    }

    /// The checkpoints that a session on the database at `origin` keeps current.
    pub fn followed(
        &self,
        assignment: &Assignment,
        index: &str,
        origin: &Origin,
    ) -> Vec<&Checkpoint> {
        let in_place = self.in_place_names(assignment, index);
        let is_followed = |(name, checkpoint): &(&String, &Checkpoint)| {
            checkpoint.origin.is_same_database(origin)
                && (checkpoint.in_place.is_none() || in_place.contains(name))
        };
        self.checkpoints
            .iter()
            .filter(is_followed)
            .map(|(_, checkpoint)| checkpoint)
            .collect()
    }
}

fn outputs_of<'a>(assignment: &'a Assignment, index: &'a str) -> Vec<&'a Outline> {
    assignment.outlines_of(index).collect()
}

/// The hash of the definition that a generation was built from.
pub fn definition_of(label: &Label) -> String {
    let definition = serde_json::from_str(&label.definition);
    definition
        .map(|definition| definition_hash(&definition))
        .unwrap_or_default()
}
