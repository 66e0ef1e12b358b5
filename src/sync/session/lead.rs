//! Becomes the one process that works on the slot, waiting as a standby while another does.

use std::time::Duration;

use tracing::{info, warn};

use super::survey::Assignment;
use super::{Goal, Supervisor};
use crate::postgres::control::Control;
use crate::postgres::facts::Facts;
use crate::postgres::leadership::{self, Lock};
use crate::postgres::{self, Lsn, Replication};
use crate::problem::Problem;
use crate::search::state::{self, Mailbox};
use crate::search::{Cluster, generation};
use crate::sync::Error;
use crate::sync::monitor::Role;

const STANDBY_POLL: Duration = Duration::from_millis(700);
/// The backend of a process that has just ended takes a moment to notice.
const QUICK_POLL: Duration = Duration::from_millis(40);
const QUICK_POLLS: u32 = 10;
/// An active process lets go for a moment between its sessions, and should get the slot back.
const FREE_POLLS_BEFORE_TAKEOVER: u32 = 2;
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
        let (mut held_polls, mut free_polls) = (0, 0);
        loop {
            let holders = leadership::holders(control, &locks).await?;
            let is_standby = held_polls > QUICK_POLLS;
            if holders.iter().all(Option::is_none) {
                free_polls += 1;
                if !is_standby || free_polls >= FREE_POLLS_BEFORE_TAKEOVER {
                    if is_standby {
                        info!(database, "taking over");
                        self.reloader.reload().await;
                    }
                    let mut replication = self.deployment.server.replicate(&database).await?;
                    let taken = tokio::time::timeout(
                        TAKE_PATIENCE,
                        leadership::take(&mut replication, locks[0], &locks[1..]),
                    );
                    if taken.await.map_err(|_| postgres::Error::silent())?? {
                        self.backend = Some(replication.backend_pid());
                        return Ok(Some(replication));
                    }
                }
            } else if let Some(pid) = self
                .backend
                .take()
                .filter(|pid| holders.contains(&Some(*pid)))
            {
                leadership::end_own_backend(control, pid).await?;
            } else {
                (held_polls, free_polls) = (held_polls + 1, 0);
                if held_polls == QUICK_POLLS + 1 {
                    self.stand_by(&holders)?;
                }
            }
            if is_standby
                && self
                    .is_reached_by_another(control, cluster, began_at)
                    .await?
            {
                return Ok(None);
            }
            tokio::time::sleep(if is_standby { STANDBY_POLL } else { QUICK_POLL }).await;
        }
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
        self.has_started = true;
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
            let generations = generation::find(cluster, index)
                .await?
                .into_iter()
                .map(|found| found.name);
            let names: Vec<String> = generations
                .chain([self.assignment.in_place_name(index, 0)])
                .collect();
            let records: Vec<_> = state::records(cluster, &names)
                .await?
                .into_iter()
                .flatten()
                .collect();
            is_busy |= records.is_empty()
                || records
                    .iter()
                    .any(|record| record.load.is_some() || record.needs_reconcile);
            self.gauges().lock().index(index).load = state::load_progress(records.iter());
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
