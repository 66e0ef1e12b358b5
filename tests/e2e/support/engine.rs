//! A blocking client for the search engine, independent of the product's.

use serde_json::{Value, json};

use super::wait::patience;

#[derive(Clone)]
pub struct Engine {
    url: String,
    agent: ureq::Agent,
}

#[derive(Debug, Clone)]
pub struct Hit {
    pub id: String,
    pub routing: Option<String>,
    pub source: Value,
}

impl Engine {
    pub fn new(url: &str) -> Self {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .timeout_global(Some(patience()))
            .build();
        Self {
            url: url.trim_end_matches('/').to_owned(),
            agent: config.into(),
        }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The status and body of the answer; an error only when there is none.
    pub fn exchange(
        &self,
        method: &str,
        path: &str,
        body: &[u8],
    ) -> Result<(u16, Vec<u8>), String> {
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("content-type", "application/json");
        let response = if body.is_empty() && !matches!(method, "POST" | "PUT") {
            self.agent.run(request.body(()).unwrap())
        } else {
            let config = self.agent.configure_request(request.body(body).unwrap());
            self.agent
                .run(config.allow_non_standard_methods(true).build())
        };
        let mut response = response.map_err(|error| format!("{method} {path}: {error}"))?;
        let body = response
            .body_mut()
            .with_config()
            .limit(u64::MAX)
            .read_to_vec();
        let body = body.map_err(|error| format!("{method} {path}: {error}"))?;
        Ok((response.status().as_u16(), body))
    }

    /// The JSON of a successful answer. A null `body` sends none.
    pub fn try_send(&self, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let (status, answer) = self.exchange(method, path, body.as_bytes())?;
        if status >= 300 {
            let answer = String::from_utf8_lossy(&answer);
            return Err(format!("{method} {path}: {status} {answer}"));
        }
        serde_json::from_slice(&answer).map_err(|error| format!("{method} {path}: {error}"))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.try_send("GET", path, &Value::Null).unwrap()
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: Value) -> Value {
        self.try_send("PUT", path, &body).unwrap()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.try_send("POST", path, &body).unwrap()
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Value {
        self.try_send("DELETE", path, &Value::Null).unwrap()
    }

    pub fn is_opensearch(&self) -> bool {
        self.get("/")["version"]["distribution"] == "opensearch"
    }

    pub fn refresh(&self, index: &str) -> Result<(), String> {
        self.try_send("POST", &format!("/{index}/_refresh"), &Value::Null)
            .map(drop)
    }

    /// Every document that a search finds now, without a refresh.
    pub fn hits(&self, index: &str) -> Result<Vec<Hit>, String> {
        let query = json!({"size": 10_000, "sort": ["_doc"], "track_total_hits": true});
        let mut page = self.try_send("POST", &format!("/{index}/_search?scroll=1m"), &query)?;
        let mut hits = Vec::new();
        loop {
            every_shard_answered(&page)?;
            let found = page["hits"]["hits"].as_array_mut().unwrap();
            hits.extend(found.iter_mut().map(|hit| Hit {
                id: hit["_id"].as_str().unwrap().to_owned(),
                routing: hit["_routing"].as_str().map(str::to_owned),
                source: hit["_source"].take(),
            }));
            let scroll_id = &page["_scroll_id"];
            if page["hits"]["total"]["value"].as_u64() <= Some(hits.len() as u64) {
                let _ = self.try_send(
                    "DELETE",
                    "/_search/scroll",
                    &json!({"scroll_id": scroll_id}),
                );
                return Ok(hits);
            }
            let next = json!({"scroll": "1m", "scroll_id": scroll_id});
            page = self.try_send("POST", "/_search/scroll", &next)?;
        }
    }

    /// How many documents a search finds now, without a refresh.
    pub fn count(&self, index: &str) -> Result<u64, String> {
        let answer = self.try_send("GET", &format!("/{index}/_count"), &Value::Null)?;
        every_shard_answered(&answer)?;
        Ok(answer["count"].as_u64().unwrap())
    }

    /// The real indices behind a name, alias or pattern, hidden ones too, sorted.
    pub fn try_indices(&self, name: &str) -> Result<Vec<String>, String> {
        let path =
            format!("/{name}/_settings/index.uuid?expand_wildcards=all&ignore_unavailable=true");
        let answer = self.try_send("GET", &path, &Value::Null)?;
        let mut names: Vec<_> = answer.as_object().unwrap().keys().cloned().collect();
        names.sort();
        Ok(names)
    }

    #[track_caller]
    pub fn indices(&self, name: &str) -> Vec<String> {
        self.try_indices(name).unwrap()
    }

    /// The one real index behind an alias.
    #[track_caller]
    pub fn generation(&self, alias: &str) -> String {
        let mut indices = self.indices(alias);
        assert_eq!(indices.len(), 1, "{alias} covers {indices:?}");
        indices.remove(0)
    }

    /// The mappings of the one index behind a name.
    #[track_caller]
    pub fn mappings(&self, name: &str) -> Value {
        let index = self.generation(name);
        self.get(&format!("/{index}/_mapping"))[&index]["mappings"].take()
    }
}

fn every_shard_answered(answer: &Value) -> Result<(), String> {
    let shards = &answer["_shards"];
    let whole = shards["successful"] == shards["total"];
    whole
        .then_some(())
        .ok_or_else(|| format!("not every shard answered: {shards}"))
}
