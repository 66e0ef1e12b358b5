//! Elasticsearch and OpenSearch.

pub mod amendment;
pub mod bulk;
pub mod client;
mod cluster;
pub mod fetch;
pub mod generation;
pub mod layout;
pub mod privileges;
mod replicas;
pub mod state;
pub mod template;
pub mod trial;
pub mod widening;

pub use cluster::Cluster;
