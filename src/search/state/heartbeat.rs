//! Moves all of a session's checkpoints on in one write, while nothing else about them changes.
//!
//! A release that does not know of it finds the checkpoints behind the slot, and rebuilds.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Checkpoint, JobQueue, source, write};
use crate::postgres::Lsn;
use crate::schema::STATE_INDEX;
use crate::search::client::Error;
use crate::search::{Cluster, fetch};

/// Each slot has one heartbeat, which counts only for the checkpoints that its session saved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Beating {
    id: String,
    session: u64,
}

/// The fields are those of a [`Checkpoint`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Heartbeat {
    pub of: Beating,
    pub generations: BTreeSet<String>,
    pub position: Lsn,
    pub last_change: Lsn,
    pub lag_seconds: f64,
    pub saved_at: f64,
}

impl Beating {
    pub fn new(queue: &JobQueue) -> Beating {
        Beating {
            id: heartbeat_id(queue),
            session: rand::random(),
        }
    }
}

fn heartbeat_id(queue: &JobQueue) -> String {
    format!("heartbeat:{}", queue.id)
}

impl Heartbeat {
    pub fn advance(&self, checkpoint: &mut Checkpoint) {
        checkpoint.position = checkpoint.position.max(self.position);
        checkpoint.last_change = checkpoint.last_change.max(self.last_change);
        if self.saved_at >= checkpoint.saved_at {
            (checkpoint.lag_seconds, checkpoint.saved_at) = (self.lag_seconds, self.saved_at);
        }
    }

    pub async fn save(&self, cluster: &Cluster, version: u64) -> Result<(), Error> {
        let document = (self.of.id.clone(), Some(json!(self)));
        write(cluster, STATE_INDEX, Some(version), [document].into_iter()).await
    }
}

/// Advances the checkpoints of these generations by their heartbeats.
pub(super) async fn apply(
    cluster: &Cluster,
    generations: &[String],
    checkpoints: &mut [Option<Checkpoint>],
) -> Result<(), Error> {
    let beating = checkpoints.iter().flatten().flat_map(|it| &it.beating);
    let ids = Vec::from_iter(BTreeSet::from_iter(beating.map(|it| it.id.clone())));
    let copies = fetch::get_hidden(cluster, STATE_INDEX, &ids).await?;
    let heartbeats: Vec<Heartbeat> = copies.iter().filter_map(source).collect();
    for (generation, checkpoint) in generations.iter().zip(checkpoints) {
        let Some(checkpoint) = checkpoint else {
            continue;
        };
        let beating = checkpoint.beating.take();
        let own = heartbeats.iter().find(|heartbeat| {
            beating.as_ref() == Some(&heartbeat.of) && heartbeat.generations.contains(generation)
        });
        own.into_iter().for_each(|own| own.advance(checkpoint));
    }
    Ok(())
}

pub async fn discard_heartbeat(cluster: &Cluster, queue: &JobQueue) -> Result<(), Error> {
    super::discard(cluster, &heartbeat_id(queue)).await
}
