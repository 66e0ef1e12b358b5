//! Compares indices with the database, and changes nothing in them.

mod absent;
mod tally;
mod verifier;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use crate::postgres::control::Control;
use crate::postgres::reader::Reader;
use crate::problem::Problem;
use crate::search::Cluster;
use crate::search::generation::{self, Index};
use crate::sync::indexer::{Builder, Generation};
use crate::sync::lifecycle::{Intent, Survey};
use crate::sync::{Assignment, Deployment, Error, retry};
use verifier::Verifier;

/// How often a comparison starts over because the index was replaced meanwhile.
const MOST_RESTARTS: usize = 10;

#[derive(Debug, Default, Serialize)]
pub struct Drift {
    pub index: String,
    /// Rows of the root table.
    pub checked: u64,
    /// Rows that are listed as rejected, which is no drift while they still would be.
    pub rejected: u64,
    /// Rows that are listed as lacking a value, likewise.
    pub partial: u64,
    pub missing: Finding,
    pub extra: Finding,
    pub different: Finding,
    /// Documents that come out differently each time that they are built.
    pub uncompared: Finding,
    /// The engine does not give documents back as they were sent, so no contents were compared.
    pub presence_only: bool,
    /// It was built from another definition.
    pub outdated: bool,
    /// The tenants that cannot be read, and so were not compared.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread_tenants: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Finding {
    pub count: u64,
    pub examples: Vec<String>,
}

impl Drift {
    pub fn has_differences(&self) -> bool {
        self.missing.count + self.extra.count + self.different.count > 0
    }

    /// Whether it is wrong, or may be.
    pub fn is_drifted(&self) -> bool {
        self.has_differences()
            || self.uncompared.count > 0
            || self.outdated
            || !self.unread_tenants.is_empty()
    }
}

pub async fn verify(
    deployment: &Deployment,
    assignment: &Assignment,
    indices: &[String],
) -> Result<Vec<Drift>, Error> {
    let (database, cluster) = (
        assignment.database.as_str(),
        &Cluster::connect(&deployment.client).await?,
    );
    let control = deployment.control(database).await?;
    let mut survey = Survey::take(deployment, assignment, &control, Some(cluster)).await?;
    let reader = &Reader::new(
        &deployment.server,
        database,
        Arc::clone(&control),
        deployment.settings.concurrency + 2,
    );
    let mut drifts = Vec::new();
    for index in indices {
        for restarts in 0.. {
            let outcome = of_index(
                deployment, assignment, &survey, &control, reader, cluster, index,
            )
            .await;
            // What was found in a generation that has been swapped out, a 404 too, says nothing.
            let now = generation::find(cluster, index).await?;
            let is_replaced =
                searched(&now, index) != searched(&survey.stored[index].indices, index);
            if !is_replaced
                && !outcome
                    .as_ref()
                    .is_err_and(|error| retry::classify(error).is_routine())
            {
                drifts.push(outcome?);
                break;
            }
            if restarts == MOST_RESTARTS {
                outcome?;
                return Err(Error::Outdated(format!(
                    "the index {index:?} keeps being replaced"
                )));
            }
            survey = Survey::take(deployment, assignment, &control, Some(cluster)).await?;
        }
    }
    Ok(drifts)
}

fn searched<'a>(found: &'a [Index], index: &str) -> BTreeSet<&'a str> {
    let searched = found.iter().filter(|found| found.is_searched_as(index));
    searched.map(|found| found.uuid.as_str()).collect()
}

async fn of_index(
    deployment: &Deployment,
    assignment: &Assignment,
    survey: &Survey,
    control: &Control,
    reader: &Reader,
    cluster: &Cluster,
    index: &str,
) -> Result<Drift, Error> {
    let database = assignment.database.as_str();
    let mut drift = Drift {
        index: index.to_owned(),
        outdated: !survey
            .decide(deployment, assignment, index, Intent::default())
            .abandoned
            .is_empty(),
        ..Drift::default()
    };
    let found = survey.stored[index].indices.iter();
    let searched: Vec<_> = found.filter(|found| found.is_searched_as(index)).collect();
    for (ordinal, outline) in assignment.outlines_of(index).enumerate() {
        let planned = &survey.plans[outline.entry];
        let plan = planned
            .plan
            .clone()
            .ok_or_else(|| Error::Problems(planned.problems.clone()))?;
        let fitting = searched.iter().find(|found| {
            let built_from = found.label.as_ref().map(|label| &label.fingerprint);
            let amended = survey.amendments.get(&found.name).map(|it| &it.fingerprint);
            amended.or(built_from) == Some(&plan.fingerprints[outline.output])
        });
        let Some(found) = fitting.or(searched.first().filter(|_| searched.len() == 1)) else {
            let problem = Problem::error(format!(
                "no index {index:?} has been built from this definition"
            ))
            .at(&plan.entry.place);
            return Err(problem.fix("run `pg2search bootstrap`").into());
        };
        if fitting.is_none() && found.label.is_some() {
            drift.outdated = true;
        }
        let name = if found.label.is_some() {
            found.name.clone()
        } else {
            survey.stored[index]
                .in_place_names(assignment, index)
                .swap_remove(ordinal)
        };
        let generation =
            Generation::open(cluster, &name, found, &plan.outputs()[outline.output]).await?;
        let (builder, is_alone) = (
            Builder::new(plan),
            fitting.is_some() || assignment.is_sole_source(index),
        );
        Verifier {
            deployment,
            database,
            control,
            reader,
            cluster,
            builder,
            output: outline.output,
            generation,
            is_alone,
            is_of_plan: fitting.is_some(),
            is_reordered: found.label.as_ref().is_some_and(|label| label.is_reordered)
                || (survey.amendments.get(&found.name)).is_some_and(|it| it.reorders),
            trial: Default::default(),
        }
        .run(&mut drift)
        .await?;
    }
    Ok(drift)
}
