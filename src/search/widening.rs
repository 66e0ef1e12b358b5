//! Gives an index the fields that one more source of its documents has.

use serde_json::{Map, Value, json};

use super::client::{Error, Method, Request};
use super::{Cluster, layout, template};
use crate::transform::FlowOutput;

/// Each type takes the values of those before it.
const WIDENING: [&[&str]; 2] = [&["short", "integer", "long"], &["float", "double"]];

#[derive(Clone)]
pub struct Refusal {
    pub why: String,
    /// A field has another type, which only a new index can change.
    pub is_clash: bool,
}

pub async fn widen(
    cluster: &Cluster,
    index: &str,
    made: &FlowOutput,
) -> Result<Option<Refusal>, Error> {
    let (wanted, live) = tokio::try_join!(
        template::index_body(cluster, made),
        layout::describe(cluster, index)
    )?;
    let (wanted, live) = (&wanted["mappings"], &live["mappings"]);
    let mut body = Map::new();
    match additions(wanted, live, "") {
        Ok(fields) => {
            body.extend((!fields.is_empty()).then(|| ("properties".to_owned(), fields.into())))
        }
        Err(why) => {
            return Ok(Some(Refusal {
                why,
                is_clash: true,
            }));
        }
    }
    let templates = "dynamic_templates";
    if !wanted[templates].is_null() && live[templates].is_null() {
        body.insert(templates.to_owned(), wanted[templates].clone());
    }
    if body.is_empty() {
        return Ok(None);
    }
    let request = Request::new(Method::Put, &[index, "_mapping"]).json(&Value::from(body));
    match cluster.json(request).await {
        Err(error) if error.status() == Some(400) => Ok(Some(Refusal {
            why: format!("the index does not take its fields: {error}"),
            is_clash: false,
        })),
        answer => answer.map(|_| None),
    }
}

/// The properties of `wanted` that `live` lacks, or the first that it has as another type.
fn additions(wanted: &Value, live: &Value, path: &str) -> Result<Map<String, Value>, String> {
    let mut found = Map::new();
    for (name, field) in wanted["properties"].as_object().into_iter().flatten() {
        let Some(known) = live["properties"].get(name) else {
            found.insert(name.clone(), field.clone());
            continue;
        };
        let [needed, held] = [field, known].map(|it| it["type"].as_str().unwrap_or("object"));
        let widens = |types: &&[&str]| {
            types
                .iter()
                .skip_while(|it| **it != needed)
                .any(|it| *it == held)
        };
        if needed != held && !WIDENING.iter().any(widens) {
            return Err(format!(
                "its field \"{path}{name}\" is {needed}, but the index has {held}; the index is rebuilt once every tenant has the new type"
            ));
        }
        let inner = additions(field, known, &format!("{path}{name}."))?;
        if !inner.is_empty() {
            found.insert(name.clone(), json!({"type": held, "properties": inner}));
        }
    }
    Ok(found)
}
