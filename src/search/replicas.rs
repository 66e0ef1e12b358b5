//! Creating or changing an index on a cluster that wants a copy of each shard in each zone.

use elasticsearch::indices::{IndicesCreateParts, IndicesPutSettingsParts};
use serde_json::{Value, json};

use super::Cluster;
use super::client::{Error, Method, Request};
use super::generation::SLOW;

const FIXED: &str = "index.number_of_replicas";
const EXPANDING: &str = "index.auto_expand_replicas";

/// How many copies an index gets where its settings do not say.
#[derive(Clone, Copy)]
pub enum Replicas {
    /// As many as the cluster gives.
    Usual,
    /// A second copy where there is a node for it, so that one node alone stays green.
    IfPossible,
}

/// Creates the index `name` from `body`, whose settings are flat.
pub async fn create_index(
    cluster: &Cluster,
    name: &str,
    body: &Value,
    replicas: Replicas,
) -> Result<(), Error> {
    let create = async |zones: Option<u32>| {
        let mut body = body.clone();
        match (replicas, zones) {
            (Replicas::Usual, None) => {}
            (Replicas::Usual, Some(zones)) => body["settings"][FIXED] = json!(zones - 1),
            (Replicas::IfPossible, _) => {
                body["settings"][EXPANDING] = json!(format!("0-{}", zones.unwrap_or(2) - 1));
            }
        }
        let request = Request::to(Method::Put, IndicesCreateParts::Index(name).url());
        cluster.json(request.json(&body).timeout(SLOW)).await
    };
    match create(None).await {
        Err(error) if let Some(zones) = zones_to_fill(&error, body) => create(Some(zones)).await,
        answer => answer,
    }
    .map(drop)
}

/// Changes the flat `settings` of the index `name`.
pub async fn put_settings(cluster: &Cluster, name: &str, settings: Value) -> Result<(), Error> {
    let put = async |body: &Value| {
        let request = Request::to(Method::Put, IndicesPutSettingsParts::Index(&[name]).url());
        cluster.json(request.json(body).timeout(SLOW)).await
    };
    let mut body = json!({"settings": settings});
    match put(&body).await {
        Err(error) if let Some(zones) = zones_to_fill(&error, &body) => {
            body["settings"][FIXED] = json!(zones - 1);
            put(&body).await
        }
        answer => answer,
    }
    .map(drop)
}

/// The number of zones, if `body` was refused for the number of its copies and leaves that to us.
/// Only the refusal tells it to a role that may not read the cluster's settings.
pub fn zones_to_fill(error: &Error, body: &Value) -> Option<u32> {
    let Error::Refused { reason, .. } = error else {
        return None;
    };
    let (_, rest) = reason.split_once("a multiple of total awareness attributes [")?;
    let zones = rest.split_once(']')?.0.parse().ok()?;
    let is_ours_to_choose = [FIXED, EXPANDING]
        .iter()
        .all(|key| body["settings"][key].is_null());
    (is_ours_to_choose && zones > 0).then_some(zones)
}
