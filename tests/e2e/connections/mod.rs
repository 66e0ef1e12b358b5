//! Reaching PostgreSQL and the search engine in every supported way.

mod front;
mod pooler;
mod postgres;
mod replication;
mod search;
mod secrets;

use pg2search::postgres::Server;
use pg2search::problem::Problem;
use pg2search::settings::{Flags, Settings};

type Variables<'a> = &'a [(&'a str, &'a str)];

/// The settings in an environment of just these variables.
pub fn settings(variables: Variables) -> Settings {
    let owned = |(name, value): &(&str, &str)| (name.to_string(), value.to_string());
    Settings::resolve(
        &Flags::default(),
        &variables.iter().map(owned).collect(),
        &[],
    )
    .unwrap()
}

fn server(variables: Variables) -> Result<Server, Problem> {
    Server::new(&settings(variables).postgres)
}

/// Runs library code, and fails if it never finishes.
#[track_caller]
pub fn run<T>(work: impl Future<Output = T>) -> T {
    let limited = async { tokio::time::timeout(std::time::Duration::from_secs(120), work).await };
    crate::support::RUNTIME
        .block_on(limited)
        .expect("it never finished")
}

#[track_caller]
fn assert_says(error: impl std::fmt::Display, words: &[&str]) {
    let told = error.to_string();
    for word in words {
        assert!(told.contains(word), "{word:?} is not in: {told}");
    }
}
