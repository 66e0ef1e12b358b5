//! One session: set up, decide, and work until the goal is reached, a stop, or any change.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio_postgres::error::SqlState;
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::checkpoint::Checkpoints;
use super::course::{Course, Orders, Part};
use super::duty::Duty;
use super::survey::Survey;
use super::{Goal, Supervisor, is_meant_for, targets, watch};
use crate::postgres::{self, Lsn, Stream};
use crate::problem::{Problem, Severity};
use crate::schema::STATE_INDEX;
use crate::search::Cluster;
use crate::search::state::{self, Ask, Mailbox};
use crate::sync::feed::Feed;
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
        // The stream can never get past a change from while the publication did not exist, or one
        // with bytes that are not text.
        let impassable = [
            SqlState::UNDEFINED_OBJECT,
            SqlState::CHARACTER_NOT_IN_REPERTOIRE,
            SqlState::UNTRANSLATABLE_CHARACTER,
        ];
        self.is_slot_stuck = running.has_stream_failed
            && failure
                .and_then(|error| error.code())
                .is_some_and(|code| impassable.contains(code));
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
        let mut courses = self.decide(&survey, asks);
        let was_sound: Vec<bool> = courses
            .iter()
            .map(|(course, _)| course.trouble.is_none())
            .collect();

        let shared = Arc::new(Shared::new(
            &deployment,
            &database,
            control,
            cluster,
            start,
            self.is_daemon(),
        ));
        let will_load = courses
            .iter()
            .any(|(course, _)| course.load_reason().is_some());
        // Creating an index takes the engine a while.
        let readers = if will_load {
            deployment.settings.concurrency + 1
        } else {
            0
        };
        let (opened, ()) = tokio::join!(
            targets::open_all(&shared, &mut courses),
            shared.reader.connect_ahead(readers)
        );
        let opened = opened?;
        let feeds = targets::feeds(opened.iter().flatten());
        let stream = tokio::time::timeout(START_PATIENCE, replication.start(&slot, &slot))
            .await
            .map_err(|_| postgres::Error::silent())??;
        let checkpoints = Arc::new(Checkpoints::new(feeds.clone(), stream.feedback()));
        self.announce(&survey, &courses);
        let mut running = Running {
            shared,
            feeds,
            checkpoints,
            stream,
            tasks: JoinSet::new(),
            duties: JoinSet::new(),
            began_at: survey.facts.position,
            has_stream_failed: false,
        };

        let Running {
            shared,
            feeds,
            checkpoints,
            tasks,
            duties,
            ..
        } = &mut running;
        if courses
            .iter()
            .zip(was_sound)
            .any(|((course, _), was_sound)| was_sound && course.trouble.is_some())
        {
            tasks.spawn(async {
                tokio::time::sleep(CREATION_RETRY).await;
                Err(Error::Outdated(
                    "it is time to try creating an index again".to_owned(),
                ))
            });
        }
        let engine = watch::Engine {
            shared: shared.clone(),
            feeds: feeds.clone(),
            assignment: self.assignment.clone(),
            mailbox: mailbox.clone(),
            taken: courses
                .iter()
                .filter_map(|(_, ask)| Some(ask.as_ref()?.token.clone()))
                .collect(),
            reloader: self.reloader.clone(),
            is_daemon: self.is_daemon(),
        };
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
        for feed in feeds.iter() {
            tasks.spawn(whole::keep_up(shared.clone(), feed.clone()));
            tasks.spawn(whole::keep_retrying_rejected(shared.clone(), feed.clone()));
            tasks.spawn(stream::work_off(shared.clone(), feed.clone()));
        }
        for ((course, ask), opened) in courses.into_iter().zip(opened) {
            let duty = Duty {
                is_sole_source: self.assignment.is_sole_source(&course.index),
                course,
                ask,
                opened,
                feeds: feeds.to_vec(),
            };
            duties.spawn(duty.run(
                shared.clone(),
                checkpoints.clone(),
                mailbox.clone(),
                self.refusals.clone(),
            ));
        }
        Ok(Some(running))
    }

    fn decide(&self, survey: &Survey, asks: Vec<Ask>) -> Vec<(Course, Option<Ask>)> {
        let course = |index: &str| {
            let ask = asks.iter().find(|ask| {
                ask.index == index && ask.outcome.is_none() && is_meant_for(ask, &self.assignment)
            });
            let builds = ask.is_some() || !matches!(self.goal, Goal::Answer(_));
            let decide = |builds| {
                Course::decide(
                    survey,
                    &self.assignment,
                    index,
                    &Orders {
                        deployment: &self.deployment.settings.name,
                        ask,
                        builds,
                    },
                )
            };
            let course = decide(builds);
            let loading = course
                .members
                .iter()
                .filter(|member| matches!(member.part, Part::Loading(_)));
            let fingerprints: Vec<String> = loading
                .map(|member| member.record.fingerprint.clone())
                .collect();
            match self
                .refusals
                .lock()
                .unwrap()
                .get(index)
                .filter(|(refused, _)| ask.is_none() && *refused == fingerprints)
            {
                Some((_, problem)) => (
                    Course {
                        trouble: Some(problem.clone()),
                        ..decide(false)
                    },
                    None,
                ),
                None => (course, ask.cloned()),
            }
        };
        self.assignment.indices().into_iter().map(course).collect()
    }

    fn announce(&mut self, survey: &Survey, courses: &[(Course, Option<Ask>)]) {
        let problems = survey
            .plans
            .iter()
            .take(self.assignment.entries.len())
            .flat_map(|planned| &planned.problems);
        let warnings: Vec<String> = problems
            .filter(|problem| problem.severity == Severity::Warning)
            .map(Problem::to_string)
            .collect();
        // Those of the first session were shown by the check before it.
        let known = self
            .warnings
            .replace(warnings.clone())
            .unwrap_or_else(|| warnings.clone());
        warnings
            .iter()
            .filter(|warning| !known.contains(warning))
            .for_each(|warning| warn!("{warning}"));
        let gauges = self.gauges();
        let mut readings = gauges.lock();
        readings
            .indices
            .retain(|index, _| courses.iter().any(|(course, _)| course.index == *index));
        for (course, _) in courses {
            if let Some(trouble) = &course.trouble {
                error!(
                    index = course.index,
                    "this index stays as it is until this is mended: {trouble}"
                );
            }
            let index = readings.index(&course.index);
            index.is_troubled = course.trouble.is_some();
            index.is_searchable = survey.standings[&course.index]
                .indices
                .iter()
                .any(|found| found.is_searched_as(&course.index));
        }
        readings.role = Role::Following;
        self.has_started = true;
        if self.is_daemon() {
            info!(database = self.assignment.database, "following changes");
        }
    }
}
