//! Databases, tables and columns to choose from.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::file::Saved;
use super::refusal::{Answer, Refusal};
use super::{Studio, StudioState};
use crate::commands::browse;
use crate::commands::suggest::{self, Table};
use crate::postgres::catalog;
use crate::postgres::control::Control;

#[derive(Deserialize)]
pub struct InDatabase {
    /// As it is written in the file, perhaps with variables.
    database: String,
}

#[derive(Deserialize)]
pub struct OfTable {
    database: String,
    table: Table,
}

pub async fn databases(State(studio): StudioState) -> Answer<Value> {
    let in_file = Saved::read(&studio.path)?
        .parsed()
        .entries
        .pop()
        .map(|entry| entry.database);
    let server = &studio.deployment.server;
    let default = server.default_database().or(in_file.as_deref());
    let control = Control::connect(server, default.unwrap_or("postgres")).await?;
    Ok(Json(
        json!({"names": browse::databases(&control).await?, "default": default}),
    ))
}

pub async fn tables(
    State(studio): StudioState,
    Json(asked): Json<InDatabase>,
) -> Answer<Vec<Table>> {
    let names = catalog::names(&connect(&studio, &asked.database).await?).await?;
    Ok(Json(
        names
            .into_iter()
            .map(|(schema, name)| Table { schema, name })
            .collect(),
    ))
}

pub async fn table(State(studio): StudioState, Json(asked): Json<OfTable>) -> Answer<Value> {
    let control = connect(&studio, &asked.database).await?;
    let (columns, references) = tokio::try_join!(
        browse::columns(&control, &asked.table),
        browse::references(&control, &asked.table)
    )?;
    let children = suggest::children(&asked.table, &references).into_iter().map(|child| {
        json!({"table": child.table, "many": child.many, "via": child.via, "node": child.node.to_string()})
    });
    Ok(Json(
        json!({"columns": columns, "children": Value::from_iter(children)}),
    ))
}

/// The name goes the way of any draft, so that its variables are expanded and guarded alike.
async fn connect(studio: &Studio, database: &str) -> Result<Control, Refusal> {
    let draft = json!([{"database": database, "index": "any", "nodes": {"table": "any"}}]);
    let admitted = Saved::read(&studio.path)?.admit(draft.to_string())?;
    let entry = admitted.file.sound()?.entries.first();
    let database = entry.map_or(database, |entry| &entry.database);
    Ok(Control::connect(&studio.deployment.server, database).await?)
}
