//! What an index holds, and what it lacks.

use indicatif::HumanCount;

use super::counted;
use crate::cli::terminal::{plain, print};
use crate::commands::contents::{Contents, OddValues, Rejections};

pub fn contents(index: &str, contents: &Contents) {
    print(format!(
        "{index}: {}",
        counted(contents.documents, "document")
    ));
    rejections(index, &contents.rejected);
    odd_values(index, &contents.odd_values);
}

pub fn rejections(index: &str, rejected: &Rejections) {
    list(index, rejected, "rejected");
}

pub fn odd_values(index: &str, odd: &OddValues) {
    list(index, &odd.left_out, "with a value left out");
    list(
        index,
        &odd.unsearchable,
        "with a value that cannot be searched",
    );
}

fn list(index: &str, rejected: &Rejections, what: &str) {
    if rejected.count > 0 {
        print(format!(
            "{index}: {} {what}",
            counted(rejected.count, "document")
        ));
    }
    rejected
        .examples
        .iter()
        .for_each(|example| print(format!("  {:?}: {}", example.id, plain(&example.reason))));
    if let more @ 1.. = rejected
        .count
        .saturating_sub(rejected.examples.len() as u64)
    {
        print(format!(
            "  and {} more; `pg2search status --rejected N` lists up to 10,000",
            HumanCount(more)
        ));
    }
}
