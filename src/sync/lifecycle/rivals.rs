//! Keeps us from replacing an index that a daemon on another server is still feeding.
//!
//! Their locks cannot meet, so the only sign of the other is that its checkpoint is still being saved.

use std::time::Duration;

use tokio::time::Instant;
use tracing::info;

use super::continuity::Continuity;
use super::survey::Survey;
use crate::postgres::facts::Origin;
use crate::problem::Problem;
use crate::search::Cluster;
use crate::search::state::{self, Checkpoint};
use crate::sync::assignment::Assignment;
use crate::sync::error::Error;
use crate::sync::source::HEARTBEAT;

/// Generous, because the other's clock may differ from ours.
const RECENT_SECONDS: f64 = 300.0;
const POLL: Duration = Duration::from_millis(500);

/// Before a take-over, which is the only way to replace another database's index.
pub async fn refuse_strangers(
    cluster: &Cluster,
    assignment: &Assignment,
    survey: &Survey,
) -> Result<(), Error> {
    let is_strangers = |index: &str, generation: &str, checkpoint: &Checkpoint| {
        let found = survey.stored[index]
            .indices
            .iter()
            .find(|found| found.name == generation);
        let label = found.and_then(|found| found.label.as_ref());
        !checkpoint.origin.is_same_database(&survey.facts.origin)
            && label.is_some_and(|label| {
                !assignment
                    .partners
                    .contains(&(index.to_owned(), label.database.clone()))
            })
    };
    refuse(cluster, survey, is_strangers).await
}

/// A server that was restored from a backup has the identity of its original. It is the successor
/// only if that is no longer followed, as it is not if we `last_followed` it ourselves.
pub async fn refuse_originals(
    cluster: &Cluster,
    survey: &Survey,
    last_followed: Option<&Origin>,
) -> Result<(), Error> {
    let (slot, here) = (survey.slot_state(), &survey.facts.origin);
    let is_originals = |index: &str, _: &str, checkpoint: &Checkpoint| {
        let (origin, mut found) = (&checkpoint.origin, survey.stored[index].indices.iter());
        origin.is_same_database(here)
            && origin.started != here.started
            && last_followed.is_none_or(|last| last.started != origin.started)
            && !found.any(|found| slot.continuity(Some(checkpoint), found) == Continuity::Whole)
    };
    refuse(cluster, survey, is_originals).await
}

/// Fails if a checkpoint that `is_anothers`, by index and generation, is saved again.
async fn refuse(
    cluster: &Cluster,
    survey: &Survey,
    is_anothers: impl Fn(&str, &str, &Checkpoint) -> bool,
) -> Result<(), Error> {
    let (mut names, mut last_saves) = (Vec::new(), Vec::new());
    for (index, stored) in &survey.stored {
        for (generation, checkpoint) in &stored.checkpoints {
            if state::now() - checkpoint.saved_at < RECENT_SECONDS
                && is_anothers(index, generation, checkpoint)
            {
                names.push(generation.clone());
                last_saves.push((index, checkpoint));
            }
        }
    }
    let Some((index, _)) = last_saves.first() else {
        return Ok(());
    };
    info!(
        index,
        "it was last fed from another database or server; making sure that this has stopped"
    );
    let deadline = Instant::now() + HEARTBEAT + 3 * POLL;
    while Instant::now() < deadline {
        tokio::time::sleep(POLL).await;
        for ((index, before), now) in last_saves
            .iter()
            .zip(state::checkpoints(cluster, &names).await?)
        {
            if now.is_some_and(|now| now.saved_at != before.saved_at && now.origin == before.origin)
            {
                let message = format!(
                    "a running pg2search is feeding the index {index:?} from another database or server"
                );
                return Err(Problem::error(message).fix("check PG_URL and ELASTICSEARCH_URL, pick another \"index\", or stop that one first").into());
            }
        }
    }
    Ok(())
}
