//! Compares indices with the database, and changes nothing.

mod tally;
mod verifier;

use std::sync::Arc;

use serde::Serialize;

use crate::postgres::reader::Reader;
use crate::problem::Problem;
use crate::search::Cluster;
use crate::sync::build::Builder;
use crate::sync::compare::Generation;
use crate::sync::session::survey::{Assignment, Survey};
use crate::sync::{Deployment, Error};
use verifier::Verifier;

#[derive(Debug, Default, Serialize)]
pub struct Drift {
    pub index: String,
    /// Rows of the root table.
    pub checked: u64,
    /// Rows that are listed as rejected, which is not drift.
    pub rejected: u64,
    pub missing: Finding,
    pub extra: Finding,
    pub different: Finding,
    pub notes: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Finding {
    pub count: u64,
    pub examples: Vec<String>,
}

impl Drift {
    pub fn is_drifted(&self) -> bool {
        self.missing.count + self.extra.count + self.different.count > 0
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
    let survey = Survey::take(deployment, assignment, &control, Some(cluster)).await?;
    let reader = &Reader::new(
        &deployment.server,
        database,
        Arc::clone(&control),
        deployment.settings.concurrency + 2,
    );
    let mut drifts = Vec::new();
    for index in indices {
        let mut drift = Drift {
            index: index.clone(),
            ..Drift::default()
        };
        let searched: Vec<_> = survey.standings[index]
            .indices
            .iter()
            .filter(|found| found.is_searched_as(index))
            .collect();

        for (ordinal, outline) in assignment.outlines_of(index).enumerate() {
            let planned = &survey.plans[outline.entry];
            let plan = planned
                .plan
                .clone()
                .ok_or_else(|| Error::Problems(planned.problems.clone()))?;
            let fitting = searched.iter().find(|found| {
                found
                    .label
                    .as_ref()
                    .is_some_and(|label| label.fingerprint == plan.fingerprints[outline.output])
            });
            let Some(found) = fitting.or(searched.first().filter(|_| searched.len() == 1)) else {
                let problem = Problem::error(format!(
                    "no index {index:?} has been built from this definition"
                ))
                .at(&plan.entry.place);
                return Err(problem.fix("run `pg2search bootstrap`").into());
            };
            if fitting.is_none() && found.label.is_some() {
                drift
                    .notes
                    .push("it was built from another definition, so it needs a rebuild".to_owned());
            }
            let name = if found.label.is_some() {
                found.name.clone()
            } else {
                assignment.in_place_name(index, ordinal)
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
                control: &control,
                reader,
                cluster,
                builder,
                output: outline.output,
                generation,
                is_alone,
            }
            .run(&mut drift)
            .await?;
        }
        drifts.push(drift);
    }
    Ok(drifts)
}
