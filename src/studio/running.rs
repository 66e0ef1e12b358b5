//! `bootstrap` on the saved file, in the background, one at a time.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};

use super::file::Saved;
use super::refusal::{Answer, Shown, shown};
use super::{Studio, StudioState};
use crate::commands::check::{self, Purpose};
use crate::commands::{SchemaFile, bootstrap, contents};
use crate::problem::Problem;
use crate::search::Cluster;
use crate::search::state::Work;
use crate::sync::Error;

#[derive(Clone, Default, Serialize)]
pub struct Run {
    state: Stage,
    /// By index: rows read while it runs, and documents once it is done.
    loads: BTreeMap<String, Load>,
    problems: Vec<Shown>,
    #[serde(skip)]
    version: String,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Stage {
    #[default]
    Idle,
    Running,
    Done,
    Failed,
}

#[derive(Clone, Default, Serialize)]
struct Load {
    done: u64,
    total: Option<u64>,
}

#[derive(Deserialize)]
pub struct Asked {
    version: String,
}

/// Asking again while it runs joins the run in progress.
pub async fn start(State(studio): StudioState, Json(asked): Json<Asked>) -> Answer<Run> {
    let file = Saved::read_version(&studio.path, &asked.version)?.parsed();
    let mut run = studio.run.lock().unwrap();
    if run.state != Stage::Running {
        let indices = file
            .assignments()
            .into_iter()
            .flat_map(|assignment| assignment.outlines);
        *run = Run {
            state: Stage::Running,
            loads: indices
                .map(|outline| (outline.index, Load::default()))
                .collect(),
            problems: Vec::new(),
            version: asked.version,
        };
        let studio = studio.clone();
        tokio::spawn(async move {
            let (state, problems) = match build(&studio, &file).await {
                Ok(warnings) => (Stage::Done, warnings),
                Err(error) => (Stage::Failed, error.into_problems()),
            };
            let mut run = studio.run.lock().unwrap();
            (run.state, run.problems) = (state, shown(problems, &file.source));
        });
    } else if run.version != asked.version {
        let problem = Problem::error("an earlier version of the file is still being loaded");
        return Err(problem
            .fix("follow it under Status, and run again when it is done")
            .into());
    }
    Ok(Json(run.clone()))
}

pub async fn progress(State(studio): StudioState) -> Json<Run> {
    let mut run = studio.run.lock().unwrap();
    if run.state == Stage::Running {
        let databases = studio.deployment.monitor.read().into_values();
        for (index, readings) in databases.flat_map(|database| database.indices) {
            if let (Some(load), Some((done, total))) = (run.loads.get_mut(&index), readings.load) {
                *load = Load {
                    done,
                    total: Some(total),
                };
            }
        }
    }
    Json(run.clone())
}

async fn build(studio: &Studio, file: &SchemaFile) -> Result<Vec<Problem>, Error> {
    let deployment = &studio.deployment;
    let purpose = Purpose::Bootstrap {
        take_over: false,
        hold: false,
    };
    let findings = check::check(deployment, file, &file.assignments(), purpose).await;
    if findings.has_errors() {
        return Err(Error::Problems(findings.problems));
    }
    let selected = file.select(deployment, &[]).await?;
    bootstrap::perform(deployment, &selected, Work::Rebuild, false, &studio.stop).await?;

    let (cluster, mut warnings) = (
        Cluster::connect(&deployment.client).await?,
        findings.problems,
    );
    let mut loads = BTreeMap::new();
    for (assignment, indices) in &selected {
        for index in indices {
            let contents = contents::contents(&cluster, assignment, index, 0).await?;
            loads.insert(
                index.clone(),
                Load {
                    done: contents.documents,
                    total: None,
                },
            );
            if contents.rejected.count > 0 {
                let message = format!("rejected documents in {index}: {}", contents.rejected.count);
                warnings.push(Problem::warning(message).fix("Status lists them, with the reasons"));
            }
        }
    }
    studio.run.lock().unwrap().loads = loads;
    Ok(warnings)
}
