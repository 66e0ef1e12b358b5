//! Elasticsearch and OpenSearch.

pub mod dialect;
pub mod mapping;

pub use dialect::{Dialect, Engine};
