//! Where Elasticsearch 7.17, 8 and 9 and OpenSearch 2 and 3 differ.

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::source::DERIVED_KNN_SOURCE;

/// From this length vectors are a model's embeddings, which the engine's defaults are made for.
const SHORT_VECTOR: u32 = 384;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Engine {
    Elasticsearch,
    OpenSearch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Dialect {
    pub engine: Engine,
    pub major: u32,
    pub minor: u32,
    /// Whether it has a vector type. OpenSearch has one only with its k-NN plugin.
    pub vectors: bool,
}

impl Dialect {
    /// From the answer to `GET /`.
    pub fn of(about: &Json) -> Option<Dialect> {
        let version = |key: &str| {
            let text = about["version"][key].as_str()?;
            let mut numbers = text
                .split(['.', '-'])
                .map_while(|it| it.parse::<u32>().ok());
            Some((numbers.next()?, numbers.next()?))
        };
        let is_opensearch = about["version"]["distribution"] == "opensearch"
            || (about["tagline"].as_str()).is_some_and(|line| line.contains("OpenSearch"));
        let (engine, (major, minor)) = match (is_opensearch, version("number")?) {
            (false, number) => (Engine::Elasticsearch, number),
            // In compatibility mode it claims to be 7.10.2, and only its Lucene tells its age.
            (true, (7, _)) => match version("lucene_version") {
                Some((10.., _)) => (Engine::OpenSearch, (3, 0)),
                Some((9, 9..)) | None => (Engine::OpenSearch, (2, 12)),
                Some(_) => (Engine::OpenSearch, (1, 0)),
            },
            (true, number) => (Engine::OpenSearch, number),
        };
        Some(Dialect {
            engine,
            major,
            minor,
            vectors: true,
        })
    }

    fn at_least(self, major: u32, minor: u32) -> bool {
        (self.major, self.minor) >= (major, minor)
    }

    /// The mapping of a vector that can be searched by distance, if the engine has one this long.
    ///
    /// Distance is Euclidean, because under cosine a zero vector costs its whole document.
    pub fn vector(self, dimensions: u32) -> Option<Json> {
        match (self.engine, dimensions) {
            _ if !self.vectors => None,
            // Earlier versions allow fewer dimensions, and the earliest refuse null.
            (Engine::Elasticsearch, 1..=4096) if self.at_least(8, 11) => {
                let mut mapping = json!({
                    "type": "dense_vector", "dims": dimensions, "index": true, "similarity": "l2_norm"
                });
                // By default it rounds each number to a byte, which muddles short vectors' order.
                if dimensions < SHORT_VECTOR {
                    mapping["index_options"] = json!({"type": "hnsw"});
                }
                Some(mapping)
            }
            // The plugin's default method differs by version, and needs a native library.
            (Engine::OpenSearch, 1..=16_000) => Some(json!({
                "type": "knn_vector", "dimension": dimensions,
                "method": {"name": "hnsw", "engine": "lucene", "space_type": "l2"}
            })),
            _ => None,
        }
    }

    /// Whether vectors are left out of `_source` unless a setting keeps them.
    pub fn hides_vectors_from_source(self) -> bool {
        self.engine == Engine::Elasticsearch && self.at_least(9, 2)
    }

    /// Whether it may apply a bulk in parts, each as if it were a request of its own.
    pub fn splits_bulks(self) -> bool {
        self.engine == Engine::Elasticsearch && self.at_least(8, 16)
    }

    /// The version to ask for, if this one is too old to make a change of aliases conditional.
    pub fn needs_upgrade_to(self) -> Option<&'static str> {
        match self.engine {
            Engine::Elasticsearch => (!self.at_least(7, 17)).then_some("Elasticsearch 7.17"),
            Engine::OpenSearch => (!self.at_least(2, 12)).then_some("OpenSearch 2.12"),
        }
    }

    /// Settings that make a `knn_vector` searchable, and keep its digits in `_source`.
    pub fn vector_settings(self) -> &'static [(&'static str, bool)] {
        match self.engine {
            Engine::Elasticsearch => &[],
            Engine::OpenSearch if self.at_least(3, 0) => {
                &[("index.knn", true), (DERIVED_KNN_SOURCE, false)]
            }
            Engine::OpenSearch => &[("index.knn", true)],
        }
    }

    /// The type for a GeoJSON point. Older versions read GeoJSON only as a shape.
    pub fn point_type(self) -> &'static str {
        match self.engine {
            Engine::Elasticsearch if self.at_least(8, 2) => "geo_point",
            Engine::OpenSearch if self.at_least(2, 4) => "geo_point",
            _ => "geo_shape",
        }
    }

    /// This engine's name for a field type that the other engine may call something else.
    pub fn type_name(self, name: &str) -> &str {
        match (self.engine, name) {
            (Engine::Elasticsearch, "flat_object") => "flattened",
            (Engine::OpenSearch, "flattened") => "flat_object",
            _ => name,
        }
    }
}
