//! The daemon: a supervisor for each database of the schema file, replaced when an edit concerns it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::check::{self, Purpose};
use super::{SchemaFile, SchemaLocation};
use crate::problem::{Problem, any_error};
use crate::schema::Source;
use crate::sync::session::survey::Assignment;
use crate::sync::session::{Goal, Reloader, Supervisor};
use crate::sync::{Deployment, Error};

/// How long a start waits for servers that are themselves starting.
const START_PATIENCE: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_secs(5);
const WATCH_FILE: Duration = Duration::from_millis(500);
const WATCH_URL: Duration = Duration::from_secs(15);

pub async fn once(
    deployment: &Arc<Deployment>,
    file: &SchemaFile,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let catch_up = |assignment| {
        Supervisor::new(
            deployment,
            Arc::new(assignment),
            Goal::CatchUp,
            stop.clone(),
        )
        .run()
    };
    try_join_all(
        file.assignments()
            .into_iter()
            .map(catch_up)
            .collect::<Vec<_>>(),
    )
    .await
    .map(drop)
}

pub struct Daemon {
    deployment: Arc<Deployment>,
    location: SchemaLocation,
    stop: CancellationToken,
    reloader: Reloader,
    reloads: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
    supervisors: JoinSet<Result<String, Error>>,
    /// By database.
    running: HashMap<String, (Arc<Assignment>, CancellationToken)>,
}

impl Daemon {
    pub fn new(
        deployment: &Arc<Deployment>,
        location: &SchemaLocation,
        stop: &CancellationToken,
    ) -> Daemon {
        let (sender, reloads) = mpsc::unbounded_channel();
        Daemon {
            deployment: deployment.clone(),
            location: location.clone(),
            stop: stop.clone(),
            reloader: Reloader(Some(sender)),
            reloads,
            supervisors: JoinSet::new(),
            running: HashMap::new(),
        }
    }

    pub fn reloader(&self) -> Reloader {
        self.reloader.clone()
    }

    /// Returns after the stop, or if the first start fails.
    pub async fn run(mut self, file: &SchemaFile) -> Result<(), Error> {
        let stop = self.stop.clone();
        let checked = check::before_start(&self.deployment, file, Purpose::Follow, START_PATIENCE);
        let Some(warnings) = stop.run_until_cancelled(checked).await.transpose()? else {
            return Ok(());
        };
        warnings
            .iter()
            .for_each(|problem| warn!("{}", file.describe(problem)));
        file.assignments()
            .into_iter()
            .for_each(|assignment| self.start(assignment, false));
        let mut must_retry = false;
        while !stop.is_cancelled() {
            let _asker = tokio::select! {
                () = stop.cancelled() => break,
                Some(ended) = self.supervisors.join_next() => { ended??; continue }
                asker = self.reloads.recv() => asker,
                () = tokio::time::sleep(RETRY_PAUSE), if must_retry => None,
            };
            must_retry = stop
                .run_until_cancelled(self.reload())
                .await
                .transpose()?
                .unwrap_or(false);
        }
        while let Some(ended) = self.supervisors.join_next().await {
            ended??;
        }
        Ok(())
    }

    fn start(&mut self, assignment: Assignment, has_started: bool) {
        let (assignment, stop) = (Arc::new(assignment), self.stop.child_token());
        let supervisor = Supervisor::new(
            &self.deployment,
            assignment.clone(),
            Goal::Follow,
            stop.clone(),
        )
        .with_reloader(self.reloader(), has_started);
        let database = assignment.database.clone();
        self.deployment.monitor.database(&database);
        self.running.insert(database.clone(), (assignment, stop));
        self.supervisors
            .spawn(async move { supervisor.run().await.map(|()| database) });
    }

    /// Tells whether to try again, because a server could not be asked.
    async fn reload(&mut self) -> Result<bool, Error> {
        let refuse = |problems: Vec<String>| {
            error!(
                "the edited schema is not used, and the running definitions stay: {}",
                problems.join(". ")
            )
        };
        let file = match self.location.read().await {
            Ok(source) => SchemaFile::parse(source),
            Err(problem) => {
                refuse(vec![problem.to_string()]);
                return Ok(false);
            }
        };
        let wanted = file.assignments();
        let is_running = |one: &Assignment| {
            self.running
                .get(&one.database)
                .is_some_and(|(running, _)| running.asks_the_same_as(one))
        };
        let changed: Vec<Assignment> = wanted
            .iter()
            .filter(|one| !is_running(one))
            .cloned()
            .collect();
        let findings = check::check(&self.deployment, &file, &changed, Purpose::Follow).await;
        if any_error(&findings.problems) {
            refuse(
                findings
                    .problems
                    .iter()
                    .filter(|problem| Problem::is_error(problem))
                    .map(|problem| file.describe(problem))
                    .collect(),
            );
            return Ok(findings.is_transient);
        }
        let is_kept = |database: &String| {
            wanted.iter().any(|one| one.database == *database)
                && !changed.iter().any(|one| one.database == *database)
        };
        let ending: Vec<String> = self
            .running
            .keys()
            .filter(|database| !is_kept(database))
            .cloned()
            .collect();
        if changed.is_empty() && ending.is_empty() {
            info!(
                "read {} again; it defines the same indices",
                file.source.name
            );
            return Ok(false);
        }
        info!("{} has changed", file.source.name);
        findings
            .problems
            .iter()
            .for_each(|problem| warn!("{}", file.describe(problem)));
        self.running
            .iter()
            .filter(|(database, _)| ending.contains(database))
            .for_each(|(_, (_, stop))| stop.cancel());
        while ending
            .iter()
            .any(|database| self.running.contains_key(database))
        {
            let Some(ended) = self.supervisors.join_next().await else {
                break;
            };
            self.running.remove(&ended??);
        }
        for database in ending
            .iter()
            .filter(|database| !wanted.iter().any(|one| one.database == **database))
        {
            self.deployment.monitor.forget(database);
            warn!(
                database,
                "the slot {} is no longer read, and retains WAL until `pg2search teardown --database` removes it",
                self.deployment.slot_name(database)
            );
        }
        changed
            .into_iter()
            .for_each(|assignment| self.start(assignment, true));
        Ok(false)
    }
}

/// Asks for a reload whenever the schema has changed and then stayed the same for a moment. Reading
/// it, rather than asking the file system, also sees a ConfigMap's links being swapped.
pub async fn watch(location: SchemaLocation, loaded: Source, reloader: Reloader) {
    let interval = if matches!(location, SchemaLocation::Url(_)) {
        WATCH_URL
    } else {
        WATCH_FILE
    };
    let mut loaded = Ok(loaded.text);
    let mut previous = loaded.clone();
    loop {
        tokio::time::sleep(interval).await;
        let now = location.read().await.map(|source| source.text);
        if now == previous && now != loaded {
            loaded = now.clone();
            reloader.reload().await;
        }
        previous = now;
    }
}
