//! Has indices rebuilt or repaired by whichever process holds the slot: a running daemon, or else
//! this one. So there is never more than one writer.

use std::sync::Arc;

use futures_util::future::try_join_all;
use tokio_util::sync::CancellationToken;

use crate::postgres::facts::Facts;
use crate::problem::Problem;
use crate::search::Cluster;
use crate::search::state::{self, Ask, Mailbox, Work};
use crate::sync::session::survey::Assignment;
use crate::sync::session::{Goal, Supervisor};
use crate::sync::{Deployment, Error, patiently};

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
    let mailbox = Mailbox::new(&slot, &Facts::load(&control, &slot).await?.origin);
    let token = format!("{:016x}", rand::random::<u64>());
    let ask_all = |asks: &mut Vec<Ask>| {
        for index in indices {
            let ask = Ask {
                token: format!("{token} {index}"),
                index: index.clone(),
                work,
                hold,
                definitions: assignment.definitions_of(index),
                outcome: None,
            };
            let is_covered = |earlier: &Ask| {
                earlier.outcome.is_none()
                    && earlier.definitions == ask.definitions
                    && work == Work::Repair
                    && earlier.work != work
            };
            if !asks.iter().any(is_covered) {
                asks.retain(|earlier| earlier.index != *index);
                asks.push(ask);
            }
        }
    };
    patiently(|| mailbox.change(cluster, ask_all)).await?;
    deployment.hand_on(&assignment.database, control);
    loop {
        Supervisor::new(
            deployment,
            Arc::new(assignment.clone()),
            Goal::Answer(indices.to_vec()),
            stop.clone(),
        )
        .run()
        .await?;
        let asks = patiently(|| mailbox.read(cluster)).await?;
        let outcome = |index: &String| {
            asks.iter()
                .find(|ask| {
                    ask.index == *index && ask.definitions == assignment.definitions_of(index)
                })
                .map(|ask| ask.outcome.clone())
        };
        let replaced = || {
            Some(Err(
                "another bootstrap, with another definition, has taken this one's place".to_owned(),
            ))
        };
        let outcomes: Option<Vec<Result<(), String>>> = indices
            .iter()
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
            // Someone asked again meanwhile, and their ask stands for ours.
            None => {}
        }
    }
}
