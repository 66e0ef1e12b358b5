//! Pages through keys, and writes them in the background, several batches at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::task::JoinSet;

use crate::document::Values;
use crate::plan::Plan;
use crate::plan::sql::Lookup;
use crate::postgres::reader::{Page, ReadError, Reader};
use crate::sync::compare::Mode;
use crate::sync::feed::Feed;
use crate::sync::shared::Shared;
use crate::sync::{Error, write};

/// Pages grow, because without a fitting index each one costs a scan.
const FIRST_PAGE: usize = 2000;
const LARGEST_PAGE: usize = 32_000;
const PAGE_BYTES: usize = 1 << 20;

/// What a lookup finds, in key order. Each page is read in a snapshot of its own; a row that moves
/// between two pages has a change in the stream.
pub struct Pages<'a> {
    plan: &'a Plan,
    lookup: &'a Lookup,
    values: Values,
    after: Option<String>,
    /// Absent after the last page.
    size: Option<usize>,
}

impl<'a> Pages<'a> {
    pub fn new(
        plan: &'a Plan,
        lookup: &'a Lookup,
        values: Values,
        after: Option<String>,
    ) -> Pages<'a> {
        Pages {
            plan,
            lookup,
            values,
            after,
            size: Some(FIRST_PAGE),
        }
    }

    /// Every root key after `after`.
    pub fn of_roots(plan: &'a Plan, after: Option<String>) -> Pages<'a> {
        Pages::new(plan, &plan.scan, Values::default(), after)
    }

    pub async fn next(&mut self, reader: &Reader) -> Result<Option<Vec<String>>, ReadError> {
        let Some(size) = self.size else {
            return Ok(None);
        };
        let page = self.after.as_deref().map_or(Page::First, Page::After);
        let mut found = reader
            .look_up(self.plan, self.lookup, &self.values, page, size)
            .await?;
        let may_grow = found.iter().map(String::len).sum::<usize>() * 2 <= PAGE_BYTES;
        self.size = (found.len() == size).then(|| {
            if may_grow {
                (size * 2).min(LARGEST_PAGE)
            } else {
                size
            }
        });
        self.after = found.last().cloned();
        found.dedup();
        Ok(Some(found).filter(|found| !found.is_empty()))
    }
}

pub struct Batches {
    shared: Arc<Shared>,
    feed: Arc<Feed>,
    mode: Mode,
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
            running: JoinSet::new(),
            started: BTreeMap::new(),
            count: 0,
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

    /// A load resumes after the last batch that has no unwritten batch before it.
    fn note(&mut self, number: u64) {
        self.started
            .entry(number)
            .and_modify(|(_, _, is_written)| *is_written = true);
        while let Some(first) = self.started.first_entry().filter(|first| first.get().2) {
            let (last_key, size, _) = first.remove();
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
