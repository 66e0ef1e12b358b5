//! Becomes the one process that works on the slot, waiting as a standby while another does.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::survey::Assignment;
use super::{Goal, Supervisor};
use crate::postgres::control::Control;
use crate::postgres::facts::Facts;
use crate::postgres::leadership::{self, Lock};
use crate::postgres::{self, Lsn, Replication};
use crate::problem::Problem;
use crate::search::Cluster;
use crate::search::state::{self, Mailbox, Record};
use crate::sync::monitor::Role;
use crate::sync::{Error, lifecycle};

const STANDBY_POLL: Duration = Duration::from_millis(700);
/// The backend of a process that has just ended takes a moment to notice.
const QUICK_POLL: Duration = Duration::from_millis(40);
const QUICK_POLLS: u32 = 10;
/// An active process lets go for a moment between its sessions, and should get the slot back.
const FREE_POLLS_BEFORE_TAKEOVER: u32 = 2;
/// Time for the process that should lead to restart.
const GIVING_WAY: Duration = Duration::from_secs(15);
const TAKE_PATIENCE: Duration = Duration::from_secs(15);

/// The slot's lock, and then each index's.
pub fn locks(slot: &str, cluster: &Cluster, assignment: &Assignment) -> Vec<Lock> {
    let indices = assignment
        .indices()
        .into_iter()
        .map(|index| Lock::index(&cluster.id, index));
    [Lock::slot(slot)].into_iter().chain(indices).collect()
}

/// Why a process cannot be the standby of those that hold its [`locks`].
pub fn conflict(slot: &str, assignment: &Assignment, holders: &[Option<i32>]) -> Option<Problem> {
    let (slot_holder, mut index_holders) = (
        holders[0],
        assignment.indices().into_iter().zip(&holders[1..]),
    );
    if let Some((index, _)) =
        index_holders.find(|(_, holder)| holder.is_some() && **holder != slot_holder)
    {
        let message =
            format!("a pg2search with another --name is already feeding the index {index:?}");
        return Some(Problem::error(message).fix("stop it, or run this one with the same --name"));
    }
    (slot_holder.is_some() && holders[1..].iter().all(Option::is_none)).then(|| {
        let message = format!("the slot {slot:?} is in use by another deployment, which has no index in common with this one");
        Problem::error(message).fix("give this one a --name of its own")
    })
}

impl Supervisor {
    /// Gives `None` if the process that leads has meanwhile reached our goal.
    pub(super) async fn lead(
        &mut self,
        control: &Control,
        cluster: &Cluster,
    ) -> Result<Option<Replication>, Error> {
        let (database, slot) = (self.assignment.database.clone(), self.slot_name());
        let locks = locks(&slot, cluster, &self.assignment);
        let began_at = Facts::load(control, &slot).await?.position;
        let (mut held_polls, mut free_polls, mut free_since) = (0, 0, Instant::now());
        let mut gives_way = false;
        loop {
            let holders = leadership::holders(control, &locks).await?;
            if holders.iter().all(Option::is_none) {
                free_polls += 1;
                if self.was_standby && free_polls == FREE_POLLS_BEFORE_TAKEOVER {
                    self.reloader.reload().await;
                    gives_way = gives_way || self.differs_from_live(cluster).await?;
                }
                let is_due = free_polls >= FREE_POLLS_BEFORE_TAKEOVER
                    && !(gives_way && free_since.elapsed() < GIVING_WAY);
                if (!self.was_standby || is_due)
                    && let Some(replication) = self.take(&locks).await?
                {
                    return Ok(Some(replication));
                }
            } else if let Some(pid) = self
                .backend
                .take()
                .filter(|pid| holders.contains(&Some(*pid)))
            {
                leadership::end_own_backend(control, pid).await?;
            } else {
                (held_polls, free_polls, free_since) = (held_polls + 1, 0, Instant::now());
                // The leader has a lock for each of its indices.
                gives_way = leadership::count_held(control, holders[0]).await? > locks.len();
                if held_polls == if self.was_standby { 1 } else { QUICK_POLLS + 1 }
                    && self.gauges().lock().role != Role::Standby
                {
                    self.stand_by(&holders)?;
                    if self.is_daemon() && (gives_way || self.differs_from_live(cluster).await?) {
                        warn!(
                            database,
                            "this standby's definitions differ from the live ones, so before it takes over it gives way for {} s to a process whose definitions match",
                            GIVING_WAY.as_secs()
                        );
                    }
                }
            }
            if self.was_standby
                && self
                    .is_reached_by_another(control, cluster, began_at)
                    .await?
            {
                return Ok(None);
            }
            tokio::time::sleep(if self.was_standby {
                STANDBY_POLL
            } else {
                QUICK_POLL
            })
            .await;
        }
    }

    async fn take(&mut self, locks: &[Lock]) -> Result<Option<Replication>, Error> {
        let database = &self.assignment.database;
        let mut replication = self.deployment.server.replicate(database).await?;
        let taken = tokio::time::timeout(
            TAKE_PATIENCE,
            leadership::take(&mut replication, locks[0], &locks[1..]),
        );
        if !taken.await.map_err(|_| postgres::Error::silent())?? {
            return Ok(None);
        }
        if std::mem::take(&mut self.was_standby) {
            info!(database, "taking over");
        }
        self.backend = Some(replication.backend_pid());
        Ok(Some(replication))
    }

    /// Whether leading would rebuild or remove something that is live.
    async fn differs_from_live(&self, cluster: &Cluster) -> Result<bool, Error> {
        let (assignment, mut has_any, mut differs) = (&self.assignment, false, false);
        for index in assignment.indices() {
            let stored = assignment.stored(cluster, index).await?;
            let built = |is_searched: bool| -> Vec<String> {
                let found = stored
                    .indices
                    .iter()
                    .filter(|found| found.is_searched_as(index) == is_searched);
                let labels = found.filter_map(|found| found.label.as_ref());
                labels
                    .filter(|label| label.database == assignment.database)
                    .map(lifecycle::definition_of)
                    .collect()
            };
            let (live, next, wanted) =
                (built(true), built(false), assignment.definitions_of(index));
            let in_place: Vec<String> = stored
                .records
                .values()
                .filter_map(|record| record.in_place.clone())
                .collect();
            has_any |= !live.is_empty() || !in_place.is_empty();
            differs |= wanted.iter().any(|definition| {
                ![&live, &next, &in_place]
                    .iter()
                    .any(|known| known.contains(definition))
            }) || (next.is_empty()
                && live.iter().any(|definition| !wanted.contains(definition)));
        }
        Ok(has_any && differs)
    }

    fn stand_by(&mut self, holders: &[Option<i32>]) -> Result<(), Error> {
        let (database, slot) = (&self.assignment.database, self.slot_name());
        match conflict(&slot, &self.assignment, holders) {
            Some(problem) if !self.has_started => return Err(problem.into()),
            Some(problem) => warn!(database, "standing by: {problem}"),
            None if matches!(self.goal, Goal::Follow) => info!(
                database,
                "standby: another pg2search is active on the slot {slot}"
            ),
            None => info!(
                database,
                "a running pg2search holds the slot {slot}, and does the work"
            ),
        }
        (self.has_started, self.was_standby) = (true, true);
        self.gauges().lock().role = Role::Standby;
        Ok(())
    }

    async fn is_reached_by_another(
        &self,
        control: &Control,
        cluster: &Cluster,
        began_at: Lsn,
    ) -> Result<bool, Error> {
        if matches!(self.goal, Goal::Follow) {
            return Ok(false);
        }
        let facts = Facts::load(control, &self.slot_name()).await?;
        let mut is_busy = false;
        for index in self.assignment.indices() {
            let stored = self.assignment.stored(cluster, index).await?;
            let in_place = self.assignment.in_place_names(index, &stored);
            let is_followed = |(name, record): &(&String, &Record)| {
                record.origin.is_same_database(&facts.origin)
                    && (record.in_place.is_none() || in_place.contains(name))
            };
            let records: Vec<&Record> = stored
                .records
                .iter()
                .filter(is_followed)
                .map(|(_, record)| record)
                .collect();
            is_busy |= records.is_empty()
                || records.iter().any(|record| {
                    record.trouble.is_none() && (record.load.is_some() || record.needs_reconcile)
                });
            self.gauges().lock().index(index).load = state::load_progress(records.into_iter());
        }
        match &self.goal {
            Goal::Answer(indices) => {
                let asks = Mailbox::new(&self.slot_name(), &facts.origin)
                    .read(cluster)
                    .await?;
                Ok(!asks
                    .iter()
                    .any(|ask| ask.outcome.is_none() && indices.contains(&ask.index)))
            }
            _ => Ok(!is_busy && facts.resumes_at() >= Some(began_at)),
        }
    }
}
