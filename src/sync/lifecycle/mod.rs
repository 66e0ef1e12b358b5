//! Decides what each index needs: which generations to keep, load, hold, swap in and delete.
//!
//! A [`Survey`] observes both servers, [`decide`](decide::decide) makes a [`Decision`] for each index,
//! [`Opener`] readies its generations, and a [`Cutover`] swaps them in.
//!
//! The decision does no I/O. It is made afresh at the start of every session, from what the two
//! servers hold, so that a crash at any point leaves a situation that it can read.
//!
//! Why no ordinary mistake costs a live index:
//!
//! - A searched generation goes only in a [`Cutover`], which is ordered only while every entry that
//!   feeds the index resolves, and which waits for the loads that replace it.
//! - A generation from another database is left alone, and so is its whole index, until a take-over.
//! - A copy of the server, which cannot be told from its successor, does not start while the
//!   original still feeds the index; see [`rivals`].
//! - A cutover that would lose most of the documents is [held](hold), and such an edit of an index
//!   that is written in place is found by a [`dry_run`].
//! - An index without our label is never deleted, except by a take-over.

mod continuity;
mod cutover;
mod decide;
mod decision;
pub mod dry_run;
mod edits;
pub mod hold;
mod in_place;
mod initial;
mod open;
pub mod rivals;
mod situation;
mod stored;
mod survey;
#[cfg(test)]
mod tests;

pub use cutover::Cutover;
pub use decision::{Action, Decision, Placement, Reason};
pub use open::Opener;
pub use situation::Intent;
pub use stored::{Stored, definition_of};
pub use survey::Survey;
