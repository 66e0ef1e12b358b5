//! Finds the actions that our role may not take, without taking any.
//!
//! Both engines look at privileges before anything else. So each action is tried on a name that no
//! index has, in a form that cannot create one: 403 means no, and any other answer yes.

use elasticsearch::indices::{
    IndicesCreateParts, IndicesDeleteParts, IndicesGetAliasParts, IndicesGetIndexTemplateParts,
    IndicesGetMappingParts, IndicesGetParts, IndicesGetSettingsParts, IndicesGetTemplateParts,
    IndicesPutMappingParts, IndicesPutSettingsParts, IndicesRefreshParts,
    IndicesSimulateTemplateParts, IndicesUpdateAliasesParts,
};
use elasticsearch::security::SecurityHasPrivilegesParts;
use elasticsearch::{
    BulkParts, ClearScrollParts, DeleteParts, GetParts, IndexParts, MgetParts, ScrollParts,
    SearchParts, SearchShardsParts, UpdateParts,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::mapping::Engine;
use crate::search::Cluster;
use crate::search::client::Method::{Delete, Get, Post, Put};
use crate::search::client::{Error, Request};

pub const SIMULATE: &str = "indices:admin/index_template/simulate";
const PROBES_AT_ONCE: usize = 4;

/// An action by the engines' own name for it, and a request that needs it.
type Probe = (&'static str, Request);

/// The missing actions that are granted for the whole cluster. No index may be named `unused`.
pub async fn missing_on_cluster(
    cluster: &Cluster,
    unused: &str,
) -> Result<Vec<&'static str>, Error> {
    let mut probes = vec![
        (
            "indices:admin/index_template/get",
            Request::to(Get, IndicesGetIndexTemplateParts::Name(unused).url()),
        ),
        (
            "indices:admin/template/get",
            Request::to(Get, IndicesGetTemplateParts::Name(&[unused]).url()),
        ),
    ];
    // In Elasticsearch these come with the privileges on an index.
    if cluster.dialect.engine == Engine::OpenSearch {
        let scroll = json!({"scroll_id": "none"});
        let bulk = Request::to(Post, BulkParts::Index(unused).url()).query("require_alias", "true");
        probes.extend([
            (
                "indices:data/write/bulk",
                bulk.ndjson("{\"index\":{}}\n{}\n".into()),
            ),
            (
                "indices:data/read/mget",
                Request::to(Post, MgetParts::Index(unused).url()).json(&json!({"ids": ["1"]})),
            ),
            (
                "indices:data/read/scroll",
                Request::to(Post, ScrollParts::None.url()).json(&scroll),
            ),
            (
                "indices:data/read/scroll/clear",
                Request::to(Delete, ClearScrollParts::None.url()).json(&scroll),
            ),
        ]);
    }
    refused(cluster, probes).await
}

/// The actions that are missing on an index named like `unused`, which must not exist.
pub async fn missing_on_index(cluster: &Cluster, unused: &str) -> Result<Vec<&'static str>, Error> {
    let names = &[unused];
    let impossible = json!({"settings": {"index.number_of_shards": 0}});
    let probes = vec![
        (
            "indices:admin/create",
            Request::to(Put, IndicesCreateParts::Index(unused).url()).json(&impossible),
        ),
        (
            "indices:admin/delete",
            Request::to(Delete, IndicesDeleteParts::Index(names).url()),
        ),
        (
            "indices:admin/get",
            Request::to(Get, IndicesGetParts::Index(names).url()),
        ),
        (
            "indices:admin/mappings/get",
            Request::to(Get, IndicesGetMappingParts::Index(names).url()),
        ),
        ("indices:admin/aliases", add_alias(unused, unused)),
        (
            "indices:admin/aliases/get",
            Request::to(Get, IndicesGetAliasParts::Index(names).url()),
        ),
        (
            "indices:admin/refresh",
            Request::to(Post, IndicesRefreshParts::Index(names).url()),
        ),
        (
            "indices:admin/settings/update",
            Request::to(Put, IndicesPutSettingsParts::Index(names).url())
                .json(&json!({"index.hidden": true})),
        ),
        (
            "indices:admin/shards/search_shards",
            Request::to(Get, SearchShardsParts::Index(names).url()),
        ),
        (
            "indices:monitor/settings/get",
            Request::to(Get, IndicesGetSettingsParts::Index(names).url()),
        ),
        (
            "indices:data/read/get",
            Request::to(Get, GetParts::IndexId(unused, "1").url()),
        ),
        (
            "indices:data/read/search",
            Request::to(Post, SearchParts::Index(names).url()),
        ),
        (
            "indices:admin/mapping/put",
            Request::to(Put, IndicesPutMappingParts::Index(names).url())
                .json(&json!({"properties": {}})),
        ),
    ];
    let (mut missing, writes) =
        tokio::try_join!(refused(cluster, probes), missing_writes(cluster, unused))?;
    missing.extend(writes);
    Ok(missing)
}

/// Whether `alias` may be put on an index named like `unused`. Elasticsearch asks for a privilege
/// on both names.
pub async fn may_add_alias(cluster: &Cluster, unused: &str, alias: &str) -> Result<bool, Error> {
    let probe = ("indices:admin/aliases", add_alias(unused, alias));
    Ok(refused(cluster, vec![probe]).await?.is_empty())
}

fn add_alias(index: &str, alias: &str) -> Request {
    Request::to(Post, IndicesUpdateAliasesParts::None.url())
        .json(&json!({"actions": [{"add": {"index": index, "alias": alias}}]}))
}

async fn missing_writes(cluster: &Cluster, unused: &str) -> Result<Vec<&'static str>, Error> {
    let [index, update, delete] = [
        "indices:data/write/index",
        "indices:data/write/update",
        "indices:data/write/delete",
    ];
    if cluster.dialect.engine == Engine::OpenSearch {
        let write = |request: Request| {
            request
                .query("require_alias", "true")
                .json(&json!({"doc": {}}))
        };
        let probes = vec![
            (
                index,
                write(Request::to(Put, IndexParts::IndexId(unused, "1").url())),
            ),
            (
                update,
                write(Request::to(Post, UpdateParts::IndexId(unused, "1").url())),
            ),
            (
                delete,
                Request::to(Delete, DeleteParts::IndexId(unused, "1").url()),
            ),
        ];
        return refused(cluster, probes).await;
    }
    // Elasticsearch judges a write only at its shard.
    denied(cluster, unused, vec![index, update, delete]).await
}

/// The actions that are missing to write an index in place, or to take it over. As it exists, they
/// cannot be tried, and only Elasticsearch can be asked.
pub async fn missing_on_existing(
    cluster: &Cluster,
    index: &str,
) -> Result<Vec<&'static str>, Error> {
    if cluster.dialect.engine == Engine::OpenSearch {
        return Ok(Vec::new());
    }
    let actions = vec![
        "indices:admin/aliases",
        "indices:admin/refresh",
        "indices:data/read/search",
        "indices:data/write/index",
        "indices:data/write/delete",
    ];
    denied(cluster, index, actions).await
}

pub async fn may_simulate(cluster: &Cluster) -> Result<bool, Error> {
    let trial = json!({"index_patterns": ["pg2search-trial"]});
    let request = Request::to(Post, IndicesSimulateTemplateParts::None.url()).json(&trial);
    Ok(refused(cluster, vec![(SIMULATE, request)])
        .await?
        .is_empty())
}

/// Those of `actions` that Elasticsearch says we may not take on `index`.
async fn denied(
    cluster: &Cluster,
    index: &str,
    mut actions: Vec<&'static str>,
) -> Result<Vec<&'static str>, Error> {
    let question = json!({"index": [{"names": [index], "privileges": actions}]});
    let request = Request::to(Post, SecurityHasPrivilegesParts::None.url()).json(&question);
    match cluster.json(request.read_only()).await {
        Ok(answer) => actions.retain(|action| answer["index"][index][*action] == false),
        // Its security is off, and the credentials are for a proxy.
        Err(Error::Refused { .. }) => actions.clear(),
        Err(error) => return Err(error),
    }
    Ok(actions)
}

async fn refused(cluster: &Cluster, probes: Vec<Probe>) -> Result<Vec<&'static str>, Error> {
    let answers = probes.into_iter().map(|(action, request)| {
        let client = cluster.client.clone();
        async move {
            match client.send(request.read_only()).await {
                Err(error) if error.is_forbidden() => Ok(Some(action)),
                Ok(_) | Err(Error::Refused { .. }) => Ok(None),
                Err(error) => Err(error),
            }
        }
    });
    let answers = stream::iter(Vec::from_iter(answers)).buffered(PROBES_AT_ONCE);
    let answers: Vec<_> = answers.try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}
