//! Where Elasticsearch 7.17, 8 and 9 and OpenSearch 2 and 3 differ.

use serde::Serialize;
use serde_json::{Value as Json, json};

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
            (Engine::Elasticsearch, 1..=4096) if self.at_least(8, 11) => Some(json!({
                "type": "dense_vector", "dims": dimensions, "index": true, "similarity": "l2_norm"
            })),
            (Engine::OpenSearch, 1..=16_000) => {
                Some(json!({"type": "knn_vector", "dimension": dimensions}))
            }
            _ => None,
        }
    }

    /// Whether vectors are left out of `_source` unless a setting keeps them.
    pub fn hides_vectors_from_source(self) -> bool {
        self.engine == Engine::Elasticsearch && self.at_least(9, 2)
    }

    /// The version to ask for, if this one is too old to make a change of aliases conditional.
    pub fn needs_upgrade_to(self) -> Option<&'static str> {
        match self.engine {
            Engine::Elasticsearch => (!self.at_least(7, 17)).then_some("Elasticsearch 7.17"),
            Engine::OpenSearch => (!self.at_least(2, 12)).then_some("OpenSearch 2.12"),
        }
    }

    /// Settings that make [`Dialect::vector`] searchable, and keep its digits in `_source`.
    pub fn vector_settings(self) -> &'static [(&'static str, bool)] {
        match self.engine {
            Engine::Elasticsearch => &[],
            Engine::OpenSearch if self.at_least(3, 0) => &[
                ("index.knn", true),
                ("index.knn.derived_source.enabled", false),
            ],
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
