//! Has indices rebuilt or repaired by whichever process holds the slot: a running daemon, or else
//! this one. So there is never more than one writer.

use std::sync::Arc;

use futures_util::future::try_join_all;
use tokio_util::sync::CancellationToken;

use crate::postgres::facts::Facts;
use crate::problem::Problem;
use crate::search::Cluster;
use crate::search::state::{self, Job, JobQueue, Work};
use crate::sync::retry::patiently;
use crate::sync::supervisor::{Config, Goal, Supervisor};
use crate::sync::{Assignment, Deployment, Error};

/// Returns when the work on every selected index is done. After `stop` or a crash, whoever next
/// holds the slot goes on with it.
pub async fn perform(
    deployment: &Arc<Deployment>,
    selected: &[(Assignment, Vec<String>)],
    work: Work,
    hold: bool,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let cluster = patiently(|| Cluster::connect(&deployment.client)).await?;
    patiently(|| state::ensure(&cluster)).await?;
    let each = selected.iter().map(|(assignment, indices)| {
        in_database(
            deployment,
            &cluster,
            assignment,
            indices,
            (work, hold),
            stop,
        )
    });
    let failures: Vec<Problem> = try_join_all(each.collect::<Vec<_>>()).await?.concat();
    if failures.is_empty() {
        Ok(())
    } else {
        Err(Error::Problems(failures))
    }
}

async fn in_database(
    deployment: &Arc<Deployment>,
    cluster: &Cluster,
    assignment: &Assignment,
    indices: &[String],
    (work, hold): (Work, bool),
    stop: &CancellationToken,
) -> Result<Vec<Problem>, Error> {
    let slot = deployment.slot_name(&assignment.database);
    let control = deployment.control(&assignment.database).await?;
    let queue = JobQueue::new(&slot, &Facts::load(&control, &slot).await?.origin);
    let token = format!("{:016x}", rand::random::<u64>());
    let enqueue = |jobs: &mut Vec<Job>| {
        for index in indices {
            let job = Job {
                token: format!("{token} {index}"),
                index: index.clone(),
                work,
                hold,
                definitions: assignment.definitions_of(index),
                outcome: None,
            };
            let is_covered = |earlier: &Job| {
                earlier.outcome.is_none()
                    && earlier.definitions == job.definitions
                    && work == Work::Repair
                    && earlier.work != work
            };
            if !jobs.iter().any(is_covered) {
                jobs.retain(|earlier| earlier.index != *index);
                jobs.push(job);
            }
        }
    };
    patiently(|| queue.change(cluster, enqueue)).await?;
    deployment.hand_on(&assignment.database, control);
    loop {
        let config = Config::new(
            deployment,
            Arc::new(assignment.clone()),
            Goal::Jobs(indices.to_vec()),
        );
        Supervisor::new(config, stop.clone()).run().await?;
        let jobs = patiently(|| queue.read(cluster)).await?;
        let outcome = |index: &String| {
            jobs.iter()
                .find(|job| {
                    job.index == *index && job.definitions == assignment.definitions_of(index)
                })
                .map(|job| job.outcome.clone())
        };
        let replaced = || {
            Some(Err(
                "another bootstrap, with another definition, has taken this one's place".to_owned(),
            ))
        };
        // A tenant may have left meanwhile, and its index with it.
        let now = assignment.clone().expanded(deployment, true).await?;
        let outcomes: Option<Vec<Result<(), String>>> = indices
            .iter()
            .filter(|index| now.outlines_of(index).next().is_some())
            .map(|index| outcome(index).unwrap_or_else(replaced))
            .collect();
        match outcomes {
            Some(outcomes) => {
                return Ok(outcomes
                    .into_iter()
                    .filter_map(Result::err)
                    .map(Problem::error)
                    .collect());
            }
            None if stop.is_cancelled() => {
                return Err(Problem::error("stopped before the end")
                    .fix("run it again, or start the daemon, to go on from here")
                    .into());
            }
            // Someone asked again meanwhile, and their job stands for ours.
            None => {}
        }
    }
}
