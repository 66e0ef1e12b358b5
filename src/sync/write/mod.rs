//! Brings the documents of some root keys up to date in every target of a feed.
//!
//! A batch claims its ids, reads, and writes with the WAL position of its read as the version. So
//! versions follow the order of reads, and an older write that is delayed inside the engine loses.
//! Nothing is ever resent from memory after a pause: a retry reads again.

mod claims;
mod listed;
mod odd_values;
mod outage;
mod target;

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;

use super::Error;
use super::build::{Built, BuiltOutput, Remaining};
use super::compare::{Comparison, Mode, Step};
use super::feed::Feed;
use super::shared::{Backoff, Shared};
use crate::postgres::Lsn;
use crate::problem::Problem;
use crate::search::bulk::{Failure, Operation};
use crate::search::client::Error as SearchError;
use crate::search::state::Rejected;
use crate::transform::Rejection;
pub use claims::Claims;
use outage::Doubt;
pub use target::Target;

pub const LARGEST_BULK: usize = 8 << 20;

/// Leaves room above each position, so that edits by hand do not outrank the next change.
pub fn version(position: Lsn) -> u64 {
    (position.0 << 8 | 1).min(i64::MAX as u64)
}

/// Returns once the engine has durably taken every document, or it is recorded as rejected.
pub async fn batch(
    shared: &Shared,
    feed: &Feed,
    keys: Vec<String>,
    mode: Mode,
) -> Result<(), Error> {
    let _claim = feed.claims.claim(keys.iter()).await;
    let (mut remaining, mut backoff) = (Remaining::new(keys), Backoff::default());
    let mut doubt = Doubt::default();
    while !feed.is_retired() {
        let targets: Vec<_> = feed.active().collect();
        let wanted: Vec<bool> = (0..feed.targets.len())
            .map(|output| targets.iter().any(|(active, _)| *active == output))
            .collect();
        let spares = !remaining.is_empty() && doubt.lasts(shared, feed, &wanted).await?;
        let built = match feed
            .builder
            .next(&shared.reader, &mut remaining, &wanted)
            .await
        {
            Ok(Some(built)) => built,
            Ok(None) => break,
            // A program that cannot run holds up its own feed only.
            Err(error @ Error::Problems(_)) => {
                backoff.after(error, shared).await?;
                Doubt::default()
                    .try_other_rows(shared, feed, &wanted)
                    .await?;
                continue;
            }
            Err(error) => return Err(error),
        };
        let outcomes = join_all(targets.iter().map(|(output, target)| {
            deliver(
                shared,
                target,
                &built,
                &built.outputs[*output],
                mode,
                spares,
            )
        }))
        .await;
        let (mut rows, mut cause) = (BTreeSet::new(), None);
        for (outcome, _) in outcomes
            .into_iter()
            .zip(&targets)
            .filter(|(_, (_, target))| !target.is_retired())
        {
            if let Err(unfinished) = outcome {
                if let (Error::Problems(_), Some(rows)) = (&unfinished.cause, &unfinished.rows) {
                    doubt.note(rows.iter().map(|row| &built.keys[*row]));
                }
                rows.extend(
                    unfinished
                        .rows
                        .unwrap_or_else(|| (0..built.keys.len()).collect()),
                );
                cause = Some(unfinished.cause);
            }
        }
        if let Some(cause) = cause {
            if rows.len() < built.keys.len() {
                backoff = Backoff::default();
            }
            remaining.again(
                rows.into_iter()
                    .map(|row| built.keys[row].clone())
                    .collect(),
            );
            drop(built);
            backoff.after(cause, shared).await?;
        }
    }
    Ok(())
}

struct Unfinished {
    /// Absent for all.
    rows: Option<BTreeSet<usize>>,
    cause: Error,
}

/// By row.
#[derive(Default)]
struct Troubles {
    rejected: BTreeMap<usize, Rejection>,
    /// Values that were left out.
    losses: BTreeMap<usize, Rejection>,
}

impl From<SearchError> for Unfinished {
    fn from(cause: SearchError) -> Unfinished {
        Unfinished {
            rows: None,
            cause: cause.into(),
        }
    }
}

pub fn passing(target: &Target, reason: &str) -> SearchError {
    SearchError::Refused {
        status: 503,
        kind: String::new(),
        reason: format!(
            "index {:?} took only part of a write: {reason}",
            target.index_name()
        ),
    }
}

/// If it `spares` them, live documents stay although a program has failed on their rows.
async fn deliver(
    shared: &Shared,
    target: &Target,
    built: &Built,
    output: &BuiltOutput,
    mode: Mode,
    spares: bool,
) -> Result<(), Unfinished> {
    let (cluster, generation, version) =
        (&shared.cluster, &target.generation, version(built.position));
    let Comparison {
        mut steps,
        mut relisted,
        losses,
    } = generation.compare(cluster, built, output, mode).await?;
    let mut troubles = Troubles {
        rejected: output.rejected.iter().cloned().collect(),
        losses: losses.into_iter().collect(),
    };
    let (mut spared, mut program_failure) = (BTreeSet::new(), None);
    if spares && !output.failed.is_empty() {
        spared = outage::live_rows(shared, target, output, &steps).await?;
        steps.retain(|step| !spared.contains(&step.row));
        relisted.retain(|(row, ..)| !spared.contains(row));
        for row in &spared {
            program_failure = troubles.rejected.remove(row);
        }
    }
    let (mut grown, mut shrunk) = (Vec::new(), Vec::new());
    for (row, before, now) in &relisted {
        let kept: BTreeSet<&str> = now.iter().copied().collect();
        let both: Vec<&str> = now
            .iter()
            .copied()
            .chain(
                before
                    .iter()
                    .map(String::as_str)
                    .filter(|suffix| !kept.contains(suffix)),
            )
            .collect();
        shrunk.extend(
            (both.len() > now.len() || both.len() == before.len()).then(|| (*row, now.clone())),
        );
        grown.extend((both.len() > before.len()).then(|| (built.ids[*row].as_str(), both)));
    }
    generation.lists.write(cluster, version, grown).await?;

    let (mut unfinished, cause) =
        apply(shared, target, &steps, version, mode, &mut troubles).await?;
    unfinished.extend(spared);
    let shrunk = shrunk
        .into_iter()
        .filter(|(row, _)| !unfinished.contains(row));
    generation
        .lists
        .write(
            cluster,
            version,
            shrunk
                .map(|(row, now)| (built.ids[row].as_str(), now))
                .collect(),
        )
        .await?;
    record(shared, target, built, troubles, &unfinished, mode).await?;
    let cause = match (program_failure, cause) {
        (Some(failure), _) => {
            let index = target.index_name();
            Problem::error(format!(
                "a document of {index:?} stays as it was: {}",
                failure.summary
            ))
            .into()
        }
        (None, Some(reason)) => passing(target, &reason).into(),
        (None, None) => return Ok(()),
    };
    Err(Unfinished {
        rows: Some(unfinished),
        cause,
    })
}

/// Gives the rows to try again, and why.
async fn apply(
    shared: &Shared,
    target: &Target,
    steps: &[Step<'_>],
    version: u64,
    mode: Mode,
    troubles: &mut Troubles,
) -> Result<(BTreeSet<usize>, Option<String>), SearchError> {
    // A copy under an older routing may share its shard with the new one, which must outrank it.
    let moves = |at: usize| {
        steps[at].source.is_none()
            && steps
                .get(at + 1)
                .is_some_and(|next| next.id == steps[at].id)
    };
    let operation = |at: usize| {
        let step = &steps[at];
        Operation {
            id: &step.id,
            routing: step.routing.as_deref(),
            version: Some(version - u64::from(moves(at))),
            source: step.source,
        }
    };
    let operations: Vec<Operation> = (0..steps.len()).map(operation).collect();
    let (mut unfinished, mut cause, mut unwanted) = (BTreeSet::new(), None, Vec::new());
    let odd_values::Sent { failures, losses } =
        odd_values::send(shared, target, &operations).await?;
    troubles
        .losses
        .extend(losses.into_iter().map(|(at, loss)| (steps[at].row, loss)));
    if let Some(pipeline) = target.generation.pipeline()
        && failures
            .iter()
            .any(|(_, failure)| matches!(failure, Failure::Rejected(_)))
        && !shared.cluster.has_pipeline(pipeline).await?
    {
        return Err(SearchError::Unfit(
            Problem::error(format!("the ingest pipeline {pipeline:?} does not exist"))
                .fix("create it"),
        ));
    }
    count(shared, target, &operations, &failures);
    for (at, failure) in failures {
        match failure {
            Failure::Passing(reason) => {
                drop((unfinished.insert(steps[at].row), cause.replace(reason)))
            }
            Failure::Dropped => unwanted.push(at),
            Failure::Rejected(mut rejection) => {
                if target.generation.explodes() {
                    rejection.detail = format!("item {:?}: {}", steps[at].id, rejection.detail);
                }
                troubles.rejected.entry(steps[at].row).or_insert(rejection);
                unwanted.push(at);
            }
        }
    }
    // What the engine would not take must not stay as it was before.
    unwanted.retain(|at| mode != Mode::Repair || steps[*at].found.is_some());
    let removals: Vec<Operation> = unwanted
        .iter()
        .map(|at| Operation {
            source: None,
            ..operations[*at]
        })
        .collect();
    for (at, failure) in target.send(shared, &removals).await? {
        unfinished.insert(steps[unwanted[at]].row);
        cause = Some(if let Failure::Passing(reason) = failure {
            reason
        } else {
            "a delete failed".to_owned()
        });
    }
    Ok((unfinished, cause))
}

fn count(
    shared: &Shared,
    target: &Target,
    operations: &[Operation],
    failures: &[(usize, Failure)],
) {
    let written = operations
        .iter()
        .filter(|operation| operation.source.is_some())
        .count();
    let failed_writes = failures
        .iter()
        .filter(|(at, _)| operations[*at].source.is_some())
        .count();
    let mut readings = shared.gauges.lock();
    let index = readings.index(target.index_name());
    index.written += written.saturating_sub(failed_writes) as u64;
    index.deleted +=
        (operations.len() - written).saturating_sub(failures.len() - failed_writes) as u64;
}

async fn record(
    shared: &Shared,
    target: &Target,
    built: &Built,
    Troubles {
        rejected,
        mut losses,
    }: Troubles,
    unfinished: &BTreeSet<usize>,
    mode: Mode,
) -> Result<(), SearchError> {
    losses.retain(|row, _| !rejected.contains_key(row));
    let troubled = rejected
        .iter()
        .chain(&losses)
        .map(|(row, rejection)| Rejected {
            generation: target.generation.name.clone(),
            id: built.ids[*row].clone(),
            key: built.keys[*row].clone(),
            reason: rejection.detail.clone(),
            summary: rejection.summary.clone(),
            is_partial: losses.contains_key(row),
        });
    let fine = (0..built.ids.len())
        .filter(|row| {
            !rejected.contains_key(row) && !losses.contains_key(row) && !unfinished.contains(row)
        })
        .map(|row| built.ids[row].as_str());
    let (version, troubled) = (version(built.position), troubled.collect());
    listed::record(
        &shared.cluster,
        target,
        version,
        troubled,
        fine,
        mode != Mode::Repair,
    )
    .await
}
