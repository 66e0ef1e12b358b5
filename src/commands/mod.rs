//! What the command line and the studio can do.

pub mod suggest;
