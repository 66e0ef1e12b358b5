//! Sees one index name through to its end state: waits for its loads, swaps its alias, and answers
//! whoever asked.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tracing::{error, info};

use super::checkpoint::Checkpoints;
use super::course::{Course, Part};
use super::targets::Opened;
use crate::problem::Problem;
use crate::search::generation::{self, Index};
use crate::search::state::{self, Ask, Mailbox, Work};
use crate::sync::Error;
use crate::sync::feed::Feed;
use crate::sync::shared::Shared;
use crate::sync::write::Target;

/// Lets searches that began before the swap finish on the old generation.
const SEARCH_GRACE: Duration = Duration::from_millis(400);

/// Rebuilds that would have gutted their index, by index. They are not tried again unasked.
pub type Refusals = Arc<Mutex<HashMap<String, (Vec<String>, Problem)>>>;

pub struct Duty {
    pub course: Course,
    pub ask: Option<Ask>,
    pub is_sole_source: bool,
    pub opened: Vec<Opened>,
    pub feeds: Vec<Arc<Feed>>,
}

impl Duty {
    /// Gives the reason, if the index could not be brought to its end state.
    pub async fn run(
        self,
        shared: Arc<Shared>,
        checkpoints: Arc<Checkpoints>,
        mailbox: Mailbox,
        refusals: Refusals,
    ) -> Result<Option<Problem>, Error> {
        let mut trouble = self.course.trouble.clone();
        let loading = self.targets(|part| matches!(part, Part::Loading(_)));
        if self
            .ask
            .as_ref()
            .is_some_and(|ask| ask.work == Work::Repair)
            && trouble.is_none()
        {
            let written = self.targets(|part| part != Part::Outgoing);
            let foreign = || written.iter().filter(|target| !target.generation.is_ours());
            foreign().for_each(|target| {
                target
                    .sweeps_all
                    .store(self.is_sole_source, Ordering::Relaxed)
            });
            let feeds = self.feeds_of(written.clone());
            feeds.iter().for_each(|feed| feed.ask_reconcile());
            futures_util::future::join_all(feeds.iter().map(|feed| feed.settled())).await;
            foreign().for_each(|target| target.sweeps_all.store(false, Ordering::Relaxed));
        }
        for feed in self.feeds_of(loading.clone()) {
            feed.until(|upkeep| upkeep.is_complete).await;
        }
        let mut is_swapped = false;
        if !loading.is_empty() || !self.course.outgoing.is_empty() {
            for target in &loading {
                shared
                    .persist(|| async {
                        Ok(generation::finish(&shared.cluster, &target.generation.index).await?)
                    })
                    .await?;
            }
            match shared.persist(|| self.would_gut(&shared, &loading)).await? {
                Some(problem) => {
                    error!(index = self.course.index, "{problem}");
                    let fingerprints = loading
                        .iter()
                        .map(|target| target.record().fingerprint)
                        .collect();
                    refusals
                        .lock()
                        .unwrap()
                        .insert(self.course.index.clone(), (fingerprints, problem.clone()));
                    shared.gauges.lock().index(&self.course.index).is_troubled = true;
                    trouble = Some(problem);
                    self.abandon(&shared, &loading).await?;
                }
                None => {
                    self.swap(&shared, &loading).await?;
                    is_swapped = true;
                }
            }
            shared.persist(|| checkpoints.save(&shared)).await?;
        }
        if let Some(ask) = &self.ask {
            let outcome = trouble
                .as_ref()
                .map_or(Ok(()), |problem| Err(problem.to_string()));
            shared
                .persist(|| async {
                    Ok(mailbox
                        .answer(&shared.cluster, &ask.token, outcome.clone())
                        .await?)
                })
                .await?;
        }
        if is_swapped {
            self.drop_outgoing(&shared).await?;
        }
        Ok(trouble)
    }

    fn targets(&self, plays: impl Fn(Part) -> bool) -> Vec<&Arc<Target>> {
        self.opened
            .iter()
            .filter(|opened| plays(opened.part))
            .map(|opened| &opened.target)
            .collect()
    }

    fn feeds_of(&self, targets: Vec<&Arc<Target>>) -> Vec<&Arc<Feed>> {
        self.feeds
            .iter()
            .filter(|feed| {
                feed.active()
                    .any(|(_, fed)| targets.iter().any(|target| Arc::ptr_eq(target, fed)))
            })
            .collect()
    }

    /// A definition or mapping that is wrong for most rows must not replace a working index.
    async fn would_gut(
        &self,
        shared: &Shared,
        loading: &[&Arc<Target>],
    ) -> Result<Option<Problem>, Error> {
        if self.course.outgoing.is_empty()
            || loading.iter().all(|target| target.rejected_count() == 0)
        {
            return Ok(None);
        }
        let cluster = &shared.cluster;
        let (mut live, mut loaded) = (0, 0);
        for index in &self.course.outgoing {
            cluster.refresh(&index.name).await?;
            live += cluster.count(&index.name).await?;
        }
        for target in loading {
            loaded += cluster.count(&target.generation.index.name).await?;
        }
        let old: Vec<&str> = self
            .course
            .outgoing
            .iter()
            .map(|index| index.name.as_str())
            .collect();
        let new: Vec<&str> = loading
            .iter()
            .map(|target| target.generation.name.as_str())
            .collect();
        let ((before, _), (now, examples)) = (
            state::rejected(cluster, &old, 0).await?,
            state::rejected(cluster, &new, 1).await?,
        );
        if now.saturating_sub(before) <= loaded || loaded * 2 >= live {
            return Ok(None);
        }
        let example = examples.first().map_or(String::new(), |example| {
            format!(" (such as {:?}: {})", example.id, example.summary)
        });
        let message = format!(
            "the rebuild of {:?} rejected {now} documents{example} and took only {loaded}, where the live index has {live}, so the live index stays",
            self.course.index
        );
        Ok(Some(Problem::error(message).fix(
            "correct the mapping or the transforms, and bootstrap again",
        )))
    }

    async fn abandon(&self, shared: &Shared, loading: &[&Arc<Target>]) -> Result<(), Error> {
        for target in loading {
            let checking = shared.aliases.lock().await;
            target.retire();
            drop(checking);
            shared
                .persist(|| async {
                    Ok(state::drop_generation(&shared.cluster, &target.generation.name).await?)
                })
                .await?;
        }
        Ok(())
    }

    async fn swap(&self, shared: &Shared, loading: &[&Arc<Target>]) -> Result<(), Error> {
        let (cluster, index) = (&shared.cluster, &self.course.index);
        let incoming: Vec<&Index> = loading
            .iter()
            .filter(|target| target.generation.is_ours())
            .map(|target| &target.generation.index)
            .collect();
        let changing = shared.aliases.lock().await;
        // As they are now: users may have added aliases during the load.
        let mut outgoing: Vec<Index> = if self.course.outgoing.is_empty() {
            Vec::new()
        } else {
            generation::find(cluster, index).await?
        };
        outgoing.retain(|found| {
            found.is_searched_as(index)
                && self
                    .course
                    .outgoing
                    .iter()
                    .any(|old| old.name == found.name)
        });
        // A hidden index is still reached through its alias, so `books*` finds one copy throughout.
        let leaving: Vec<&str> = outgoing
            .iter()
            .filter(|old| old.label.is_some())
            .map(|old| old.name.as_str())
            .collect();
        generation::set_hidden(cluster, &leaving, true).await?;
        generation::swap(cluster, index, &incoming, &outgoing).await?;
        let visible = incoming
            .iter()
            .filter(|new| new.label.as_ref().is_some_and(|label| label.is_visible));
        let visible: Vec<&str> = visible.map(|new| new.name.as_str()).collect();
        generation::set_hidden(cluster, &visible, false).await?;
        self.targets(|part| part == Part::Outgoing)
            .iter()
            .for_each(|target| target.retire());
        let mut rows = 0;
        for target in loading {
            target.is_searched.store(true, Ordering::Relaxed);
            rows += target.edit_record().load.take().map_or(0, |load| load.done);
        }
        drop(changing);
        shared.gauges.lock().index(index).is_searchable = true;
        info!(index, rows, "loaded, and searchable");
        Ok(())
    }

    async fn drop_outgoing(&self, shared: &Shared) -> Result<(), Error> {
        if !self.course.outgoing.is_empty() {
            tokio::time::sleep(SEARCH_GRACE).await;
        }
        for index in self
            .course
            .outgoing
            .iter()
            .filter(|index| index.label.is_some())
        {
            shared
                .persist(|| async {
                    Ok(state::drop_generation(&shared.cluster, &index.name).await?)
                })
                .await?;
        }
        for target in self
            .targets(|part| part == Part::Outgoing)
            .into_iter()
            .filter(|target| !target.generation.is_ours())
        {
            shared
                .persist(|| async {
                    Ok(state::forget(&shared.cluster, &target.generation.name).await?)
                })
                .await?;
        }
        Ok(())
    }
}
