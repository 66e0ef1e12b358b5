//! Decides what each index needs: which generations to keep, load, hold, swap in and delete.
//!
//! The decision does no I/O. It is made afresh at the start of every session, from what the two
//! servers hold, so that a crash at any point leaves a situation that it can read.
//!
//! Why no ordinary mistake costs a live index:
//!
//! - A searched generation goes only in a [`Cutover`], which is ordered only while every entry that
//!   feeds the index resolves, and which waits for the loads that replace it.
//! - A generation from another database is left alone, and so is its whole index, until a take-over.
//! - A cutover that would lose most of the documents is [held](hold).
//! - An index without our label is never deleted, except by a take-over.

mod continuity;
mod decide;
pub mod hold;
pub mod in_place;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt;

use crate::plan::definition_hash;
use crate::problem::Problem;
use crate::search::generation::{Index, Label};
use crate::search::state::{Ask, Hold, Record};
pub use continuity::{Continuity, Stream};
pub use decide::decide;

/// All that the decision about one index name goes by.
pub struct Situation<'a> {
    pub index: &'a str,
    pub deployment: &'a str,
    pub database: &'a str,
    /// The other databases that the schema file feeds into it.
    pub partners: Vec<&'a str>,
    /// What the schema file feeds into it from this database.
    pub outputs: Vec<Wanted<'a>>,
    pub stored: &'a Stored,
    pub stream: Stream<'a>,
    pub intent: Intent<'a>,
}

pub struct Wanted<'a> {
    pub identity: in_place::Identity<'a>,
    /// Or why its entry does not resolve.
    pub fingerprint: Result<&'a str, &'a Problem>,
}

/// What the process that decides has been told to do.
#[derive(Clone, Copy, Default)]
pub struct Intent<'a> {
    pub ask: Option<&'a Ask>,
    /// It only keeps the index from missing changes, while it works on another.
    pub only_follows: bool,
    pub holds_every_rebuild: bool,
}

/// What the engine holds under one index name.
#[derive(Default)]
pub struct Stored {
    pub indices: Vec<Index>,
    /// By generation.
    pub records: HashMap<String, Record>,
}

#[derive(Debug, Default)]
pub struct Decision {
    pub index: String,
    /// The generations to write to.
    pub steps: Vec<Step>,
    pub cutover: Option<Cutover>,
    /// Our generations that nothing needs or searches.
    pub obsolete: Vec<String>,
    /// Why the index stays as it is.
    pub blocked: Option<Problem>,
}

#[derive(Debug)]
pub struct Step {
    /// What our state knows it by; the index's own name if we made it.
    pub name: String,
    /// Absent until it is created.
    pub index: Option<Index>,
    /// A position in [`Situation::outputs`]; absent if it follows the definition in its label.
    pub output: Option<usize>,
    pub action: Action,
    pub hold: Option<Hold>,
    pub takes_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// It is searched, and stays.
    Keep,
    Load(Reason),
    /// It is loaded, and waits for `promote`.
    Hold,
    /// It is searched and followed, until something replaces it.
    Retire,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Missing,
    Changed,
    OtherName,
    Asked,
    Interrupted,
    FirstInPlace,
    ChangedInPlace,
    Gap(&'static str),
}

/// Moves the alias, once the loads are complete.
#[derive(Debug)]
pub struct Cutover {
    pub outgoing: Vec<Index>,
    pub policy: Policy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    Swap,
    SwapUnlessShrunk,
    Hold(Hold),
}

impl Action {
    pub fn is_load(self) -> bool {
        matches!(self, Action::Load(_))
    }

    /// Whether searches find it only after the cutover.
    pub fn is_incoming(self) -> bool {
        matches!(self, Action::Load(_) | Action::Hold)
    }
}

impl Decision {
    pub fn load_reason(&self) -> Option<Reason> {
        self.steps.iter().find_map(|step| match step.action {
            Action::Load(reason) => Some(reason),
            _ => None,
        })
    }

    /// Why a finished rebuild waits for `promote`, if one does.
    pub fn held(&self) -> Option<Hold> {
        let hold = self.steps.iter().find_map(|step| step.hold);
        hold.filter(|_| self.load_reason().is_none())
    }
}

impl Stored {
    pub fn searched<'a>(&'a self, index: &'a str) -> impl Iterator<Item = &'a Index> {
        self.indices
            .iter()
            .filter(move |found| found.is_searched_as(index))
    }
}

/// The hash of the definition that a generation was built from.
pub fn definition_of(label: &Label) -> String {
    let definition = serde_json::from_str(&label.definition);
    definition
        .map(|definition| definition_hash(&definition))
        .unwrap_or_default()
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Reason::Missing => "it does not exist yet",
            Reason::Changed => "its definition or its tables changed",
            Reason::OtherName => "it was built under another --name",
            Reason::Asked => "a bootstrap was asked for",
            Reason::Interrupted => "its load was interrupted, and goes on where it was",
            Reason::FirstInPlace => "it exists already, and is written in place",
            Reason::ChangedInPlace => "its definition changed",
            Reason::Gap(why) => why,
        })
    }
}
