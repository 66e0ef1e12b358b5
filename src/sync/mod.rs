//! Keeps indices in step with a database.
//!
//! Everything ends in the same operation: take dirty root keys, read their documents afresh, and
//! write them ([`write`]). Keys come from the stream ([`stream`]) or from scanning a whole table or
//! index ([`whole`]). A [`session`] decides what each index needs and runs that until anything
//! changes or fails; recovery is always a new session, which starts from the slot and the records.

pub mod build;
pub mod compare;
mod dynamic;
mod error;
mod feed;
pub mod lifecycle;
mod lists;
pub mod monitor;
pub mod session;
mod shared;
mod stream;
pub mod whole;
mod write;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use crate::postgres::Server;
use crate::postgres::control::Control;
use crate::problem::Problem;
use crate::search::client::Client;
use crate::settings::Settings;
pub use error::Error;
use monitor::Monitor;
pub use shared::patiently;

/// The two servers, and how we treat them.
pub struct Deployment {
    pub settings: Settings,
    pub server: Server,
    pub client: Client,
    pub monitor: Monitor,
    /// By database.
    handed_on: Mutex<HashMap<String, Arc<Control>>>,
    /// The warnings that have been shown.
    told: Mutex<HashSet<String>>,
}

impl Deployment {
    /// Connects to nothing yet.
    pub fn new(settings: Settings) -> Result<Arc<Deployment>, Problem> {
        let (server, client) = (
            Server::new(&settings.postgres)?,
            Client::new(&settings.search)?,
        );
        Ok(Arc::new(Deployment {
            settings,
            server,
            client,
            monitor: Monitor::default(),
            handed_on: Mutex::default(),
            told: Mutex::default(),
        }))
    }

    /// Notes that a warning is being shown, and tells whether that is for the first time.
    pub fn is_news(&self, warning: &Problem) -> bool {
        self.told.lock().unwrap().insert(warning.to_string())
    }

    pub fn slot_name(&self, database: &str) -> String {
        crate::postgres::facts::slot_name(&self.settings.name, database)
    }

    pub async fn control(&self, database: &str) -> Result<Arc<Control>, Error> {
        let handed_on = self.handed_on.lock().unwrap().remove(database);
        match handed_on.filter(|control| !control.connection().is_closed()) {
            Some(control) => Ok(control),
            None => Ok(Arc::new(Control::connect(&self.server, database).await?)),
        }
    }

    /// Leaves a connection to the step that comes next, which saves it logging in and preparing.
    pub fn hand_on(&self, database: &str, control: Arc<Control>) {
        self.handed_on
            .lock()
            .unwrap()
            .insert(database.to_owned(), control);
    }
}
