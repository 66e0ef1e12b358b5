//! One session: set up, decide, and work until the goal is reached, a stop, or any change.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::task::JoinSet;
use tokio_postgres::error::SqlState;
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::checkpoint::Checkpoints;
use super::duty::Duty;
use super::survey::Survey;
use super::{Goal, Supervisor, is_meant_for, members, targets, watch};
use crate::postgres::{self, Lsn, Stream};
use crate::problem::{Problem, Severity};
use crate::schema::STATE_INDEX;
use crate::search::state::{self, Ask, Mailbox};
use crate::search::{Cluster, generation};
use crate::sync::feed::Feed;
use crate::sync::lifecycle::{Decision, Intent};
use crate::sync::monitor::Role;
use crate::sync::shared::Shared;
use crate::sync::{Error, stream, whole};

/// How long a stop waits for writes in flight, and then for the last checkpoint. Together
/// they stay within the ten seconds that Docker allows.
const DRAIN: Duration = Duration::from_secs(6);
const LAST_CHECKPOINT: Duration = Duration::from_secs(2);
/// An index that the engine would not create is tried again this often.
const CREATION_RETRY: Duration = Duration::from_secs(60);
const START_PATIENCE: Duration = Duration::from_secs(30);

struct Running {
    shared: Arc<Shared>,
    feeds: Arc<[Arc<Feed>]>,
    checkpoints: Arc<Checkpoints>,
    stream: Stream,
    /// These end only by failing.
    tasks: JoinSet<Result<(), Error>>,
    duties: JoinSet<Result<Option<Problem>, Error>>,
    began_at: Lsn,
    has_stream_failed: bool,
}

impl Running {
    /// Works until `goal` is reached or `stop`, and then finishes the changes in flight.
    async fn work(&mut self, goal: &Goal, stop: &CancellationToken) -> Result<(), Error> {
        let Running {
            shared,
            feeds,
            stream,
            tasks,
            duties,
            began_at,
            has_stream_failed,
            ..
        } = self;
        let ending = stop.child_token();
        let reach_goal = async {
            reach(goal, shared, feeds, duties, *began_at).await?;
            ending.cancel();
            std::future::pending().await
        };
        let out_of_time = async {
            ending.cancelled().await;
            tokio::time::sleep(DRAIN).await;
        };
        tokio::select! {
            followed = stream::follow(shared, feeds, stream, &ending) => followed.inspect_err(|_| *has_stream_failed = true),
            Some(failed) = tasks.join_next() => failed?,
            failed = reach_goal => failed,
            () = out_of_time => Ok(()),
        }
    }

    async fn close(mut self, is_database_up: bool) {
        self.tasks.shutdown().await;
        self.duties.shutdown().await;
        self.checkpoints.report(&self.shared);
        if is_database_up {
            // Without it the next session repeats the last second's work.
            let _ =
                tokio::time::timeout(LAST_CHECKPOINT, self.checkpoints.save(&self.shared)).await;
            self.stream.close().await;
        }
    }
}

async fn reach(
    goal: &Goal,
    shared: &Arc<Shared>,
    feeds: &[Arc<Feed>],
    duties: &mut JoinSet<Result<Option<Problem>, Error>>,
    began_at: Lsn,
) -> Result<(), Error> {
    let mut troubles = Vec::new();
    while let Some(finished) = duties.join_next().await {
        troubles.extend(finished??);
    }
    match goal {
        Goal::Follow => std::future::pending().await,
        Goal::Answer(_) => Ok(()),
        Goal::CatchUp => {
            while shared.progress.mark().done < began_at {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            for feed in feeds {
                feed.settled().await;
                whole::retry_rejected(shared, feed).await?;
                for (_, target) in feed.active() {
                    shared
                        .cluster
                        .refresh(&target.generation.index.name)
                        .await?;
                }
            }
            if troubles.is_empty() {
                Ok(())
            } else {
                Err(Error::Problems(troubles))
            }
        }
    }
}

impl Supervisor {
    pub(super) async fn session(&mut self) -> Result<(), Error> {
        let stop = self.stop.clone();
        let Some(Some(mut running)) = stop.run_until_cancelled(self.start()).await.transpose()?
        else {
            return Ok(());
        };
        let outcome = running.work(&self.goal, &stop).await;
        let failure = if let Err(Error::Postgres(error)) = &outcome {
            Some(error)
        } else {
            None
        };
        // The stream can never get past a change from while the publication did not exist.
        self.is_slot_stuck = running.has_stream_failed
            && failure.and_then(|error| error.code()) == Some(&SqlState::UNDEFINED_OBJECT);
        self.reached = running.checkpoints.reached(&running.shared);
        running.close(failure.is_none()).await;
        outcome
    }

    async fn start(&mut self) -> Result<Option<Running>, Error> {
        let (deployment, database, slot) = (
            self.deployment.clone(),
            self.assignment.database.clone(),
            self.slot_name(),
        );
        let (control, cluster) = tokio::try_join!(deployment.control(&database), async {
            Ok(Cluster::connect(&deployment.client).await?)
        })?;
        let Some(mut replication) = self.lead(&control, &cluster).await? else {
            return Ok(None);
        };
        self.gauges().lock().role = Role::Preparing;
        state::ensure(&cluster).await?;
        let (survey, waiting) = self.prepare(&control, &cluster, &mut replication).await?;
        let start = survey
            .facts
            .resumes_at()
            .ok_or_else(|| postgres::Error::transient(format!("the slot {slot} is not ready")))?;
        let mailbox = Mailbox::new(&slot, &survey.facts.origin);
        let cluster = state::with_own_aliases(&cluster, &mailbox);
        let (asks, ()) =
            tokio::try_join!(mailbox.read(&cluster), state::fence(&cluster, STATE_INDEX))?;
        let shared = Arc::new(Shared::new(
            &deployment,
            &database,
            control,
            cluster,
            start,
            survey.facts.encoding,
            self.is_daemon(),
        ));
        let assignment = self.assignment.clone();
        let indices = assignment.indices().into_iter();
        let (locked, free): (Vec<&str>, Vec<&str>) =
            indices.partition(|index| survey.is_locked(&self.assignment, index));
        let mut decided: Vec<_> = free
            .iter()
            .map(|index| self.decide(&survey, index, &asks))
            .collect();
        let was_blocked = decided
            .iter()
            .filter(|(decision, _)| decision.blocked.is_some())
            .count();
        // Creating an index takes the engine a while.
        let will_load = decided
            .iter()
            .any(|(decision, _)| decision.load_reason().is_some());
        let readers = if will_load {
            deployment.settings.concurrency + 1
        } else {
            0
        };
        let opening = decided.iter_mut().map(|(decision, ask)| {
            let members = members::members(&survey, &self.assignment, decision, ask.as_ref());
            targets::open(&shared, decision, members)
        });
        let (opened, ()) = tokio::join!(
            try_join_all(opening.collect::<Vec<_>>()),
            shared.reader.connect_ahead(readers)
        );
        let opened = opened?;
        let feeds = targets::feeds(opened.iter().flatten());
        let stream = tokio::time::timeout(START_PATIENCE, replication.start(&slot, &slot))
            .await
            .map_err(|_| postgres::Error::silent())??;
        // The slot keeps the changes of a locked index for the session that can read it.
        let feedback = locked.is_empty().then(|| stream.feedback());
        let checkpoints = Arc::new(Checkpoints::new(feeds.clone(), feedback));
        // The records must tell of every partition before its rows can reach a document.
        if feeds
            .iter()
            .any(|feed| feed.plan().unknown_partitions.is_some())
        {
            checkpoints.save(&shared).await?;
        }
        for index in &locked {
            warn!(
                index,
                "it waits for a table that is locked, while the other indices go on"
            );
        }
        let (mut tasks, mut duties) = (JoinSet::new(), JoinSet::new());
        if !locked.is_empty() {
            duties.spawn(std::future::pending());
        }
        if decided
            .iter()
            .filter(|(decision, _)| decision.blocked.is_some())
            .count()
            > was_blocked
        {
            tasks.spawn(async {
                tokio::time::sleep(CREATION_RETRY).await;
                Err(Error::Outdated(
                    "it is time to try creating an index again".to_owned(),
                ))
            });
        }
        let waits_for_lock = |ask: &&Ask| {
            locked.contains(&ask.index.as_str()) && is_meant_for(ask, &self.assignment)
        };
        let taken = decided
            .iter()
            .filter_map(|(_, ask)| ask.as_ref())
            .chain(asks.iter().filter(waits_for_lock));
        let engine = watch::Engine {
            shared: shared.clone(),
            feeds: feeds.clone(),
            assignment: self.assignment.clone(),
            mailbox: mailbox.clone(),
            taken: taken.map(|ask| ask.token.clone()).collect(),
            reloader: self.reloader.clone(),
            is_daemon: self.is_daemon(),
        };
        self.announce(&survey, &decided);
        let began_at = survey.facts.position;
        tasks.spawn(engine.watch());
        tasks.spawn(watch::database(shared.clone(), survey, waiting));
        let (saver, its_shared) = (checkpoints.clone(), shared.clone());
        tasks.spawn(async move {
            tokio::try_join!(
                saver.keep_saving(&its_shared),
                saver.keep_reporting(&its_shared)
            )
            .map(drop)
        });
        for ((decision, ask), opened) in decided.into_iter().zip(opened) {
            let is_next_taken = self
                .assignment
                .indices()
                .contains(generation::next_alias(&decision.index).as_str());
            let duty = Duty {
                decision,
                ask,
                is_next_taken,
                opened,
                feeds: feeds.to_vec(),
            };
            duty.sweep_all(
                duty.is_repair() && self.assignment.is_sole_source(&duty.decision.index),
            );
            duties.spawn(duty.run(shared.clone(), checkpoints.clone(), mailbox.clone()));
        }
        for feed in feeds.iter() {
            tasks.spawn(whole::keep_up(shared.clone(), feed.clone()));
            tasks.spawn(whole::keep_retrying_rejected(shared.clone(), feed.clone()));
            tasks.spawn(stream::work_off(shared.clone(), feed.clone()));
        }
        Ok(Some(Running {
            shared,
            feeds,
            checkpoints,
            stream,
            tasks,
            duties,
            began_at,
            has_stream_failed: false,
        }))
    }

    fn decide(&self, survey: &Survey, index: &str, asks: &[Ask]) -> (Decision, Option<Ask>) {
        let ask = asks.iter().find(|ask| {
            ask.index == index && ask.outcome.is_none() && is_meant_for(ask, &self.assignment)
        });
        let intent = Intent {
            ask,
            only_follows: ask.is_none() && matches!(self.goal, Goal::Answer(_)),
            holds_every_rebuild: self.holds_every_rebuild,
        };
        (
            survey.decide(&self.deployment, &self.assignment, index, intent),
            ask.cloned(),
        )
    }

    fn announce(&mut self, survey: &Survey, decided: &[(Decision, Option<Ask>)]) {
        let problems = survey
            .plans
            .iter()
            .take(self.assignment.entries.len())
            .flat_map(|planned| &planned.problems);
        problems
            .filter(|problem| {
                problem.severity == Severity::Warning && self.deployment.is_news(problem)
            })
            .for_each(|warning| warn!("{warning}"));
        let gauges = self.gauges();
        let mut readings = gauges.lock();
        readings
            .indices
            .retain(|index, _| survey.standings.contains_key(index));
        for (name, stored) in &survey.standings {
            readings.index(name).is_searchable = stored.searched(name).next().is_some();
        }
        for (decision, _) in decided {
            if let Some(trouble) = &decision.blocked {
                error!(
                    index = decision.index,
                    "this index stays as it is until this is mended: {trouble}"
                );
            }
            let index = readings.index(&decision.index);
            (index.trouble, index.is_held) = (
                decision.blocked.as_ref().map(Problem::to_string),
                decision.held().is_some(),
            );
        }
        readings.role = Role::Following;
        self.has_started = true;
        if self.is_daemon() {
            info!(database = self.assignment.database, "following changes");
        }
    }
}
