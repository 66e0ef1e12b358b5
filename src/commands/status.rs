//! How each index and slot stands, read from the two servers, so no daemon has to be running.

use std::time::Duration;

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::SchemaFile;
use super::contents::{self, OddValues, Rejections};
use crate::postgres::control::Control;
use crate::problem::Problem;
use crate::search::Cluster;
use crate::search::state::{self, Record};
use crate::sync::session::HEARTBEAT;
use crate::sync::session::course::{Course, Orders};
use crate::sync::session::survey::{Assignment, Survey};
use crate::sync::{Deployment, Error};

/// An index whose table is locked for longer is shown as blocked.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

/// Ours by default name or by this deployment's, or named like a publication that we made.
const SLOTS: &str = "SELECT json_build_object('name', slot_name, 'database', database, 'active', active, 'lost', wal_status IS NOT DISTINCT FROM 'lost', \
        'retained_bytes', coalesce(greatest(pg_current_wal_flush_lsn() - restart_lsn, 0), 0)::int8)::text \
    FROM pg_replication_slots WHERE plugin = 'pgoutput' AND NOT pg_is_in_recovery() AND (starts_with(slot_name, 'pg2search_') OR starts_with(slot_name, $1::text || '_') \
        OR slot_name IN (SELECT pubname FROM pg_publication WHERE starts_with(obj_description(oid, 'pg_publication'), '{\"pg2search\"'))) \
    ORDER BY slot_name";

#[derive(Debug, Default, Serialize)]
pub struct Status {
    pub indices: Vec<IndexStatus>,
    pub slots: Vec<SlotStatus>,
    /// What kept it from seeing everything.
    pub problems: Vec<Problem>,
}

#[derive(Debug, Serialize)]
pub struct IndexStatus {
    pub index: String,
    pub database: String,
    pub state: State,
    /// Why it is blocked, or has to be loaded.
    pub reason: Option<String>,
    pub documents: u64,
    pub lag_seconds: Option<f64>,
    pub lag_bytes: Option<u64>,
    pub load: Option<LoadStatus>,
    pub rejected: Rejections,
    pub odd_values: OddValues,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// A daemon is following it.
    Live,
    Reconciling,
    Loading,
    /// It is being loaded beside a generation that is searched meanwhile.
    Rebuilding,
    /// No daemon is running; the next one carries on.
    Stopped,
    /// The next start, or reload, rebuilds it.
    Outdated,
    Missing,
    /// It stays as it is until a person mends something.
    Blocked,
}

#[derive(Debug, Serialize)]
pub struct LoadStatus {
    pub done: u64,
    pub total: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct SlotStatus {
    pub name: String,
    pub database: String,
    pub active: bool,
    pub lost: bool,
    pub retained_bytes: u64,
}

/// Lists up to `examples` rejected documents for each index.
pub async fn status(
    deployment: &Deployment,
    file: &SchemaFile,
    examples: usize,
) -> Result<Status, Error> {
    let mut status = Status::default();
    let assignments = file.sound()?.assignments();
    let cluster = Cluster::connect(&deployment.client)
        .await
        .map_err(|error| status.problems.push(error.to_problem()))
        .ok();
    for assignment in &assignments {
        if let Err(error) = add_database(
            deployment,
            assignment,
            cluster.as_ref(),
            examples,
            &mut status,
        )
        .await
        {
            status.problems.extend(error.into_problems());
        }
    }
    Ok(status)
}

async fn add_database(
    deployment: &Deployment,
    assignment: &Assignment,
    cluster: Option<&Cluster>,
    examples: usize,
    status: &mut Status,
) -> Result<(), Error> {
    let mut control = Control::connect(&deployment.server, &assignment.database).await?;
    control.lock_patience = Some(LOCK_PATIENCE);
    let slots: Vec<SlotStatus> = control.objects(SLOTS, &[&deployment.settings.name]).await?;
    let new: Vec<SlotStatus> = slots
        .into_iter()
        .filter(|slot| !status.slots.iter().any(|known| known.name == slot.name))
        .collect();
    status.slots.extend(new);
    let Some(cluster) = cluster else {
        return Ok(());
    };
    let survey = Survey::take(deployment, assignment, &control, Some(cluster)).await?;
    let each = assignment
        .indices()
        .into_iter()
        .map(|index| of_index(deployment, cluster, &survey, assignment, index, examples));
    status
        .indices
        .extend(try_join_all(each.collect::<Vec<_>>()).await?);
    Ok(())
}

async fn of_index(
    deployment: &Deployment,
    cluster: &Cluster,
    survey: &Survey,
    assignment: &Assignment,
    index: &str,
    examples: usize,
) -> Result<IndexStatus, Error> {
    let course = Course::decide(
        survey,
        assignment,
        index,
        &Orders {
            deployment: &deployment.settings.name,
            ask: None,
            builds: true,
        },
    );
    let standing = &survey.standings[index];
    let records: Vec<&Record> = standing
        .records
        .values()
        .filter(|record| record.origin.is_same_database(&survey.facts.origin))
        .collect();
    let is_read = survey
        .facts
        .slot
        .as_ref()
        .is_some_and(|slot| slot.reader.is_some());
    let is_searched = standing
        .indices
        .iter()
        .any(|found| found.is_searched_as(index));
    let load = state::load_progress(records.iter().copied());
    let state = match (is_read, load.is_some()) {
        _ if course.trouble.is_some() => State::Blocked,
        (true, true) if is_searched => State::Rebuilding,
        (true, true) => State::Loading,
        (false, true) => State::Stopped,
        _ if !is_searched => State::Missing,
        _ if course.load_reason().is_some() => State::Outdated,
        (false, false) => State::Stopped,
        (true, false) if records.iter().any(|record| record.needs_reconcile) => State::Reconciling,
        (true, false) => State::Live,
    };
    let lag_bytes = records
        .iter()
        .map(|record| survey.facts.position.0.saturating_sub(record.position.0))
        .max();
    let now = state::now();
    // A record that is kept fresh has the daemon's own measure; any other is at most its age behind.
    let lag = |record: &&Record| match now - record.saved_at {
        _ if lag_bytes == Some(0) => 0.0,
        age if is_read && age < 2.0 * HEARTBEAT.as_secs_f64() => record.lag_seconds,
        age => record.lag_seconds + age.max(0.0),
    };
    let contents = contents::contents(cluster, assignment, index, examples).await?;
    let load_reason = course
        .load_reason()
        .filter(|_| matches!(state, State::Outdated | State::Stopped));
    Ok(IndexStatus {
        index: index.to_owned(),
        database: assignment.database.clone(),
        state,
        reason: course
            .trouble
            .as_ref()
            .map(Problem::to_string)
            .or(load_reason.map(str::to_owned)),
        documents: contents.documents,
        lag_seconds: records
            .iter()
            .map(lag)
            .reduce(f64::max)
            .map(|seconds| (seconds * 1000.0).round() / 1000.0),
        lag_bytes,
        load: load.map(|(done, total)| LoadStatus { done, total }),
        rejected: contents.rejected,
        odd_values: contents.odd_values,
    })
}
