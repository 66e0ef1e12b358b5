//! Writes keys in the background, several batches at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::task::JoinSet;

use crate::sync::compare::Mode;
use crate::sync::feed::Feed;
use crate::sync::shared::Shared;
use crate::sync::{Error, write};

pub struct Batches {
    shared: Arc<Shared>,
    feed: Arc<Feed>,
    mode: Mode,
    /// The keys are all the root's, in order, so that a later session can go on after them.
    is_scan: bool,
    running: JoinSet<Result<u64, Error>>,
    /// By order of starting: each batch's last key and size, and whether it is written.
    started: BTreeMap<u64, (String, usize, bool)>,
    count: u64,
}

impl Batches {
    pub fn new(shared: &Arc<Shared>, feed: &Arc<Feed>, mode: Mode) -> Batches {
        Batches {
            shared: shared.clone(),
            feed: feed.clone(),
            mode,
            is_scan: false,
            running: JoinSet::new(),
            started: BTreeMap::new(),
            count: 0,
        }
    }

    pub fn of_scan(shared: &Arc<Shared>, feed: &Arc<Feed>, mode: Mode) -> Batches {
        Batches {
            is_scan: true,
            ..Batches::new(shared, feed, mode)
        }
    }

    /// Returns once the last of the keys has been started on.
    pub async fn push(&mut self, keys: Vec<String>) -> Result<(), Error> {
        let mut keys = keys.into_iter();
        while keys.len() > 0 {
            while self.running.len() >= self.shared.deployment.settings.concurrency
                && let Some(finished) = self.running.join_next().await
            {
                self.note(finished??);
            }
            let place = self.shared.background.clone().acquire_owned().await;
            // Under a rate limit, ten small batches a second are gentler than one large one.
            let paced = self
                .shared
                .deployment
                .settings
                .load_rate
                .map_or(usize::MAX, |rate| (rate as usize / 10).max(1));
            // A change queues in the engine behind our bulks, so they are kept short while changes come.
            let parts = if self.shared.has_recent_changes() {
                4
            } else {
                1
            };
            let batch: Vec<String> = keys
                .by_ref()
                .take(self.feed.builder.batch_size().div_ceil(parts).min(paced))
                .collect();
            self.shared.pace(batch.len()).await;
            let (shared, feed, mode, number) = (
                self.shared.clone(),
                self.feed.clone(),
                self.mode,
                self.count,
            );
            self.count += 1;
            self.started
                .insert(number, (batch[batch.len() - 1].clone(), batch.len(), false));
            self.running.spawn(async move {
                let _place = place;
                write::batch(&shared, &feed, batch, mode)
                    .await
                    .map(|()| number)
            });
            while let Some(finished) = self.running.try_join_next() {
                self.note(finished??);
            }
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<(), Error> {
        while let Some(finished) = self.running.join_next().await {
            self.note(finished??);
        }
        Ok(())
    }

    /// A scan resumes after the last batch that has no unwritten batch before it.
    fn note(&mut self, number: u64) {
        self.started
            .entry(number)
            .and_modify(|(_, _, is_written)| *is_written = true);
        while let Some(first) = self.started.first_entry().filter(|first| first.get().2) {
            let (last_key, size, _) = first.remove();
            if self.is_scan && self.mode == Mode::Repair {
                self.feed
                    .note_reconciled(|reconcile| reconcile.after = Some(last_key.clone()));
            }
            for (_, target) in self.feed.active().filter(|_| self.mode == Mode::Load) {
                if let Some(load) = &mut target.edit_record().load {
                    load.after = Some(last_key.clone());
                    load.done += size as u64;
                    load.total = load.total.max(load.done);
                }
            }
        }
    }
}
