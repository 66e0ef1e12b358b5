//! Brings the documents of some root keys up to date in every target of a feed.
//!
//! A batch claims its ids, reads, and writes with the WAL position of its read as the version. So
//! versions follow the order of reads, and an older write that is delayed inside the engine loses.
//! Nothing is ever resent from memory after a pause: a retry reads again.

mod claims;
mod target;

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use tracing::{debug, warn};

use super::Error;
use super::build::{Built, BuiltOutput, Remaining};
use super::compare::{Comparison, Mode, Step};
use super::feed::Feed;
use super::shared::{Backoff, Shared};
use crate::postgres::Lsn;
use crate::problem::Problem;
use crate::search::bulk::{Failure, Operation};
use crate::search::client::Error as SearchError;
use crate::search::state::{self, Rejected};
use crate::transform::Rejection;
pub use claims::Claims;
pub use target::Target;

pub const LARGEST_BULK: usize = 8 << 20;
const MOST_LOGGED: usize = 20;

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
    while !feed.is_retired() {
        let targets: Vec<_> = feed.active().collect();
        let wanted: Vec<bool> = (0..feed.targets.len())
            .map(|output| targets.iter().any(|(active, _)| *active == output))
            .collect();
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
                continue;
            }
            Err(error) => return Err(error),
        };
        let outcomes = join_all(targets.iter().map(|(output, target)| {
            deliver(shared, target, &built, &built.outputs[*output], mode)
        }))
        .await;
        let (mut rows, mut cause) = (BTreeSet::new(), None);
        for (outcome, _) in outcomes
            .into_iter()
            .zip(&targets)
            .filter(|(_, (_, target))| !target.is_retired())
        {
            if let Err(unfinished) = outcome {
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
            backoff.after(cause.into(), shared).await?;
        }
    }
    Ok(())
}

struct Unfinished {
    /// Absent for all.
    rows: Option<BTreeSet<usize>>,
    cause: SearchError,
}

impl From<SearchError> for Unfinished {
    fn from(cause: SearchError) -> Unfinished {
        Unfinished { rows: None, cause }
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

async fn deliver(
    shared: &Shared,
    target: &Target,
    built: &Built,
    output: &BuiltOutput,
    mode: Mode,
) -> Result<(), Unfinished> {
    let (cluster, generation, version) =
        (&shared.cluster, &target.generation, version(built.position));
    let Comparison { steps, relisted } = generation.compare(cluster, built, output, mode).await?;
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

    let mut rejected: BTreeMap<usize, Rejection> = output.rejected.iter().cloned().collect();
    let (unfinished, cause) = apply(shared, target, &steps, version, &mut rejected).await?;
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
    record_rejections(shared, target, built, rejected, &unfinished).await?;
    match cause {
        Some(reason) => Err(Unfinished {
            rows: Some(unfinished),
            cause: passing(target, &reason),
        }),
        None => Ok(()),
    }
}

/// Gives the rows to try again, and why.
async fn apply(
    shared: &Shared,
    target: &Target,
    steps: &[Step<'_>],
    version: u64,
    rejected: &mut BTreeMap<usize, Rejection>,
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
    let failures = target.send(shared, &operations).await?;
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
    let written = operations
        .iter()
        .filter(|operation| operation.source.is_some())
        .count();
    let failed_writes = failures
        .iter()
        .filter(|(at, _)| operations[*at].source.is_some())
        .count();
    {
        let mut readings = shared.gauges.lock();
        let index = readings.index(target.index_name());
        index.written += written.saturating_sub(failed_writes) as u64;
        index.deleted +=
            (operations.len() - written).saturating_sub(failures.len() - failed_writes) as u64;
    }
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
                rejected.entry(steps[at].row).or_insert(rejection);
                unwanted.push(at);
            }
        }
    }
    // What the engine would not take must not stay as it was before.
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

async fn record_rejections(
    shared: &Shared,
    target: &Target,
    built: &Built,
    rejected: BTreeMap<usize, Rejection>,
    unfinished: &BTreeSet<usize>,
) -> Result<(), SearchError> {
    let (index, name) = (target.index_name(), &target.generation.name);
    let is_fine = |row: &usize| !rejected.contains_key(row) && !unfinished.contains(row);
    let cleared = target.maybe_rejected(
        (0..built.ids.len())
            .filter(is_fine)
            .map(|row| built.ids[row].as_str()),
    );
    for (row, rejection) in rejected.iter().take(MOST_LOGGED) {
        warn!(
            index,
            "rejected the document {:?}: {}", built.ids[*row], rejection.summary
        );
        debug!(index, "{:?}", rejection.detail);
    }
    if rejected.len() > MOST_LOGGED {
        warn!(
            index,
            "rejected {} more documents; `pg2search status` lists them",
            rejected.len() - MOST_LOGGED
        );
    }
    let listed = |(row, rejection): (usize, Rejection)| Rejected {
        generation: name.clone(),
        id: built.ids[row].clone(),
        key: built.keys[row].clone(),
        reason: rejection.detail,
        summary: rejection.summary,
    };
    let rejected: Vec<Rejected> = rejected.into_iter().map(listed).collect();
    // Remembered first: a write in doubt may have listed them.
    target.remember(&rejected, &[]);
    state::note_rejected(
        &shared.cluster,
        name,
        Some(version(built.position)),
        rejected,
        &cleared,
    )
    .await?;
    target.remember(&[], &cleared);
    Ok(())
}
