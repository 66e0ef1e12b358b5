//! Notices what the stream does not show: changes to the catalog, to the indices, and new asks.
//! Any of them ends the session, so that the next one decides afresh.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::survey::{Assignment, Survey};
use super::{Reloader, is_meant_for};
use crate::plan::publishing::Change;
use crate::postgres::facts::Facts;
use crate::postgres::{self, catalog, planning, setup};
use crate::problem::any_error;
use crate::schema::STATE_INDEX;
use crate::search::generation;
use crate::search::state::{self, Ask, Mailbox};
use crate::sync::Error;
use crate::sync::feed::{Feed, active_targets};
use crate::sync::shared::Shared;

pub const INTERVAL: Duration = Duration::from_secs(2);

pub async fn database(
    shared: Arc<Shared>,
    survey: Survey,
    waiting: Vec<Change>,
) -> Result<(), Error> {
    tokio::select! {
        // A fast shutdown waits for our stream, so it must be closed as soon as this connection is.
        () = shared.control.connection().closed() => Err(postgres::Error::transient("the connection to PostgreSQL was closed").into()),
        failed = poll_database(&shared, &survey, &waiting) => failed,
    }
}

async fn poll_database(shared: &Shared, survey: &Survey, waiting: &[Change]) -> Result<(), Error> {
    let (control, slot) = (&*shared.control, &survey.publication.name);
    // A name that is missing, a privilege or a lock has no catalog row of ours to watch.
    let has_unresolved =
        (survey.plans.iter()).any(|planned| planned.plan.is_none() || planned.follows_renames);
    let (mut facts, mut known) = (survey.facts.clone(), String::new());
    loop {
        {
            let mut readings = shared.gauges.lock();
            readings.lag_bytes = facts
                .position
                .0
                .saturating_sub(shared.progress.mark().done.0);
            readings.retained_bytes = facts.slot.as_ref().map_or(0, |slot| slot.retained_bytes);
        }
        tokio::time::sleep(INTERVAL).await;
        facts = Facts::load(control, slot).await?;
        let problems = facts.problems(slot);
        if any_error(&problems) {
            return Err(Error::Problems(problems));
        }
        let signature = catalog::signature(control, &survey.catalog).await?;
        if signature != known || has_unresolved {
            let now = planning::resolve_with(control, &survey.entries, &survey.options).await?;
            let both = || now.plans.iter().zip(&survey.plans);
            if both().any(|(now, then)| !now.is_locked && then.is_locked) {
                return Err(Error::Outdated("a table is no longer locked".to_owned()));
            }
            // A lock hides what the server would say to our statements, but not the tables.
            let is_partial = both().any(|(now, then)| now.is_locked && !then.is_locked);
            let is_same = setup::publication(control, slot).await? == survey.publication
                && match is_partial {
                    true => now.catalog.relations == survey.catalog.relations,
                    false => now.catalog.agrees_with(&survey.catalog),
                };
            if !is_same {
                return Err(Error::Outdated(
                    "the tables or their publication have changed".to_owned(),
                ));
            }
            known = if is_partial { String::new() } else { signature };
        }
        setup::attempt(control, waiting).await?;
    }
}

pub struct Engine {
    pub shared: Arc<Shared>,
    pub feeds: Arc<[Arc<Feed>]>,
    pub assignment: Arc<Assignment>,
    pub mailbox: Mailbox,
    /// The tokens of the asks that this session is working on.
    pub taken: Vec<String>,
    pub reloader: Reloader,
    pub is_daemon: bool,
}

impl Engine {
    pub async fn watch(self) -> Result<(), Error> {
        loop {
            tokio::time::sleep(INTERVAL).await;
            match async { self.check_indices().await.and(self.check_asks().await) }.await {
                Err(error @ Error::Search(_)) => self.shared.complain(&error),
                checked => checked?,
            }
        }
    }

    async fn check_indices(&self) -> Result<(), Error> {
        let _unchanging = self.shared.aliases.lock().await;
        let targets = active_targets(&self.feeds);
        let items = targets
            .iter()
            .filter(|target| target.generation.keeps_lists())
            .map(|target| generation::items_index(&target.generation.name));
        let hidden: Vec<(String, String)> = items
            .chain([STATE_INDEX.to_owned()])
            .map(|alias| (generation::hidden_name(&alias), alias))
            .collect();
        let names = targets
            .iter()
            .map(|target| &target.generation.index.name)
            .chain(hidden.iter().map(|(name, _)| name));
        let (cluster, names): (_, Vec<&str>) =
            (&self.shared.cluster, names.map(String::as_str).collect());
        let (found, identities) = tokio::try_join!(
            generation::aliases(cluster, &names),
            generation::identities(cluster, &names)
        )?;
        let has = |index: &str, alias: &str| {
            index == alias
                || found
                    .get(index)
                    .is_some_and(|aliases| aliases.iter().any(|known| known == alias))
        };
        let lost_target = targets.iter().find(|target| {
            let name = &target.generation.index.name;
            identities
                .get(name)
                .is_some_and(|uuid| *uuid != target.generation.index.uuid)
                || !found
                    .get(name)
                    .is_some_and(|aliases| target.has_write_alias_among(aliases))
                || (target.is_searched.load(Ordering::Relaxed) && !has(name, target.index_name()))
        });
        let lost_hidden = hidden
            .iter()
            .find(|(name, alias)| {
                !has(name, alias) || !has(name, &state::write_alias(cluster, alias))
            })
            .map(|(_, alias)| alias.as_str());
        match lost_target
            .map(|target| target.index_name())
            .or(lost_hidden)
        {
            Some(index) => Err(Error::Outdated(format!(
                "the index {index:?}, or an alias of it, is gone or replaced"
            ))),
            None => Ok(()),
        }
    }

    async fn check_asks(&self) -> Result<(), Error> {
        let cluster = &self.shared.cluster;
        let asks = self.mailbox.read(cluster).await?;
        let new: Vec<&Ask> = asks
            .iter()
            .filter(|ask| {
                self.is_daemon && ask.outcome.is_none() && !self.taken.contains(&ask.token)
            })
            .collect();
        if new.iter().any(|ask| !is_meant_for(ask, &self.assignment)) {
            // If the file has been edited to match, this ends the session and never returns.
            self.reloader.reload().await;
        }
        for ask in new
            .iter()
            .filter(|ask| !is_meant_for(ask, &self.assignment))
        {
            let refusal = format!(
                "the running pg2search defines {:?} otherwise; give it this schema file first, or stop it",
                ask.index
            );
            self.mailbox
                .answer(cluster, &ask.token, Err(refusal))
                .await?;
        }
        match new.iter().find(|ask| is_meant_for(ask, &self.assignment)) {
            Some(ask) => Err(Error::Outdated(format!(
                "another pg2search has asked for work on {:?}",
                ask.index
            ))),
            None => Ok(()),
        }
    }
}
