//! schema.json, from text to typed entries, with every problem that needs no server to find.
//!
//! Reading goes on past a problem and yields what can still be trusted, so that the planner can
//! add its own findings in the same run. Nothing may be built from entries that came with an error.

mod entry;
mod id_template;
mod link;
mod node;
mod reader;
mod render;
mod source;
mod tenants;
mod unexpanded;
mod variables;

#[cfg(test)]
mod tests;

use serde_json::Value;

pub use entry::{Entry, Output, STATE_INDEX};
pub use id_template::IdTemplate;
pub use link::Link;
pub use node::{BaseTable, Cardinality, Column, ForeignKey, Node, Relationship, Variant};
pub use reader::{read, stray_key};
pub use source::{Location, MOST_BYTES, MOST_LEVELS, Source};
pub use tenants::{Patterns, TENANT_FIELD, TENANT_PLACEHOLDER, Tenancy};

use crate::problem::{Place, Problem, abridge};

/// Reads every entry of a file. `variables` gives the value of a `$NAME`.
pub fn parse(
    source: &Source,
    variables: &dyn Fn(&str) -> Option<String>,
) -> (Vec<Entry>, Vec<Problem>) {
    let mut problems = Vec::new();
    let mut entries = Vec::new();
    let root = Place::default();
    match source.json(&mut problems) {
        None => {}
        Some(Value::Array(definitions)) if !definitions.is_empty() => {
            for (position, mut definition) in definitions.into_iter().enumerate() {
                let place = root.item(position);
                unexpanded::check_entry(&definition, &place, &mut problems);
                variables::expand_entry(&mut definition, variables, &place, &mut problems);
                entries.extend(Entry::read(&definition, &place, &mut problems));
            }
        }
        Some(Value::Object(_)) => problems.push(
            Problem::error("the file must be a list of entries, one for each index")
                .at(&root)
                .fix("put [ and ] around this object"),
        ),
        Some(_) => problems.push(
            Problem::error("the file defines no index")
                .at(&root)
                .fix(source::SMALLEST_FILE),
        ),
    }
    abridge(&mut problems);
    (entries, problems)
}
