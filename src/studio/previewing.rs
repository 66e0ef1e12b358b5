//! The documents at a point of the page's draft, and the fields that they offer.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::file::Saved;
use super::point::{Point, WRAPPER};
use super::refusal::{self, Answer, Refusal};
use super::{Studio, StudioState};
use crate::commands::preview::{Preview, Selection, Shown};
use crate::commands::suggest::{self, SourceField};
use crate::problem::{Place, Problem};
use crate::schema::Entry;
use crate::sync::{Deployment, Error};
use crate::transform::Kind;

const TIME_LIMIT: Duration = Duration::from_secs(10);
const ROWS: Selection = Selection::FirstAmong {
    documents: 10,
    rows: 1000,
};

#[derive(Deserialize)]
pub struct Asked {
    text: String,
    entry: usize,
    at: Point,
}

#[derive(Deserialize)]
pub struct ToMatch {
    #[serde(flatten)]
    source: Asked,
    expected: String,
}

#[derive(Default, Serialize)]
pub struct Previewed {
    problems: Vec<refusal::Shown>,
    outputs: Vec<Output>,
    fields: Vec<SourceField>,
}

#[derive(Serialize)]
struct Output {
    index: String,
    documents: Vec<Document>,
    rejected: Vec<Value>,
    mapping: String,
}

/// Its JSON travels as text, because the page's own parser would round long numbers.
#[derive(Serialize)]
pub struct Document {
    pub id: String,
    pub json: String,
}

pub async fn preview(State(studio): StudioState, Json(asked): Json<Asked>) -> Answer<Previewed> {
    previewed(studio, asked).await.map(Json)
}

pub async fn match_keys(State(studio): StudioState, Json(asked): Json<ToMatch>) -> Answer<Value> {
    let expected: Value = serde_json::from_str(&asked.expected)
        .map_err(|error| Problem::error(format!("the expected JSON cannot be read: {error}")))?;
    let source = previewed(studio, asked.source).await?;
    if source.outputs.is_empty() {
        return Err(source.problems.into());
    }
    let shape = suggest::shape(expected.get(0).unwrap_or(&expected), &source.fields);
    Ok(Json(json!({"shape": shape.to_string()})))
}

async fn previewed(studio: Arc<Studio>, asked: Asked) -> Result<Previewed, Refusal> {
    let saved = Saved::read(&studio.path)?;
    let mut draft = saved.admit(asked.text)?;
    let (mut place, mut is_wrapped) = (Place::default().item(asked.entry), false);
    if !matches!(asked.at, Point::Result) {
        let cut = draft
            .json
            .get(asked.entry)
            .and_then(|entry| asked.at.cut(entry));
        let cut = cut.ok_or_else(|| Problem::error("the draft has no such step or table"))?;
        draft = saved.admit(json!([cut.entry]).to_string())?;
        (place, is_wrapped) = (Place::default().item(0), cut.is_wrapped);
    }

    let mut file = draft.file;
    let is_its_own = |problem: &&Problem| {
        problem
            .place
            .as_ref()
            .is_some_and(|at| at.0.starts_with(&place.0))
    };
    let is_sound = !file
        .problems
        .iter()
        .filter(is_its_own)
        .any(Problem::is_error);
    let mut answer = Previewed::default();
    if let Some(entry) = file.entries.into_iter().find(|entry| entry.place == place) {
        match within_limits(studio, entry, is_sound, is_wrapped).await {
            Ok((previewed, advice)) => {
                answer = previewed;
                file.problems.extend(advice);
            }
            Err(error) => file.problems.extend(error.into_problems()),
        }
    }
    answer.problems = refusal::shown(file.problems, &file.source);
    Ok(answer)
}

/// A preview that the page no longer waits for keeps its turn until it ends, because its statement
/// is still running. So typing cannot pile work up in the database.
async fn within_limits(
    studio: Arc<Studio>,
    entry: Entry,
    is_sound: bool,
    is_wrapped: bool,
) -> Result<(Previewed, Vec<Problem>), Error> {
    let turn = studio.previews.clone().acquire_owned().await;
    let task = tokio::spawn(async move {
        let _turn = turn;
        tokio::time::timeout(
            TIME_LIMIT,
            read(&studio.deployment, &entry, is_sound, is_wrapped),
        )
        .await
    });
    task.await?.unwrap_or_else(|_| {
        let message = format!(
            "the preview took longer than {} seconds, and was stopped",
            TIME_LIMIT.as_secs()
        );
        Err(Problem::error(message)
            .fix("index the columns that joins and \"where\" use, or try `pg2search preview`")
            .into())
    })
}

/// An entry with mistakes is still planned, to find the rest of them, but nothing is read for it.
async fn read(
    deployment: &Deployment,
    entry: &Entry,
    is_sound: bool,
    is_wrapped: bool,
) -> Result<(Previewed, Vec<Problem>), Error> {
    let preview = Preview::open(deployment, entry, Some(TIME_LIMIT)).await?;
    if !is_sound {
        return Err(Error::Problems(preview.problems));
    }
    let planned = preview.plan().outputs();
    let outputs = planned.iter().enumerate().map(|(position, made)| Output {
        index: made.output.index.clone(),
        documents: Vec::new(),
        rejected: Vec::new(),
        mapping: preview.index_body(position)["mappings"].to_string(),
    });
    let mut outputs: Vec<Output> = outputs.collect();
    let collect = |shown: Shown| {
        let (output, id) = (&mut outputs[shown.output], shown.id);
        match shown.document {
            Ok(json) => output.documents.push(Document {
                id,
                json: text_of(json, is_wrapped),
            }),
            Err(reason) => output.rejected.push(json!({"id": id, "reason": reason})),
        }
        ControlFlow::Continue(())
    };
    preview
        .documents(ROWS, &vec![true; planned.len()], collect)
        .await?;

    let fields = match (planned, &outputs[..]) {
        ([made], [output]) if is_wrapped => fields_of(&made.kind, &output.documents),
        _ => Vec::new(),
    };
    Ok((
        Previewed {
            problems: Vec::new(),
            outputs,
            fields,
        },
        preview.problems,
    ))
}

fn text_of(json: &[u8], is_wrapped: bool) -> String {
    let wrapper = is_wrapped.then(|| serde_json::from_slice::<HashMap<&str, &RawValue>>(json).ok());
    match wrapper
        .flatten()
        .and_then(|mut fields| fields.remove(WRAPPER))
    {
        Some(inner) => inner.get().to_owned(),
        None => String::from_utf8_lossy(json).into_owned(),
    }
}

fn fields_of(wrapped: &Kind, documents: &[Document]) -> Vec<SourceField> {
    let kind = wrapped
        .fields()
        .first()
        .map_or(&Kind::Unknown, |field| &field.kind);
    let parsed = documents
        .iter()
        .filter_map(|document| serde_json::from_str(&document.json).ok());
    suggest::source_fields(kind, &parsed.collect::<Vec<Value>>())
}
