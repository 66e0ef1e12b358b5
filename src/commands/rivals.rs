//! Keeps a take-over from replacing an index that a daemon on another database is still feeding.
//!
//! Their locks cannot meet, so the only sign of the other is that its checkpoint is still being saved.

use std::time::Duration;

use tokio::time::Instant;
use tracing::info;

use crate::problem::Problem;
use crate::search::{Cluster, state};
use crate::sync::Assignment;
use crate::sync::Error;
use crate::sync::lifecycle::Survey;
use crate::sync::source::HEARTBEAT;

/// Generous, because the other's clock may differ from ours.
const RECENT_SECONDS: f64 = 300.0;
const POLL: Duration = Duration::from_millis(500);

pub async fn refuse(
    cluster: &Cluster,
    assignment: &Assignment,
    survey: &Survey,
) -> Result<(), Error> {
    let mut others = Vec::new();
    for (index, stored) in &survey.stored {
        for (found, label) in stored
            .indices
            .iter()
            .filter_map(|found| Some((found, found.label.as_ref()?)))
        {
            let is_partner = assignment
                .partners
                .contains(&(index.clone(), label.database.clone()));
            let checkpoint = stored.checkpoints.get(&found.name).filter(|checkpoint| {
                !is_partner && !checkpoint.origin.is_same_database(&survey.facts.origin)
            });
            others.extend(
                checkpoint
                    .filter(|checkpoint| state::now() - checkpoint.saved_at < RECENT_SECONDS)
                    .map(|checkpoint| (label, checkpoint.saved_at)),
            );
        }
    }
    let Some((first, _)) = others.first() else {
        return Ok(());
    };
    info!(
        index = first.index,
        "it was last fed from another database or server; making sure that this has stopped"
    );
    let names: Vec<String> = others
        .iter()
        .map(|(label, _)| label.generation.clone())
        .collect();
    let deadline = Instant::now() + HEARTBEAT + 3 * POLL;
    while Instant::now() < deadline {
        tokio::time::sleep(POLL).await;
        let mut checkpoints = others
            .iter()
            .zip(state::checkpoints(cluster, &names).await?);
        if let Some(((label, _), _)) = checkpoints.find(|((_, saved_at), checkpoint)| {
            checkpoint
                .as_ref()
                .is_some_and(|checkpoint| checkpoint.saved_at != *saved_at)
        }) {
            let message = format!(
                "a running pg2search is feeding the index {:?} from another database or server (database {:?})",
                label.index, label.database
            );
            return Err(Problem::error(message)
                .fix("pick another \"index\", or stop that one first")
                .into());
        }
    }
    Ok(())
}
