//! Does whatever set-up is missing in the database: publication first, then identities, then slot.

use std::time::{Duration, Instant};

use tracing::warn;

use super::Supervisor;
use super::survey::Survey;
use crate::plan::publishing::{self, Change};
use crate::postgres::control::Control;
use crate::postgres::facts::Facts;
use crate::postgres::waits::Wait;
use crate::postgres::{Replication, setup};
use crate::problem::{Problem, any_error};
use crate::search::Cluster;
use crate::sync::Error;

/// How long the set-up for one entry may hold up the live indices of the others.
const LOCK_PATIENCE: Duration = Duration::from_secs(4);

pub fn outstanding(survey: &Survey) -> Vec<Change> {
    let plans = survey.usable_plans();
    // Removals come first: a table that we cannot follow may be failing the application's writes.
    let removals = publishing::removals(&plans, &survey.catalog, &survey.publication)
        .filter(|_| !survey.has_locked());
    let changes = if plans.is_empty() {
        Vec::new()
    } else {
        publishing::changes(&plans, &survey.catalog, &survey.publication)
    };
    removals
        .into_iter()
        .chain(changes)
        .filter(|change| change.allowed)
        .collect()
}

impl Supervisor {
    /// Gives the survey after the set-up, and the changes that still wait for a lock.
    pub(super) async fn prepare(
        &mut self,
        control: &Control,
        cluster: &Cluster,
        replication: &mut Replication,
    ) -> Result<(Survey, Vec<Change>), Error> {
        let (slot, began, mut wait) = (self.slot_name(), Instant::now(), Wait::default());
        let mut attempts = 0;
        loop {
            let mut survey =
                Survey::take_promptly(&self.deployment, &self.assignment, control, Some(cluster))
                    .await?;
            let problems = survey.facts.problems(&slot);
            if any_error(&problems) {
                return Err(Error::Problems(problems));
            }
            // Making a slot would wait for the lock's holder anyway.
            if survey.has_locked() && survey.facts.resumes_at().is_none() {
                survey = Survey::take(&self.deployment, &self.assignment, control, Some(cluster))
                    .await?;
            }
            if survey.facts.slot.is_some() && (self.is_slot_stuck || survey.is_slot_spoilt()) {
                warn!(
                    database = self.assignment.database,
                    "the slot {slot} cannot give every change, so it is made anew and its indices are rebuilt"
                );
                setup::drop_slot(control, &slot).await?;
                self.is_slot_stuck = false;
                continue;
            }
            let mut changes = outstanding(&survey);
            if !changes.is_empty() {
                let Some(waiting) = setup::attempt(control, &changes).await? else {
                    attempts += 1;
                    if attempts > 5 {
                        return Err(Problem::error(format!(
                            "the set-up does not take effect: {}",
                            changes[0].sql
                        ))
                        .fix("see what else alters these tables")
                        .into());
                    }
                    continue;
                };
                if wait.is_due() {
                    warn!("{waiting}");
                }
                let has_live = (0..self.assignment.entries.len())
                    .any(|entry| survey.is_live(&self.assignment, entry))
                    || survey.entries.len() > self.assignment.entries.len();
                if !(self.is_daemon()
                    && has_live
                    && survey.facts.slot.is_some()
                    && began.elapsed() > LOCK_PATIENCE)
                {
                    tokio::time::sleep(setup::RETRY_PAUSE).await;
                    continue;
                }
                survey = Survey::take_promptly(
                    &self.deployment,
                    &self.assignment,
                    control,
                    Some(cluster),
                )
                .await?;
                changes = outstanding(&survey);
                self.hold_back_unready(&mut survey, &waiting);
            }
            if survey.publication.oid.is_none() {
                return Err(Error::Problems(
                    survey
                        .plans
                        .into_iter()
                        .flat_map(|planned| planned.problems)
                        .collect(),
                ));
            }
            if survey.facts.slot.is_none() {
                setup::create_slot(replication, control, &slot, survey.facts.version).await?;
                survey.facts = Facts::load(control, &slot).await?;
                survey
                    .standings
                    .values_mut()
                    .flat_map(|standing| standing.records.values_mut())
                    .for_each(|record| record.stale = true);
            }
            return Ok((survey, changes));
        }
    }

    fn hold_back_unready(&self, survey: &mut Survey, waiting: &str) {
        for entry in 0..survey.plans.len() {
            let Some(plan) = &survey.plans[entry].plan else {
                continue;
            };
            let missing = publishing::changes(&[plan], &survey.catalog, &survey.publication);
            let can_wait = survey.is_live(&self.assignment, entry)
                && publishing::can_wait(&missing, &survey.catalog, &survey.publication);
            if !missing.is_empty() && !can_wait {
                survey.report(entry, Problem::error(waiting));
            }
        }
    }
}
