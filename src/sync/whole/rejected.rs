//! Gives rejected documents another try.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Batches;
use crate::search::state::{Rejected, RejectedPages};
use crate::sync::Error;
use crate::sync::build::is_unreadable;
use crate::sync::compare::Mode;
use crate::sync::feed::Feed;
use crate::sync::shared::Shared;
use crate::sync::write::Target;

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

pub async fn retry(
    shared: &Arc<Shared>,
    feed: &Arc<Feed>,
    target: &Target,
    is_wanted: fn(&Rejected) -> bool,
) -> Result<(), Error> {
    if target.rejected_count() == 0 || target.is_retired() {
        return Ok(());
    }
    let mut batches = Batches::new(shared, feed, Mode::Repair);
    let listed = async {
        let mut pages = RejectedPages::open(&shared.cluster, &target.generation.name).await?;
        while let Some(page) = pages.next().await? {
            batches
                .push(
                    page.into_iter()
                        .filter(is_wanted)
                        .map(|rejected| rejected.key)
                        .collect(),
                )
                .await?;
        }
        Ok(())
    };
    // Batches are never cut short, even when the listing is.
    let listed = listed.await;
    batches.finish().await.and(listed)
}

/// A read can fail on a row that is not the document's own, as inside a view. Correcting that row
/// then makes nothing dirty, so such documents are tried again, ever more rarely.
pub async fn keep_retrying_unreadable(shared: Arc<Shared>, feed: Arc<Feed>) -> Result<(), Error> {
    let mut pause = FIRST_PAUSE;
    loop {
        tokio::time::sleep(pause).await;
        let due: Vec<_> = feed
            .active()
            .filter(|(_, target)| target.has_unreadable.swap(false, Ordering::Relaxed))
            .collect();
        pause = if due.is_empty() {
            FIRST_PAUSE
        } else {
            (pause * 2).min(LONGEST_PAUSE)
        };
        for (_, target) in due {
            shared
                .persist(|| {
                    retry(&shared, &feed, target, |rejected| {
                        is_unreadable(&rejected.summary)
                    })
                })
                .await?;
        }
    }
}
