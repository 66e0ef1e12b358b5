//! The engine that we are talking to.

use elasticsearch::cat::CatPluginsParts;
use elasticsearch::indices::IndicesRefreshParts;
use elasticsearch::ingest::IngestGetPipelineParts;
use elasticsearch::{CountParts, InfoParts};
use serde_json::Value;

use super::client::{Client, Error, Method, Request};
use super::{Dialect, Engine};
use crate::problem::Problem;

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub dialect: Dialect,
    /// Tells this cluster from others that have indices of the same names.
    pub id: String,
    /// What a leader adds to a hidden index's alias to write to it; see [`super::state::fence`].
    pub(super) write_suffix: String,
}

impl Cluster {
    pub async fn connect(client: &Client) -> Result<Cluster, Error> {
        let mut cluster = Cluster {
            client: client.clone(),
            dialect: Dialect {
                engine: Engine::OpenSearch,
                major: 2,
                minor: 17,
                vectors: true,
            },
            id: client.address(),
            write_suffix: String::new(),
        };
        // Amazon's serverless collections do not describe themselves.
        if client.is_serverless() {
            return Ok(cluster);
        }
        let about = cluster
            .json(Request::to(Method::Get, InfoParts::None.url()))
            .await?;
        let version = about["version"]["number"].as_str().unwrap_or_default();
        let mut numbers = version
            .split(['.', '-'])
            .map_while(|number| number.parse().ok());
        let (Some(major), Some(minor)) = (numbers.next(), numbers.next()) else {
            let problem = Problem::error(format!(
                "{} is not Elasticsearch or OpenSearch",
                client.address()
            ));
            return Err(Error::Unfit(problem.fix("check ELASTICSEARCH_URL")));
        };
        let is_opensearch = about["version"]["distribution"] == "opensearch"
            || about["tagline"]
                .as_str()
                .is_some_and(|line| line.contains("OpenSearch"));
        cluster.dialect = match (is_opensearch, major) {
            // In compatibility mode it claims to be 7.10.2.
            (true, 7) => Dialect {
                minor: 12,
                ..cluster.dialect
            },
            (true, _) => Dialect {
                major,
                minor,
                ..cluster.dialect
            },
            (false, _) => Dialect {
                engine: Engine::Elasticsearch,
                major,
                minor,
                vectors: true,
            },
        };
        if let Some(oldest) = cluster.dialect.needs_upgrade_to() {
            return Err(Error::Unfit(
                Problem::error(format!(
                    "the search engine's version, {version}, is too old"
                ))
                .fix(format!("use {oldest} or later")),
            ));
        }
        if about["version"]["build_flavor"] == "serverless" {
            return Err(Error::Unfit(
                Problem::error("Elastic Cloud Serverless is not supported")
                    .fix("use a hosted or self-managed deployment"),
            ));
        }
        if about["cluster_uuid"] == "_na_" {
            return Err(Error::Unreachable(
                "the search engine is still forming its cluster".to_owned(),
            ));
        }
        if let Some(id) = about["cluster_uuid"].as_str() {
            id.clone_into(&mut cluster.id);
        }
        Ok(cluster)
    }

    /// The dialect, having asked whether OpenSearch has its vector plugin.
    pub async fn dialect_with_vectors(&self) -> Result<Dialect, Error> {
        if self.dialect.engine == Engine::Elasticsearch {
            return Ok(self.dialect);
        }
        let plugins = self
            .if_offered(
                Request::to(Method::Get, CatPluginsParts::None.url()).query("format", "json"),
            )
            .await?;
        let vectors = plugins
            .as_ref()
            .and_then(Value::as_array)
            .is_none_or(|list| {
                list.iter()
                    .any(|plugin| plugin["component"] == "opensearch-knn")
            });
        Ok(Dialect {
            vectors,
            ..self.dialect
        })
    }

    pub async fn json(&self, request: Request) -> Result<Value, Error> {
        self.client.send(request).await?.json()
    }

    pub async fn if_found(&self, request: Request) -> Result<Option<Value>, Error> {
        self.unless(&[404], request).await
    }

    /// `None` where this engine lacks the endpoint, or our role may not use it.
    pub async fn if_offered(&self, request: Request) -> Result<Option<Value>, Error> {
        self.unless(&[403, 404, 405, 410], request).await
    }

    async fn unless(&self, statuses: &[u16], request: Request) -> Result<Option<Value>, Error> {
        match self.json(request).await {
            Err(error)
                if error
                    .status()
                    .is_some_and(|status| statuses.contains(&status)) =>
            {
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }

    pub async fn refresh(&self, index: &str) -> Result<(), Error> {
        if !self.client.is_serverless() {
            self.json(
                Request::to(Method::Post, IndicesRefreshParts::Index(&[index]).url()).read_only(),
            )
            .await?;
        }
        Ok(())
    }

    pub async fn count(&self, index: &str) -> Result<u64, Error> {
        let answer = self
            .if_found(Request::to(Method::Get, CountParts::Index(&[index]).url()))
            .await?;
        Ok(answer
            .and_then(|answer| answer["count"].as_u64())
            .unwrap_or(0))
    }

    /// True also when our role may not look.
    pub async fn has_pipeline(&self, name: &str) -> Result<bool, Error> {
        match self
            .json(Request::to(
                Method::Get,
                IngestGetPipelineParts::Id(name).url(),
            ))
            .await
        {
            Err(error) if matches!(error.status(), Some(403 | 404)) => {
                Ok(error.status() == Some(403) || name == "_none")
            }
            answer => answer.map(|_| true),
        }
    }
}
