//! Makes a generation that of an edited definition, without writing a document.
//!
//! The label goes last, in one request with the new fields. So after a crash the generation either
//! is the edited definition's, or is amended again.

use elasticsearch::indices::IndicesPutMappingParts;
use serde_json::{Value, json};

use super::Cluster;
use super::client::{Error, Method, Request};
use super::generation::{self, HIDDEN, Index, REFRESH, SLOW, TOMBSTONES};
use super::replicas::put_settings;
use crate::mapping::changes::Changes;

#[derive(Clone, Debug, Default)]
pub struct Amendment {
    /// Of the edited definition.
    pub fingerprint: String,
    pub definition: String,
    pub changes: Changes,
    /// Documents will have their fields in another order than those that are stored.
    pub reorders: bool,
    /// The generation's `_meta`, which the engine replaces whole.
    pub meta: Value,
}

impl Amendment {
    /// Gives the generation as it is afterwards.
    pub async fn apply(
        &self,
        cluster: &Cluster,
        index: &Index,
        is_loading: bool,
    ) -> Result<Index, Error> {
        let (mut settings, mut meta) = (self.changes.settings.clone(), self.meta.clone());
        let label = &mut meta["pg2search"];
        (label["fingerprint"], label["definition"]) =
            (json!(self.fingerprint), json!(self.definition));
        if self.reorders {
            label["is_reordered"] = json!(true);
        }
        // The end of the load and the swap put these two in force, from the label.
        if let Some(interval) = settings.get(REFRESH) {
            label["refresh_interval"] = interval.clone();
        }
        if let Some(hidden) = settings.get(HIDDEN) {
            label["is_visible"] = json!(generation::is_visible(hidden));
        }
        let is_searched = (index.label.iter()).any(|label| index.is_searched_as(&label.index));
        settings.retain(|name, _| match name.as_str() {
            REFRESH => !is_loading,
            HIDDEN => is_searched,
            _ => true,
        });
        if let Some(life) = settings.get_mut(TOMBSTONES).filter(|life| life.is_null()) {
            *life = generation::tombstone_life();
        }
        if !settings.is_empty() {
            put_settings(cluster, &index.name, Value::Object(settings)).await?;
        }
        let path = IndicesPutMappingParts::Index(&[&index.name]).url();
        let body = json!({"_meta": meta, "properties": self.changes.properties});
        let request = Request::to(Method::Put, path).json(&body);
        cluster.json(request.timeout(SLOW)).await?;
        let amended = generation::describe(cluster, &index.name).await?.pop();
        let is_amended = |found: &Index| {
            found.uuid == index.uuid
                && (found.label.iter()).any(|label| label.fingerprint == self.fingerprint)
        };
        amended.filter(is_amended).ok_or_else(|| {
            Error::InDoubt(format!("index {:?} does not show its update", index.name))
        })
    }
}
