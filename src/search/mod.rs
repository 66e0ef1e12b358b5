//! Elasticsearch and OpenSearch.

pub mod client;
pub mod dialect;
pub mod mapping;

pub use dialect::{Dialect, Engine};
