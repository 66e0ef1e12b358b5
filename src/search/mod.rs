//! Elasticsearch and OpenSearch.

pub mod bulk;
pub mod client;
mod cluster;
pub mod dialect;
pub mod fetch;
pub mod generation;
pub mod mapping;
pub mod privileges;
mod replicas;
mod source;
pub mod state;
pub mod template;
pub mod trial;

pub use cluster::Cluster;
pub use dialect::{Dialect, Engine};
