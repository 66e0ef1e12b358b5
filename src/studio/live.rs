//! How the saved file's indices stand, and what a search of them finds.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use elasticsearch::SearchParts;
use elasticsearch::indices::IndicesStatsParts;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::StudioState;
use super::file::Saved;
use super::previewing::Document;
use super::refusal::Answer;
use crate::commands::status::{self, Status};
use crate::problem::Problem;
use crate::search::client::{Client, Method, Request};

const LISTED_REJECTIONS: usize = 100;
const LISTED_HITS: usize = 20;

#[derive(Default, Serialize)]
pub struct Standing {
    #[serde(flatten)]
    status: Status,
    /// By index: how many documents the engine has written or deleted, where it tells.
    writes: BTreeMap<String, u64>,
}

#[derive(Deserialize)]
pub struct Search {
    index: String,
    query: String,
}

#[derive(Deserialize)]
struct Found {
    hits: Hits,
}

#[derive(Deserialize)]
struct Hits {
    total: Value,
    hits: Vec<Hit>,
}

#[derive(Deserialize)]
struct Hit {
    _id: String,
    _source: Option<Box<RawValue>>,
}

pub async fn status(State(studio): StudioState) -> Answer<Standing> {
    let saved = Saved::read(&studio.path)?;
    if saved.text.trim().is_empty() {
        return Ok(Json(Standing::default()));
    }
    let status = status::status(&studio.deployment, &saved.parsed(), LISTED_REJECTIONS).await?;
    let mut writes = BTreeMap::new();
    for index in status.indices.iter().map(|status| &status.index) {
        if let Some(count) = writes_to(&studio.deployment.client, index).await {
            writes.insert(index.clone(), count);
        }
    }
    Ok(Json(Standing { status, writes }))
}

/// None for an index that is missing, or a role or service that has no statistics.
async fn writes_to(client: &Client, index: &str) -> Option<u64> {
    let request = Request::to(
        Method::Get,
        IndicesStatsParts::IndexMetric(&[index], &["indexing"]).url(),
    );
    let statistics: Value = client.send(request).await.ok()?.json().ok()?;
    let counts = &statistics["_all"]["primaries"]["indexing"];
    Some(counts["index_total"].as_u64()? + counts["delete_total"].as_u64()?)
}

pub async fn search(State(studio): StudioState, Json(asked): Json<Search>) -> Answer<Value> {
    // Fails for any index that the file does not name.
    Saved::read(&studio.path)?
        .parsed()
        .select(&studio.deployment, std::slice::from_ref(&asked.index))
        .await?;
    let query = match asked.query.trim() {
        "" => json!({"match_all": {}}),
        words => {
            json!({"query_string": {"query": words, "default_operator": "and", "lenient": true, "allow_leading_wildcard": false}})
        }
    };
    let body =
        json!({"query": query, "size": LISTED_HITS, "track_total_hits": true, "timeout": "5s"});
    let request = Request::to(Method::Post, SearchParts::Index(&[&asked.index]).url())
        .json(&body)
        .read_only();
    let reply = studio
        .deployment
        .client
        .send(request)
        .await
        .map_err(|error| match error.status() {
            Some(404) => {
                Problem::note(format!("{} does not exist yet", asked.index)).fix("Run builds it")
            }
            Some(400) => Problem::warning("the search engine cannot read this query").fix(
                "close any quotes and brackets, and put \\ before a : or / that is meant as text",
            ),
            _ => error.to_problem(),
        })?;
    let Found { hits } = reply.json()?;
    let documents = hits.hits.into_iter().map(|hit| Document {
        id: hit._id,
        json: hit
            ._source
            .map_or("null".into(), |source| source.get().to_owned()),
    });
    Ok(Json(
        json!({"total": hits.total["value"], "documents": documents.collect::<Vec<_>>()}),
    ))
}
