//! Opening the file, telling what a draft would change, and saving it.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::StudioState;
use super::file::{self, Saved};
use super::refusal::{Answer, shown};
use crate::commands::SchemaFile;
use crate::commands::check::{self, Purpose};
use crate::problem::Severity;

#[derive(Deserialize)]
pub struct Draft {
    text: String,
    /// Of the file that the draft was made from.
    version: String,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Effect {
    Create,
    Rebuild,
    Keep,
    Abandon,
}

pub async fn file(State(studio): StudioState) -> Answer<Saved> {
    Ok(Json(Saved::read(&studio.path)?))
}

pub async fn review(State(studio): StudioState, Json(draft): Json<Draft>) -> Answer<Value> {
    let saved = Saved::read_version(&studio.path, &draft.version)?;
    let draft = saved.admit(draft.text)?.file;
    let mut findings = check::check(
        &studio.deployment,
        &draft,
        &draft.assignments(),
        Purpose::Report,
    )
    .await;
    findings
        .problems
        .retain(|problem| problem.severity > Severity::Note);

    let (before, after) = (definitions(&saved.parsed()), definitions(&draft));
    let kept = after.iter().map(|(index, definition)| {
        // The engine knows best. Without it, the two files tell.
        let outlooks = || {
            findings
                .indices
                .iter()
                .filter(|outlook| outlook.index == *index)
        };
        let (exists, is_loaded) = match outlooks().next() {
            Some(outlook) => (
                outlook.exists,
                outlooks().any(|outlook| outlook.load.is_some()),
            ),
            None => (
                before.contains_key(index),
                before.get(index) != Some(definition),
            ),
        };
        let effect = match (exists, is_loaded) {
            (false, _) => Effect::Create,
            (true, true) => Effect::Rebuild,
            (true, false) => Effect::Keep,
        };
        (index, effect)
    });
    let dropped = before
        .keys()
        .filter(|index| !after.contains_key(*index) && draft.sound().is_ok());
    let effects = kept.chain(dropped.map(|index| (index, Effect::Abandon)));
    let indices =
        Value::from_iter(effects.map(|(index, effect)| json!({"index": index, "effect": effect})));
    Ok(Json(
        json!({"indices": indices, "problems": shown(findings.problems, &draft.source)}),
    ))
}

fn definitions(file: &SchemaFile) -> BTreeMap<String, Vec<String>> {
    let mut by_index = BTreeMap::<String, Vec<String>>::new();
    for outline in file
        .assignments()
        .into_iter()
        .flat_map(|assignment| assignment.outlines)
    {
        by_index
            .entry(outline.index)
            .or_default()
            .push(outline.definition);
    }
    by_index
}

pub async fn save(State(studio): StudioState, Json(draft): Json<Draft>) -> Answer<Saved> {
    let _alone = studio.saving.lock().unwrap();
    let saved = Saved::read_version(&studio.path, &draft.version)?;
    let text = saved.admit(draft.text)?.file.source.text;
    if text != saved.text {
        file::write(&studio.path, &text)?;
    }
    Ok(Json(Saved::new(&studio.path, text)))
}
