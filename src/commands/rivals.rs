//! Keeps a take-over from replacing an index that a daemon on another database is still feeding.
//!
//! Their locks cannot meet, so the only sign of the other is that its record is still being saved.

use std::time::Duration;

use tokio::time::Instant;
use tracing::info;

use crate::problem::Problem;
use crate::search::{Cluster, state};
use crate::sync::Error;
use crate::sync::session::HEARTBEAT;
use crate::sync::session::survey::{Assignment, Survey};

/// Generous, because the other's clock may differ from ours.
const RECENT_SECONDS: f64 = 300.0;
const POLL: Duration = Duration::from_millis(500);

pub async fn refuse(
    cluster: &Cluster,
    assignment: &Assignment,
    survey: &Survey,
) -> Result<(), Error> {
    let mut others = Vec::new();
    for (index, standing) in &survey.standings {
        for (found, label) in standing
            .indices
            .iter()
            .filter_map(|found| Some((found, found.label.as_ref()?)))
        {
            let is_partner = assignment
                .partners
                .contains(&(index.clone(), label.database.clone()));
            let record = standing.records.get(&found.name).filter(|record| {
                !is_partner && !record.origin.is_same_database(&survey.facts.origin)
            });
            others.extend(
                record
                    .filter(|record| state::now() - record.saved_at < RECENT_SECONDS)
                    .map(|record| (label, record.saved_at)),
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
        let mut records = others.iter().zip(state::records(cluster, &names).await?);
        if let Some(((label, _), _)) = records.find(|((_, saved_at), record)| {
            record
                .as_ref()
                .is_some_and(|record| record.saved_at != *saved_at)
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
