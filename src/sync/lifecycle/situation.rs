//! All that the decision about one index name goes by.

use std::collections::HashMap;

use super::continuity::SlotState;
use super::stored::Stored;
use crate::problem::Problem;
use crate::search::amendment::Amendment;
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
    /// By output: what its definition means, if its entry resolves.
    pub meanings: Vec<Option<&'a str>>,
    pub stored: &'a Stored,
    /// By generation, for those that an edit leaves with the right documents.
    pub amendments: &'a HashMap<String, Amendment>,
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
    /// The engine has refused an amendment, so the edit takes a rebuild after all.
    pub cannot_amend: bool,
}
