//! Reads back what an index holds: by id, which needs no refresh, or all of it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Once;

use elasticsearch::ingest::IngestSimulateParts;
use elasticsearch::{ClearScrollParts, MgetParts, ScrollParts, SearchParts, SearchShardsParts};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Cluster;
use super::client::{Client, Error, Method, Request};
use super::generation::Index;
use crate::json::{write_list, write_text};

const SCROLL_LIFE: &str = "5m";
const SCROLL_PAGE: usize = 5000;

/// A document as the engine holds it.
#[derive(Debug, Deserialize)]
pub struct Copy {
    #[serde(rename = "_id")]
    pub id: String,
    #[serde(rename = "_routing")]
    pub routing: Option<String>,
    #[serde(rename = "_version")]
    pub version: Option<u64>,
    #[serde(rename = "_source")]
    pub source: Option<Box<RawValue>>,
    found: Option<bool>,
    error: Option<Value>,
}

/// The copies that exist of these ids, each looked for on the shard of its routing.
pub async fn get(
    cluster: &Cluster,
    index: &str,
    wanted: &[(&str, Option<&str>)],
    with_source: bool,
) -> Result<Vec<Copy>, Error> {
    #[derive(Deserialize)]
    struct Reply {
        docs: Vec<Copy>,
    }
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let mut body = br#"{"docs":"#.to_vec();
    write_list(b'[', wanted, b']', &mut body, |(id, routing), out| {
        out.extend_from_slice(br#"{"_id":"#);
        write_text(id, out);
        if let Some(routing) = routing {
            out.extend_from_slice(br#","routing":"#);
            write_text(routing, out);
        }
        out.push(b'}');
    });
    body.push(b'}');
    let request = Request::to(Method::Post, MgetParts::Index(index).url())
        .query("_source", with_source.to_string());
    // Without the source, the routing is left out unless it is asked for.
    let request = if with_source {
        request
    } else {
        request.query("stored_fields", "_routing")
    };
    let mut copies = cluster
        .client
        .send(request.json_bytes(body.into()).read_only())
        .await?
        .json::<Reply>()?
        .docs;
    // A shard that could not answer must not pass for one that has no copy.
    if let Some(error) = copies.iter().find_map(|copy| copy.error.as_ref()) {
        let text = |key: &str| error[key].as_str().unwrap_or_default().to_owned();
        let (kind, reason) = (text("type"), text("reason"));
        return Err(match kind.as_str() {
            "index_not_found_exception" => Error::Refused {
                status: 404,
                kind,
                reason,
            },
            _ => Error::Incomplete(format!(
                "a shard of {index} did not answer: {kind}: {reason}"
            )),
        });
    }
    copies.retain(|copy| copy.found == Some(true));
    Ok(copies)
}

/// Documents of one of our hidden indices, which may not have been made yet.
pub async fn get_hidden(
    cluster: &Cluster,
    alias: &str,
    ids: &[String],
) -> Result<Vec<Copy>, Error> {
    let wanted: Vec<_> = ids.iter().map(|id| (id.as_str(), None)).collect();
    match get(cluster, alias, &wanted, true).await {
        Err(error) if error.status() == Some(404) => Ok(Vec::new()),
        copies => copies,
    }
}

/// A routing value for each shard, so that a document can be looked for wherever it may be.
pub async fn routing_of_each_shard(cluster: &Cluster, index: &Index) -> Result<Vec<String>, Error> {
    let mut found = BTreeMap::from_iter((index.shards == 1).then(|| (0, "0".to_owned())));
    let mut candidates = 0u32..;
    while found.len() < index.shards {
        let routing = candidates.next().unwrap_or_default().to_string();
        let request = Request::to(Method::Get, SearchShardsParts::Index(&[&index.name]).url())
            .query("routing", &routing)
            .query("filter_path", "shards.shard");
        let answer = cluster.json(request).await?;
        let (Some(1), Some(shard)) = (
            answer["shards"].as_array().map(Vec::len),
            answer["shards"][0][0]["shard"].as_u64(),
        ) else {
            let problem = crate::problem::Problem::error(format!(
                "a routing value does not lead to one shard of {:?}",
                index.name
            ));
            return Err(Error::Unfit(
                problem.fix("remove routing_partition_size from its settings"),
            ));
        };
        found.entry(shard).or_insert(routing);
    }
    Ok(found.into_values().collect())
}

/// Cuts an index's sequence numbers, from `first` on, into ranges that can be listed one by one. A
/// scroll cannot be taken up again after a restart, but these can.
pub async fn sequence_windows(
    cluster: &Cluster,
    index: &Index,
    first: u64,
) -> Result<Vec<Range<u64>>, Error> {
    const DOCUMENTS_A_WINDOW: u64 = 50_000;
    let search = json!({"size": 1, "_source": false, "track_total_hits": true, "sort": [{"_seq_no": "desc"}],
        "query": {"range": {"_seq_no": {"gte": first}}}});
    let request = Request::to(Method::Post, SearchParts::Index(&[&index.name]).url())
        .query("allow_partial_search_results", "false");
    let hits = cluster.json(request.json(&search).read_only()).await?["hits"].take();
    let Some(last) = hits["hits"][0]["sort"][0].as_u64() else {
        return Ok(Vec::new());
    };
    let windows = hits["total"]["value"].as_u64().unwrap_or(0) / DOCUMENTS_A_WINDOW + 1;
    let width = (last + 1 - first).div_ceil(windows);
    Ok((first..=last)
        .step_by(width as usize)
        .map(|start| start..start + width)
        .collect())
}

/// Every document that a search finds, a page at a time.
pub struct Scroll<'a> {
    cluster: &'a Cluster,
    first: Option<Request>,
    id: Option<String>,
}

impl<'a> Scroll<'a> {
    pub fn ids(cluster: &'a Cluster, index: &Index) -> Scroll<'a> {
        Scroll::documents(cluster, index, SCROLL_PAGE, false)
    }

    /// The ids of one of [`sequence_windows`].
    pub fn ids_within(cluster: &'a Cluster, index: &Index, window: &Range<u64>) -> Scroll<'a> {
        let within = json!({"range": {"_seq_no": {"gte": window.start, "lt": window.end}}});
        Scroll::ids_of(cluster, index, within)
    }

    pub fn ids_of(cluster: &'a Cluster, index: &Index, query: Value) -> Scroll<'a> {
        let size = index.window.min(SCROLL_PAGE);
        Scroll::new(
            cluster,
            &index.name,
            json!({"size": size, "_source": false, "query": query}),
        )
    }

    /// At most `page` at a time.
    pub fn documents(
        cluster: &'a Cluster,
        index: &Index,
        page: usize,
        with_source: bool,
    ) -> Scroll<'a> {
        let size = page.min(index.window).min(SCROLL_PAGE);
        Scroll::new(
            cluster,
            &index.name,
            json!({"size": size, "_source": with_source}),
        )
    }

    pub fn matching(cluster: &'a Cluster, index: &str, query: Value) -> Scroll<'a> {
        Scroll::new(cluster, index, json!({"size": SCROLL_PAGE, "query": query}))
    }

    fn new(cluster: &'a Cluster, index: &str, mut search: Value) -> Scroll<'a> {
        search["sort"] = json!(["_doc"]);
        let request = Request::to(Method::Post, SearchParts::Index(&[index]).url())
            .query("scroll", SCROLL_LIFE)
            .query("allow_partial_search_results", "false");
        Scroll {
            cluster,
            first: Some(request.json(&search)),
            id: None,
        }
    }

    /// Fetches each page while the one before it is visited.
    pub async fn for_each_page<E: From<Error>, F: Future<Output = Result<(), E>>>(
        mut self,
        mut visit: impl FnMut(Vec<Copy>) -> F,
    ) -> Result<(), E> {
        let mut page = self.next().await?;
        while let Some(copies) = page {
            (page, ()) = tokio::try_join!(async { Ok(self.next().await?) }, visit(copies))?;
        }
        Ok(())
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Copy>>, Error> {
        #[derive(Deserialize)]
        struct Page {
            #[serde(rename = "_scroll_id")]
            id: Option<String>,
            #[serde(rename = "_shards")]
            shards: Value,
            #[serde(default)]
            hits: Hits,
        }
        #[derive(Default, Deserialize)]
        struct Hits {
            hits: Vec<Copy>,
        }
        let request = match (self.first.take(), &self.id) {
            (Some(first), _) => first,
            (None, Some(id)) => continuation(id, SCROLL_LIFE),
            (None, None) => return Ok(None),
        };
        // With a `filter_path` the engine would parse each source, and respell its numbers.
        let page: Page = self.cluster.client.send(request).await?.json()?;
        self.id = page.id;
        if page.shards["failed"]
            .as_u64()
            .is_some_and(|failed| failed > 0)
        {
            return Err(Error::Incomplete(
                "a shard failed while an index was being listed".to_owned(),
            ));
        }
        if page.hits.hits.is_empty()
            && let Some(id) = self.id.take()
        {
            close_scroll(self.cluster.client.clone(), id).await;
        }
        Ok(Some(page.hits.hits).filter(|hits| !hits.is_empty()))
    }
}

impl Drop for Scroll<'_> {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (self.id.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(close_scroll(self.cluster.client.clone(), id));
        }
    }
}

/// A node keeps only 500 scrolls open, for all of its clients.
async fn close_scroll(client: Client, id: String) {
    static WARNING: Once = Once::new();
    let clear = Request::to(Method::Delete, ClearScrollParts::None.url());
    match client
        .send(clear.json(&json!({"scroll_id": id})).read_only())
        .await
    {
        Err(error) if error.is_forbidden() => {
            WARNING.call_once(|| tracing::warn!("cannot close a scroll: {error}"));
            // Whoever may read a scroll may also cut its life short.
            let _ = client.send(continuation(&id, "1ms")).await;
        }
        // After any other failure it expires by itself.
        _ => {}
    }
}

fn continuation(id: &str, life: &str) -> Request {
    Request::to(Method::Post, ScrollParts::None.url())
        .json(&json!({"scroll": life, "scroll_id": id}))
}

/// Whether each document would come out of `pipeline`.
pub async fn survive(
    cluster: &Cluster,
    index: &str,
    pipeline: &str,
    documents: &[(&str, &[u8])],
) -> Result<Vec<bool>, Error> {
    let parsed = |source: &[u8]| serde_json::from_slice::<Value>(source).unwrap_or_default();
    let documents: Vec<Value> = documents
        .iter()
        .map(|(id, source)| json!({"_index": index, "_id": id, "_source": parsed(source)}))
        .collect();
    let request = Request::to(Method::Post, IngestSimulateParts::Id(pipeline).url())
        .json(&json!({"docs": documents}));
    let answer = cluster.json(request.read_only()).await?;
    Ok((0..documents.len())
        .map(|at| answer["docs"][at]["doc"].is_object())
        .collect())
}
