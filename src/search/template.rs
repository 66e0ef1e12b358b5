//! The user's index templates, and the engine's opinion of an index that is not yet made.
//!
//! A template written for `books` does not match a generation's name, so we ask what it would
//! give `books` and put that into the generation ourselves.

use serde_json::{Value, json};

use super::client::{Error, Method, Request};
use super::{Cluster, generation, mapping};
use crate::transform::{FlowOutput, Kind};

/// The body that creates a generation for `output`.
pub async fn index_body(cluster: &Cluster, output: &FlowOutput) -> Result<Value, Error> {
    let index = &output.output.index;
    let names = [index.clone(), generation::new_name(index)];
    let dialect = if has_vector(&output.kind) {
        cluster.dialect_with_vectors().await?
    } else {
        cluster.dialect
    };
    Ok(mapping::index_body(
        &output.output,
        &output.kind,
        &template(cluster, &names).await?,
        dialect,
    ))
}

fn has_vector(kind: &Kind) -> bool {
    matches!(kind.innermost(), Kind::Vector(_))
        || kind
            .innermost()
            .fields()
            .iter()
            .any(|field| has_vector(&field.kind))
}

/// What templates give the first of `names` that any matches.
async fn template(cluster: &Cluster, names: &[String]) -> Result<Value, Error> {
    for name in names {
        let simulated = cluster
            .if_offered(
                Request::new(Method::Post, &["_index_template", "_simulate_index", name])
                    .read_only(),
            )
            .await?;
        if let Some(template) =
            simulated.and_then(|mut answer| answer.get_mut("template").map(Value::take))
        {
            return Ok(template);
        }
    }
    let legacy = cluster
        .if_offered(Request::new(Method::Get, &["_template"]))
        .await?
        .unwrap_or_default();
    let applies = |template: &&Value| {
        let mut patterns = template["index_patterns"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        patterns.any(|pattern| {
            names
                .iter()
                .any(|name| mapping::wildcard_matches(pattern, name))
        })
    };
    let mut matching: Vec<&Value> = legacy
        .as_object()
        .into_iter()
        .flat_map(|all| all.values())
        .filter(applies)
        .collect();
    matching.sort_by_key(|template| template["order"].as_i64());
    let mut merged = Value::Null;
    matching
        .into_iter()
        .for_each(|template| overlay(&mut merged, template));
    Ok(merged)
}

fn overlay(under: &mut Value, over: &Value) {
    match (under, over) {
        (Value::Object(under), Value::Object(over)) => over
            .iter()
            .for_each(|(key, value)| overlay(under.entry(key).or_insert(Value::Null), value)),
        (under, over) => *under = over.clone(),
    }
}

/// Why the engine would refuse to create an index with this body. It creates nothing.
pub async fn objection(cluster: &Cluster, body: &Value) -> Result<Option<String>, Error> {
    // The priority only has to differ from that of the user's own catch-all templates.
    let trial = json!({"index_patterns": [generation::new_name("pg2search-trial")], "priority": 2_024_071_113, "template": body});
    match cluster
        .if_offered(
            Request::new(Method::Post, &["_index_template", "_simulate"])
                .json(&trial)
                .read_only(),
        )
        .await
    {
        Err(Error::Refused {
            status: 400,
            reason,
            ..
        }) => Ok(Some(reason)),
        answer => answer.map(|_| None),
    }
}
