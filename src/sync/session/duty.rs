//! Sees one index name through to its end state: waits for its loads, swaps its alias or holds the
//! rebuild, and answers whoever asked.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tracing::{error, info, warn};

use super::checkpoint::Checkpoints;
use super::targets::Opened;
use crate::problem::Problem;
use crate::search::generation::{self, Index};
use crate::search::state::{self, Ask, Hold, Mailbox, Work};
use crate::sync::Error;
use crate::sync::feed::Feed;
use crate::sync::lifecycle::hold::{self, Counts};
use crate::sync::lifecycle::{Action, Cutover, Decision, Policy};
use crate::sync::shared::Shared;
use crate::sync::write::Target;

/// Lets searches that began before the swap finish on the old generation.
const SEARCH_GRACE: Duration = Duration::from_millis(400);

pub struct Duty {
    pub decision: Decision,
    pub ask: Option<Ask>,
    /// The schema file has an index of its own by the name that a held rebuild would get.
    pub is_next_taken: bool,
    pub opened: Vec<Opened>,
    pub feeds: Vec<Arc<Feed>>,
}

impl Duty {
    pub fn is_repair(&self) -> bool {
        self.ask
            .as_ref()
            .is_some_and(|ask| ask.work == Work::Repair)
            && self.decision.blocked.is_none()
    }

    /// Lets a repair delete even the documents that we did not write.
    pub fn sweep_all(&self, sweeps_all: bool) {
        let written = self.targets(|action| action != Action::Retire);
        for target in written.iter().filter(|target| !target.generation.is_ours()) {
            target.sweeps_all.store(sweeps_all, Ordering::Relaxed);
        }
    }

    /// Gives the reason, if the index could not be brought to its end state.
    pub async fn run(
        self,
        shared: Arc<Shared>,
        checkpoints: Arc<Checkpoints>,
        mailbox: Mailbox,
    ) -> Result<Option<Problem>, Error> {
        let mut trouble = self.decision.blocked.clone();
        for feed in self.feeds_of(self.targets(|action| action.is_incoming() || self.is_repair())) {
            feed.until(|upkeep| upkeep.is_complete).await;
        }
        self.sweep_all(false);
        let mut replaced = None;
        if let Some(cutover) = &self.decision.cutover {
            for target in self.targets(Action::is_load) {
                shared
                    .persist(|| async {
                        Ok(generation::finish(&shared.cluster, &target.generation.index).await?)
                    })
                    .await?;
            }
            let hold = match cutover.policy {
                Policy::Swap => None,
                Policy::Hold(hold) => Some(hold),
                Policy::SwapUnlessShrunk => shared
                    .persist(|| self.count(&shared, cutover))
                    .await?
                    .hold(),
            };
            match hold {
                Some(hold) => {
                    trouble = Some(self.hold(&shared, hold).await?).filter(Problem::is_error)
                }
                None => {
                    self.swap(&shared, cutover).await?;
                    replaced = Some(cutover);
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
        if let Some(cutover) = replaced {
            self.drop_outgoing(&shared, cutover).await?;
        } else if self.decision.cutover.is_some()
            && self.decision.held().is_none()
            && shared.is_daemon
            && self.has_put_off_reconcile()
        {
            return Err(Error::Outdated(format!(
                "the live {:?} stays",
                self.decision.index
            )));
        }
        Ok(trouble)
    }

    fn has_put_off_reconcile(&self) -> bool {
        self.targets(|action| action == Action::Retire)
            .iter()
            .any(|target| target.record().revision.is_empty())
    }

    fn targets(&self, plays: impl Fn(Action) -> bool) -> Vec<&Arc<Target>> {
        self.opened
            .iter()
            .filter(|opened| plays(opened.action))
            .map(|opened| &opened.target)
            .collect()
    }

    fn feeds_of(&self, targets: Vec<&Arc<Target>>) -> Vec<&Arc<Feed>> {
        let is_among = |fed: &Arc<Target>| targets.iter().any(|target| Arc::ptr_eq(target, fed));
        self.feeds
            .iter()
            .filter(|feed| feed.active().any(|(_, fed)| is_among(fed)))
            .collect()
    }

    async fn count(&self, shared: &Shared, cutover: &Cutover) -> Result<Counts, Error> {
        let cluster = &shared.cluster;
        if cutover.outgoing.is_empty() {
            return Ok(Counts::default());
        }
        let names = |targets: Vec<&Arc<Target>>| -> Vec<String> {
            targets
                .iter()
                .map(|target| target.generation.index.name.clone())
                .collect()
        };
        let count = async |names: &[String]| {
            let mut sum = 0;
            for name in names {
                cluster.refresh(name).await?;
                sum += cluster.count(name).await?;
            }
            Ok::<_, Error>(sum)
        };
        let (incoming, retiring) = (
            self.targets(Action::is_incoming),
            self.targets(|action| action == Action::Retire),
        );
        let rejected = |targets: &[&Arc<Target>]| {
            targets
                .iter()
                .map(|target| target.rejected_count() as u64)
                .sum::<u64>()
        };
        let rejected = rejected(&incoming).saturating_sub(rejected(&retiring));
        let old: Vec<String> = cutover
            .outgoing
            .iter()
            .map(|index| index.name.clone())
            .collect();
        let (new, kept) = (
            names(incoming),
            names(self.targets(|action| action == Action::Keep)),
        );
        let (old, new, kept) = tokio::try_join!(count(&old), count(&new), count(&kept))?;
        Ok(Counts {
            live: kept + old,
            next: kept + new,
            rejected,
        })
    }

    async fn hold(&self, shared: &Shared, hold: Hold) -> Result<Problem, Error> {
        let (cluster, index) = (&shared.cluster, &self.decision.index);
        let (next, staying) = (
            generation::next_alias(index),
            self.targets(|action| action != Action::Retire),
        );
        let holders = generation::describe(cluster, &next).await?;
        if self.is_next_taken
            || holders.iter().any(|holder| {
                holder
                    .label
                    .as_ref()
                    .is_none_or(|label| label.index != *index)
            })
        {
            let names: Vec<&str> = staying
                .iter()
                .map(|target| target.generation.name.as_str())
                .collect();
            warn!(
                index,
                "the name {next:?} is taken, so search the held rebuild as {:?}",
                names.join(",")
            );
        } else {
            let add = |target: &&Arc<Target>| {
                generation::add_hidden(&target.generation.index.name, &next)
            };
            generation::change_aliases(cluster, &staying.iter().map(add).collect::<Vec<_>>())
                .await?;
        }
        for target in staying {
            let mut record = target.edit_record();
            (record.load, record.hold) = (None, Some(hold));
        }
        shared.gauges.lock().index(index).is_held = true;
        let problem = hold::problem(index, hold);
        match problem.is_error() {
            true => error!(index, "{problem}"),
            false => info!(index, "{problem}"),
        }
        Ok(problem)
    }

    async fn swap(&self, shared: &Shared, cutover: &Cutover) -> Result<(), Error> {
        let (cluster, index) = (&shared.cluster, &self.decision.index);
        let targets = self.targets(Action::is_incoming);
        let ours = targets.iter().filter(|target| target.generation.is_ours());
        let incoming: Vec<&Index> = ours.map(|target| &target.generation.index).collect();
        let changing = shared.aliases.lock().await;
        // As they are now: users may have added aliases during the load.
        let mut outgoing = match cutover.outgoing.is_empty() {
            true => Vec::new(),
            false => generation::find(cluster, index).await?,
        };
        outgoing.retain(|found| {
            found.is_searched_as(index) && cutover.outgoing.iter().any(|old| old.name == found.name)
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
        self.targets(|action| action == Action::Retire)
            .iter()
            .for_each(|target| target.retire());
        let mut rows = 0;
        for target in targets {
            target.is_searched.store(true, Ordering::Relaxed);
            rows += target.edit_record().load.take().map_or(0, |load| load.done);
        }
        drop(changing);
        shared.gauges.lock().index(index).is_searchable = true;
        info!(index, rows, "loaded, and searchable");
        Ok(())
    }

    async fn drop_outgoing(&self, shared: &Shared, cutover: &Cutover) -> Result<(), Error> {
        if !cutover.outgoing.is_empty() {
            tokio::time::sleep(SEARCH_GRACE).await;
        }
        for index in cutover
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
        let retired = self.targets(|action| action == Action::Retire);
        for target in retired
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
