//! Gives rejected documents, and those that lack a value, another try.
//!
//! The cause may go without any change to the row: a plugin is corrected, a limit is raised, or
//! another row of a view is mended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Batches;
use crate::search::state::RejectedPages;
use crate::sync::Error;
use crate::sync::compare::Mode;
use crate::sync::feed::Feed;
use crate::sync::shared::Shared;
use crate::sync::write::Target;

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// A pause is at least this many times as long as the try before it.
const REST: u32 = 10;

pub async fn retry(shared: &Arc<Shared>, feed: &Arc<Feed>, target: &Target) -> Result<(), Error> {
    if target.listed.is_empty() || target.is_retired() {
        return Ok(());
    }
    let mut batches = Batches::new(shared, feed, Mode::Repair);
    let listed = async {
        let mut pages = RejectedPages::open(&shared.cluster, &target.generation.name).await?;
        while let Some(page) = pages.next().await? {
            batches
                .push(page.into_iter().map(|rejected| rejected.key).collect())
                .await?;
        }
        Ok(())
    };
    // Batches are never cut short, even when the listing is.
    let listed = listed.await;
    batches.finish().await.and(listed)
}

pub async fn retry_rejected(shared: &Arc<Shared>, feed: &Arc<Feed>) -> Result<(), Error> {
    for (_, target) in feed.active() {
        shared.persist(|| retry(shared, feed, target)).await?;
    }
    Ok(())
}

/// Tries them at a daemon's start, and then ever more rarely until another is listed.
pub async fn keep_retrying_rejected(shared: Arc<Shared>, feed: Arc<Feed>) -> Result<(), Error> {
    if !shared.is_daemon {
        return std::future::pending().await;
    }
    let mut pause = FIRST_PAUSE;
    loop {
        let started = Instant::now();
        retry_rejected(&shared, &feed).await?;
        let (ended, rest) = (
            Instant::now(),
            (started.elapsed() * REST).min(LONGEST_PAUSE),
        );
        while ended.elapsed() < pause.max(rest) {
            tokio::time::sleep(FIRST_PAUSE).await;
            if feed
                .active()
                .filter(|(_, target)| target.listed.take_growth())
                .count()
                > 0
            {
                pause = FIRST_PAUSE;
            }
        }
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
