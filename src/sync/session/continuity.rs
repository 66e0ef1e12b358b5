//! Whether a generation can carry on from the slot.

use crate::postgres::facts::Facts;
use crate::search::generation::Index;
use crate::search::state::Record;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Continuity {
    /// The slot holds every change that it has not seen.
    Whole,
    /// So it does, but the server may have lost commits that were already indexed.
    Doubtful,
    Broken(&'static str),
}

pub fn of(
    record: Option<&Record>,
    index: &Index,
    facts: &Facts,
    publication: Option<u32>,
) -> Continuity {
    let Some(record) = record else {
        return Continuity::Broken("there is no record of how far it was followed");
    };
    let (now, slot) = (&facts.origin, facts.resumes_at());
    let breaks = [
        (record.uuid != index.uuid, "it was restored or made anew"),
        (
            !record.origin.is_same_database(now),
            "it was built from another server or database",
        ),
        (
            record.position > facts.position,
            "the server was restored to an earlier state",
        ),
        (
            record.publication != publication,
            "the publication was dropped",
        ),
        (slot.is_none(), "the replication slot was lost"),
        (
            slot > Some(record.position),
            "the replication slot was lost, or moved on without it (as while it is blocked, or when two schema files share a --name)",
        ),
        (record.stale, "it has missed changes"),
    ];
    if let Some((_, why)) = breaks.into_iter().find(|(applies, _)| *applies) {
        return Continuity::Broken(why);
    }
    // Reads see asynchronous commits, which a crash can undo, and a promoted standby may lack any.
    let may_have_lost_commits =
        record.origin.timeline != now.timeline || record.origin.recovered != now.recovered;
    // A copy of a stopped server starts like the original, but with its slot further back.
    let may_be_a_copy = record.origin.started != now.started && slot < Some(record.last_change);
    if may_have_lost_commits || may_be_a_copy {
        Continuity::Doubtful
    } else {
        Continuity::Whole
    }
}
