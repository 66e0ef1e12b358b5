//! Runs sessions for one database, one after another, until a goal is reached or a stop.
//!
//! A session is planned once and never adapts. Whatever changes or fails, it ends and the next one
//! starts from what the two servers hold, exactly as after a crash. So there is one way to recover,
//! and it is exercised all the time.

mod assignment;
mod checkpoint;
mod duty;
pub mod lead;
pub mod members;
mod prepare;
mod rescue;
mod run;
pub mod survey;
mod targets;
mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::monitor::{Gauges, Role};
use super::shared::{Backoff, ONE_SHOT_PATIENCE};
use super::{Deployment, Error};
use crate::problem::Problem;
use crate::search::state::Ask;
pub use checkpoint::HEARTBEAT;
use survey::Assignment;

/// A session that lasted this long was not part of the same outage as the one before it.
const HEALTHY_SESSION: Duration = Duration::from_secs(5);
/// So many sessions in a row that end alike and get nowhere are an error.
const MOST_FUTILE: u32 = 5;
const REPEAT_COMPLAINT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub enum Goal {
    Follow,
    /// Every index holds what was committed before the start.
    CatchUp,
    /// The asks about these indices have been answered, by us or by the process that leads.
    Answer(Vec<String>),
}

/// Asks the daemon to read its schema file again. Without a daemon it does nothing.
#[derive(Clone, Default)]
pub struct Reloader(pub Option<mpsc::UnboundedSender<oneshot::Sender<()>>>);

impl Reloader {
    /// Returns if the file still asks the same of this database; otherwise we are stopped first.
    pub async fn reload(&self) {
        let (done, is_done) = oneshot::channel();
        if self
            .0
            .as_ref()
            .is_some_and(|daemon| daemon.send(done).is_ok())
        {
            let _ = is_done.await;
        }
    }
}

pub struct Supervisor {
    deployment: Arc<Deployment>,
    assignment: Arc<Assignment>,
    goal: Goal,
    stop: CancellationToken,
    reloader: Reloader,
    holds_every_rebuild: bool,
    /// Our last replication backend, which may outlive its socket.
    backend: Option<i32>,
    is_slot_stuck: bool,
    /// It has been active or a standby, so its settings are right and a daemon no longer exits.
    has_started: bool,
    /// It has stood by since it last led.
    was_standby: bool,
    /// How far the last session came.
    reached: checkpoint::Reached,
}

fn is_meant_for(ask: &Ask, assignment: &Assignment) -> bool {
    ask.definitions == assignment.definitions_of(&ask.index)
}

impl Supervisor {
    pub fn new(
        deployment: &Arc<Deployment>,
        assignment: Arc<Assignment>,
        goal: Goal,
        stop: CancellationToken,
    ) -> Supervisor {
        Supervisor {
            deployment: deployment.clone(),
            assignment,
            goal,
            stop,
            reloader: Reloader::default(),
            holds_every_rebuild: false,
            backend: None,
            is_slot_stuck: false,
            has_started: false,
            was_standby: false,
            reached: Default::default(),
        }
    }

    /// For a daemon. One that `has_started` before a reload keeps running whatever happens.
    pub fn with_reloader(
        self,
        reloader: Reloader,
        has_started: bool,
        was_standby: bool,
    ) -> Supervisor {
        Supervisor {
            reloader,
            has_started,
            was_standby,
            ..self
        }
    }

    pub fn holding(self, holds_every_rebuild: bool) -> Supervisor {
        Supervisor {
            holds_every_rebuild,
            ..self
        }
    }

    fn is_daemon(&self) -> bool {
        matches!(self.goal, Goal::Follow)
    }

    fn slot_name(&self) -> String {
        self.deployment.slot_name(&self.assignment.database)
    }

    fn gauges(&self) -> Gauges {
        self.deployment.monitor.database(&self.assignment.database)
    }

    pub async fn run(self) -> Result<(), Error> {
        let (deployment, database) = (self.deployment.clone(), self.assignment.database.clone());
        tokio::select! {
            ended = self.run_sessions() => ended,
            never = rescue::between_sessions(&deployment, &database) => never,
        }
    }

    async fn run_sessions(mut self) -> Result<(), Error> {
        let (mut backoff, mut last_complaint) = (Backoff::default(), None::<(String, Instant)>);
        let mut futile = (String::new(), 0);
        loop {
            let (began, before) = (Instant::now(), self.reached.clone());
            let outcome = self.session().await;
            let was_working = std::mem::take(&mut self.gauges().lock().role) == Role::Following;
            let Err(mut error) = outcome else {
                return Ok(());
            };
            if self.stop.is_cancelled() {
                return Ok(());
            }
            let has_progressed = self.reached.scans != before.scans
                || (self.reached.position > before.position && began.elapsed() >= watch::INTERVAL);
            if has_progressed || (was_working && began.elapsed() >= HEALTHY_SESSION) {
                (backoff, last_complaint, futile.1) = (Backoff::default(), None, 0);
            } else if was_working || matches!(error, Error::Outdated(_)) {
                let cause = error.to_string();
                let count = if cause == futile.0 { futile.1 + 1 } else { 1 };
                futile = (cause, count);
                if count >= MOST_FUTILE
                    && (!error.is_transient()
                        || matches!(error, Error::Outdated(_))
                        || self.is_daemon())
                {
                    error = Problem::error(format!(
                        "it starts over again and again without progress, because {}",
                        futile.0
                    ))
                    .into();
                    self.gauges().lock().note_stuck(error.to_string());
                }
            }
            let can_wait = error.is_transient()
                || self.is_slot_stuck
                || (self.is_daemon() && self.has_started);
            if !can_wait || (!self.is_daemon() && backoff.failing_for() > ONE_SHOT_PATIENCE) {
                return Err(error);
            }
            self.gauges().lock().restarts += 1;
            let (database, text) = (&self.assignment.database, error.to_string());
            match &error {
                Error::Outdated(_) => info!(database, "planning again, because {text}"),
                _ if last_complaint
                    .as_ref()
                    .is_some_and(|(last, at)| *last == text && at.elapsed() < REPEAT_COMPLAINT) => {
                }
                _ => {
                    match error.is_transient() {
                        true => warn!(database, "will try again: {text}"),
                        false => error!(database, "waiting for this to be mended: {text}"),
                    }
                    last_complaint = Some((text, Instant::now()));
                }
            }
            self.stop.run_until_cancelled(backoff.pause()).await;
        }
    }
}
