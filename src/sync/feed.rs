//! One plan and the generations that its documents go to.

use std::sync::Arc;

use tokio::sync::watch;

use super::build::Builder;
use super::stream::Deferred;
use super::write::{Claims, Target};
use crate::plan::Plan;
use crate::postgres::Lsn;
use crate::search::state::{Load, Reconcile};

pub struct Feed {
    pub builder: Builder,
    /// By output of the plan; another feed may serve the rest.
    pub targets: Vec<Option<Arc<Target>>>,
    pub claims: Claims,
    pub deferred: Deferred,
    /// Each round whose work on this feed is overdue holds a clone.
    pub overdue: Arc<()>,
    /// Commits before this are covered by the load.
    pub since: Lsn,
    /// Where the load goes on from, if there is one.
    pub load: Option<Load>,
    pub upkeep: watch::Sender<Upkeep>,
}

#[derive(Clone, Debug, Default)]
pub struct Upkeep {
    /// Reconciles are counted, so that one asked for while another runs is not lost.
    pub asked: u64,
    pub done: u64,
    /// The load, and whatever reconcile was due by its end, are over.
    pub is_complete: bool,
    /// The reconcile that is under way, and which count it answers.
    pub reconcile: Option<Reconcile>,
    pub answering: u64,
}

impl Upkeep {
    /// Where a later session would go on with the reconcile.
    pub fn progress(&self) -> Option<Reconcile> {
        let is_outdated = self.asked > self.answering;
        self.reconcile.clone().map(|reconcile| Reconcile {
            is_outdated,
            ..reconcile
        })
    }
}

impl Feed {
    pub fn new(plan: Arc<Plan>, targets: Vec<Option<Arc<Target>>>) -> Feed {
        let records: Vec<_> = targets
            .iter()
            .flatten()
            .map(|target| target.record())
            .collect();
        let reads_clock = plan.reads_clock;
        let is_due = records
            .iter()
            .any(|record| record.needs_reconcile || (reads_clock && record.load.is_none()));
        let agreed = records
            .iter()
            .all(|record| record.reconcile == records[0].reconcile);
        let reconcile = records
            .first()
            .and_then(|record| record.reconcile.clone())
            .filter(|_| is_due && agreed);
        let another = reconcile
            .as_ref()
            .is_some_and(|reconcile| reconcile.is_outdated);
        Feed {
            deferred: Deferred::default(),
            overdue: Arc::default(),
            builder: Builder::new(plan),
            claims: Claims::default(),
            since: records
                .iter()
                .map(|record| record.since)
                .min()
                .unwrap_or_default(),
            load: records.iter().find_map(|record| record.load.clone()),
            upkeep: watch::Sender::new(Upkeep {
                asked: u64::from(is_due) + u64::from(another),
                answering: u64::from(reconcile.is_some()),
                reconcile,
                ..Upkeep::default()
            }),
            targets,
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.builder.plan
    }

    /// The targets that are still written, with their outputs' positions.
    pub fn active(&self) -> impl Iterator<Item = (usize, &Arc<Target>)> {
        self.targets
            .iter()
            .enumerate()
            .filter_map(|(output, target)| {
                Some((
                    output,
                    target.as_ref().filter(|target| !target.is_retired())?,
                ))
            })
    }

    pub fn is_retired(&self) -> bool {
        self.active().next().is_none()
    }

    /// For logs.
    pub fn index_names(&self) -> String {
        self.active()
            .map(|(_, target)| target.index_name())
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub fn ask_reconcile(&self) {
        self.upkeep.send_modify(|upkeep| upkeep.asked += 1);
    }

    pub fn note_reconciled(&self, note: impl FnOnce(&mut Reconcile)) {
        self.upkeep
            .send_modify(|upkeep| upkeep.reconcile.as_mut().map_or((), note));
    }

    pub fn needs_reconcile(&self) -> bool {
        let upkeep = self.upkeep.borrow();
        upkeep.asked > upkeep.done
    }

    pub async fn until(&self, condition: impl Fn(&Upkeep) -> bool) {
        let _ = self.upkeep.subscribe().wait_for(condition).await;
    }

    /// Waits for the load, and for every reconcile that has been asked for so far.
    pub async fn settled(&self) {
        let asked = self.upkeep.borrow().asked;
        self.until(|upkeep| upkeep.is_complete && upkeep.done >= asked)
            .await;
    }
}

pub fn active_targets(feeds: &[Arc<Feed>]) -> Vec<&Arc<Target>> {
    feeds
        .iter()
        .flat_map(|feed| feed.active())
        .map(|(_, target)| target)
        .collect()
}
