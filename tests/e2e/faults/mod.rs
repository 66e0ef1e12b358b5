//! One scenario for each accident. In none of them may the daemon exit or the index stay wrong.

mod crashes;
mod engine;
mod failover;
mod instances;
mod lost_state;
mod postgres;
mod shutdown;
mod visibility;
