//! All that the decision about one index name goes by.

use super::continuity::SlotState;
use super::stored::Stored;
use crate::problem::Problem;
use crate::search::state::Job;
use crate::sync::assignment::Outline;

pub struct Situation<'a> {
    pub index: &'a str,
    pub deployment: &'a str,
    pub database: &'a str,
    /// The other databases that the schema file feeds into it.
    pub partners: Vec<&'a str>,
    /// What the schema file feeds into it from this database.
    pub outputs: Vec<&'a Outline>,
    /// By output: its fingerprint, or why its entry does not resolve.
    pub fingerprints: Vec<Result<&'a str, &'a Problem>>,
    pub stored: &'a Stored,
    pub slot: SlotState<'a>,
    pub intent: Intent<'a>,
}

/// What the process that decides has been told to do.
#[derive(Clone, Copy, Default)]
pub struct Intent<'a> {
    pub job: Option<&'a Job>,
    /// It only keeps the index from missing changes, while it works on another.
    pub only_follows: bool,
    pub holds_every_rebuild: bool,
}
