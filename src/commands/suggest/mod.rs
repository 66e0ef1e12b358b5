//! Guesses that save typing, for `init` and the studio: which tables could be a table's children,
//! and which source field each key of a wanted document means. Nothing here does I/O.

mod children;
mod matching;
mod sources;

pub use children::{Child, Reference, Table, children};
pub use matching::{is_same_name, shape};
pub use sources::{Form, SourceField, source_fields};
