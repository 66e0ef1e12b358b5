//! What we keep in the engine besides documents: how far each generation has been followed, its
//! rejected documents, and what one-shot commands ask of the process that holds the slot.

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::bulk::{self, Destination, Failure, Operation};
use super::client::{Error, Method, Request};
use super::fetch::{self, Copy, Scroll};
use super::{Cluster, generation};
use crate::plan::hash;
use crate::postgres::Lsn;
use crate::postgres::facts::Origin;
use crate::schema::STATE_INDEX;

const LONGEST_REASON: usize = 1000;

/// How far a generation has been followed. It is saved before the slot is confirmed, so a slot
/// that stands beyond `position` has been moved past changes that the generation never saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Of the index; another means that it was restored or made anew.
    pub uuid: String,
    pub fingerprint: String,
    pub origin: Origin,
    pub publication: Option<u32>,
    /// Covers what can change documents without showing in the stream.
    pub revision: String,
    /// The highest oid among the relations that `revision` covers.
    pub newest_relation: u32,
    pub position: Lsn,
    /// The end of the last commit that changed a followed table.
    pub last_change: Lsn,
    /// The load covers every commit up to here.
    pub since: Lsn,
    /// It has missed changes, and only a rebuild makes it right.
    pub stale: bool,
    pub needs_reconcile: bool,
    pub load: Option<Load>,
    /// The request that it was built for.
    pub request: Option<String>,
    /// In an index that we did not make, which has no label: the hash of the definition.
    pub in_place: Option<String>,
    pub lag_seconds: f64,
    /// In seconds since 1970.
    pub saved_at: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Load {
    /// Every key up to this one is loaded.
    pub after: Option<String>,
    pub done: u64,
    /// An estimate.
    pub total: u64,
}

/// The time, as records hold it.
pub fn now() -> f64 {
    std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs_f64()
}

/// The rows done and expected over these records' loads, if there are any.
pub fn load_progress<'a>(records: impl Iterator<Item = &'a Record>) -> Option<(u64, u64)> {
    let loads = records
        .filter_map(|record| record.load.as_ref())
        .map(|load| (load.done, load.total));
    loads.reduce(|sum, load| (sum.0 + load.0, sum.1 + load.1))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejected {
    pub generation: String,
    pub id: String,
    /// The root row's key.
    pub key: String,
    pub reason: String,
    /// The reason without any of the row's contents.
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    pub token: String,
    pub index: String,
    pub work: Work,
    /// Hashes of the asker's definitions of the index.
    pub definitions: Vec<String>,
    pub outcome: Option<Result<(), String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Rebuild,
    TakeOver,
    Repair,
}

pub async fn ensure(cluster: &Cluster) -> Result<(), Error> {
    generation::ensure_hidden(
        cluster,
        STATE_INDEX,
        json!({"generation": {"type": "keyword"}}),
    )
    .await
    .map(drop)
}

fn source<T: DeserializeOwned>(copy: &Copy) -> Option<T> {
    serde_json::from_str(copy.source.as_ref()?.get()).ok()
}

fn record_id(generation: &str) -> String {
    format!("record:{generation}")
}

fn rejected_id(generation: &str, id: &str) -> String {
    format!("rejected:{generation}:{}", hash(id))
}

pub async fn records(
    cluster: &Cluster,
    generations: &[String],
) -> Result<Vec<Option<Record>>, Error> {
    let ids: Vec<String> = generations
        .iter()
        .map(|generation| record_id(generation))
        .collect();
    let copies = fetch::get_hidden(cluster, STATE_INDEX, &ids).await?;
    Ok(ids
        .iter()
        .map(|id| copies.iter().find(|copy| copy.id == *id).and_then(source))
        .collect())
}

pub async fn save_records(
    cluster: &Cluster,
    version: u64,
    records: &[(&str, Record)],
) -> Result<(), Error> {
    write(
        cluster,
        STATE_INDEX,
        Some(version),
        records
            .iter()
            .map(|(generation, record)| (record_id(generation), Some(json!(record)))),
    )
    .await
}

/// Stores documents, or deletes those without a value, in one of our hidden indices. A `version`
/// keeps a request that arrives late from undoing a later one.
pub async fn write(
    cluster: &Cluster,
    alias: &str,
    version: Option<u64>,
    documents: impl Iterator<Item = (String, Option<Value>)>,
) -> Result<(), Error> {
    let documents: Vec<(String, Option<String>)> = documents
        .map(|(id, value)| (id, value.map(|value| value.to_string())))
        .collect();
    let operations: Vec<Operation> = documents
        .iter()
        .map(|(id, text)| Operation {
            id,
            routing: None,
            version,
            source: text.as_deref().map(str::as_bytes),
        })
        .collect();
    if operations.is_empty() {
        return Ok(());
    }
    let reason = match bulk::send(cluster, Destination::plain(alias), &operations)
        .await?
        .pop()
    {
        None => return Ok(()),
        Some((_, Failure::Passing(reason))) => reason,
        Some((_, Failure::Rejected(rejection))) => rejection.detail,
        Some((_, Failure::Dropped)) => "an ingest pipeline dropped the write".to_owned(),
    };
    Err(Error::Refused {
        status: 503,
        kind: String::new(),
        reason: format!("{alias} cannot be written: {reason}"),
    })
}

/// Stores a document in one of our hidden indices, unless it is there with a higher `version`.
pub async fn raise(
    cluster: &Cluster,
    alias: &str,
    id: &str,
    version: u64,
    document: &Value,
) -> Result<(), Error> {
    let request = Request::new(Method::Put, &[alias, "_doc", id])
        .query("require_alias", "true")
        .query("version_type", "external_gte")
        .query("version", version.to_string());
    match cluster.json(request.json(document)).await {
        Err(error) if error.status() == Some(409) => Ok(()),
        answer => answer.map(drop),
    }
}

pub async fn note_rejected(
    cluster: &Cluster,
    generation: &str,
    version: Option<u64>,
    rejected: Vec<Rejected>,
    cleared: &[&str],
) -> Result<(), Error> {
    let stored = rejected.into_iter().map(|mut rejected| {
        rejected
            .reason
            .truncate(rejected.reason.floor_char_boundary(LONGEST_REASON));
        (rejected_id(generation, &rejected.id), Some(json!(rejected)))
    });
    write(
        cluster,
        STATE_INDEX,
        version,
        stored.chain(cleared.iter().map(|id| (rejected_id(generation, id), None))),
    )
    .await
}

fn of_generation(generation: &str) -> Value {
    json!({"term": {"generation": generation}})
}

/// Pages through a generation's rejected documents.
pub struct RejectedPages<'a>(Scroll<'a>);

impl<'a> RejectedPages<'a> {
    pub async fn open(cluster: &'a Cluster, generation: &str) -> Result<RejectedPages<'a>, Error> {
        cluster.refresh(STATE_INDEX).await?;
        Ok(RejectedPages(Scroll::matching(
            cluster,
            STATE_INDEX,
            of_generation(generation),
        )))
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Rejected>>, Error> {
        Ok(self
            .0
            .next()
            .await?
            .map(|page| page.iter().filter_map(source).collect()))
    }
}

/// How many documents these generations have rejected, and the first few.
pub async fn rejected(
    cluster: &Cluster,
    generations: &[&str],
    most: usize,
) -> Result<(u64, Vec<Rejected>), Error> {
    match cluster.refresh(STATE_INDEX).await {
        Err(error) if error.status() == Some(404) => return Ok((0, Vec::new())),
        // A role that may only read sees the list as of the last refresh.
        Err(error) if error.status() == Some(403) => {}
        refreshed => refreshed?,
    }
    let search = json!({"size": most, "track_total_hits": true, "query": {"terms": {"generation": generations}}});
    let answer = cluster
        .json(
            Request::new(Method::Post, &[STATE_INDEX, "_search"])
                .json(&search)
                .read_only(),
        )
        .await?;
    let hits = answer["hits"]["hits"].as_array().into_iter().flatten();
    let mut examples: Vec<Rejected> = hits
        .filter_map(|hit| Rejected::deserialize(&hit["_source"]).ok())
        .collect();
    examples.sort_by(|left, right| left.id.cmp(&right.id));
    Ok((
        answer["hits"]["total"]["value"].as_u64().unwrap_or(0),
        examples,
    ))
}

/// Which of these ids are listed as rejected.
pub async fn rejected_among(
    cluster: &Cluster,
    generation: &str,
    ids: &[&str],
) -> Result<HashSet<String>, Error> {
    let ids: Vec<String> = ids.iter().map(|id| rejected_id(generation, id)).collect();
    let copies = fetch::get_hidden(cluster, STATE_INDEX, &ids).await?;
    Ok(copies
        .iter()
        .filter_map(source::<Rejected>)
        .map(|rejected| rejected.id)
        .collect())
}

pub async fn drop_generation(cluster: &Cluster, name: &str) -> Result<(), Error> {
    generation::delete(cluster, name).await?;
    forget(cluster, name).await
}

/// Removes all that we keep about a generation.
pub async fn forget(cluster: &Cluster, generation: &str) -> Result<(), Error> {
    write(
        cluster,
        STATE_INDEX,
        None,
        [(record_id(generation), None)].into_iter(),
    )
    .await?;
    generation::delete(
        cluster,
        &generation::hidden_name(&generation::items_index(generation)),
    )
    .await?;
    let mut pages = RejectedPages::open(cluster, generation).await?;
    while let Some(page) = pages.next().await? {
        note_rejected(
            cluster,
            generation,
            None,
            Vec::new(),
            &page
                .iter()
                .map(|rejected| rejected.id.as_str())
                .collect::<Vec<_>>(),
        )
        .await?;
    }
    Ok(())
}

/// The asks addressed to whichever process holds one slot; at most one for each index.
#[derive(Clone)]
pub struct Mailbox {
    id: String,
}

impl Mailbox {
    pub fn new(slot: &str, origin: &Origin) -> Mailbox {
        Mailbox {
            id: format!("asks:{slot}:{}:{}", origin.system, origin.database),
        }
    }

    async fn stored(&self, cluster: &Cluster) -> Result<(Vec<Ask>, Option<Value>), Error> {
        let stored = cluster
            .if_found(Request::new(Method::Get, &[STATE_INDEX, "_doc", &self.id]))
            .await?;
        Ok((
            stored
                .as_ref()
                .and_then(|stored| Vec::deserialize(&stored["_source"]["asks"]).ok())
                .unwrap_or_default(),
            stored,
        ))
    }

    pub async fn read(&self, cluster: &Cluster) -> Result<Vec<Ask>, Error> {
        Ok(self.stored(cluster).await?.0)
    }

    pub async fn change(
        &self,
        cluster: &Cluster,
        change: impl Fn(&mut Vec<Ask>),
    ) -> Result<(), Error> {
        loop {
            let (mut asks, stored) = self.stored(cluster).await?;
            change(&mut asks);
            let request = Request::new(Method::Put, &[STATE_INDEX, "_doc", &self.id])
                .query("require_alias", "true")
                .json(&json!({"asks": asks}));
            let request = match stored {
                Some(stored) => request
                    .query("if_seq_no", stored["_seq_no"].to_string())
                    .query("if_primary_term", stored["_primary_term"].to_string()),
                None => request.query("op_type", "create"),
            };
            match cluster.json(request).await {
                Err(error) if error.status() == Some(409) => continue,
                answer => return answer.map(drop),
            }
        }
    }

    pub async fn answer(
        &self,
        cluster: &Cluster,
        token: &str,
        outcome: Result<(), String>,
    ) -> Result<(), Error> {
        self.change(cluster, |asks| {
            asks.iter_mut()
                .filter(|ask| ask.token == token)
                .for_each(|ask| ask.outcome = Some(outcome.clone()))
        })
        .await
    }

    pub async fn discard(&self, cluster: &Cluster) -> Result<(), Error> {
        cluster
            .if_found(Request::new(
                Method::Delete,
                &[STATE_INDEX, "_doc", &self.id],
            ))
            .await
            .map(drop)
    }
}
