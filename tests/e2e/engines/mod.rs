//! What real clusters have that a bare node lacks: roles, vectors, zones and limits.

mod clusters;
mod roles;
mod secured;
mod vectors;
