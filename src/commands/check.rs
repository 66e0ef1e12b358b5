//! Finds every problem at once, and changes nothing. `bootstrap`, `run` and a reload begin with it.

use std::time::{Duration, Instant};

use futures_util::future::{join_all, try_join_all};
use serde::Serialize;

use super::{SchemaFile, leftovers, privileges};
use crate::postgres::control::Control;
use crate::postgres::leadership;
use crate::problem::{Problem, Severity, any_error};
use crate::program::Processes;
use crate::search::state::{Ask, Work};
use crate::search::{Cluster, template};
use crate::sync::session::course::{Course, Member, Orders};
use crate::sync::session::lead;
use crate::sync::session::survey::{Assignment, Survey};
use crate::sync::{Deployment, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Also says what is merely worth knowing.
    Report,
    Bootstrap {
        take_over: bool,
    },
    /// A live index that the database has broken is only a warning, so that the others go on.
    Follow,
}

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub problems: Vec<Problem>,
    pub indices: Vec<Outlook>,
    /// Every error may pass by itself, such as a server that is starting.
    #[serde(skip)]
    pub is_transient: bool,
}

/// What a start would do with one index.
#[derive(Debug, Serialize)]
pub struct Outlook {
    pub index: String,
    pub database: String,
    /// Why it would be loaded; absent if it would carry on.
    pub load: Option<&'static str>,
    /// Searches of its name find an index already.
    #[serde(skip)]
    pub exists: bool,
}

impl Findings {
    pub fn of(problem: Problem) -> Findings {
        Findings {
            problems: vec![problem],
            ..Findings::default()
        }
    }

    pub fn has_errors(&self) -> bool {
        any_error(&self.problems)
    }

    fn add(&mut self, problems: impl IntoIterator<Item = Problem>, is_transient: bool) {
        for problem in problems {
            if problem.is_error() {
                self.is_transient = is_transient && (self.is_transient || !self.has_errors());
            }
            if !self.problems.contains(&problem) {
                self.problems.push(problem);
            }
        }
    }

    fn fail(&mut self, error: Error) {
        let is_transient = error.is_transient();
        self.add(error.into_problems(), is_transient);
    }
}

pub async fn check(
    deployment: &Deployment,
    file: &SchemaFile,
    assignments: &[Assignment],
    purpose: Purpose,
) -> Findings {
    let mut findings = Findings::default();
    findings.add(file.problems.iter().cloned(), false);
    if assignments.is_empty() {
        return findings;
    }
    let controls = join_all(
        assignments
            .iter()
            .map(|assignment| deployment.control(&assignment.database)),
    );
    let (cluster, controls) = tokio::join!(Cluster::connect(&deployment.client), controls);
    let cluster = cluster.map_err(|error| findings.fail(error.into())).ok();
    let mut used = Vec::new();
    for (assignment, control) in assignments.iter().zip(controls) {
        let examined = async {
            let control = control?;
            examine(
                deployment,
                assignment,
                &control,
                cluster.as_ref(),
                purpose,
                &mut findings,
            )
            .await
            .map(|()| control)
        };
        match examined.await {
            Ok(control) => used.push((&assignment.database, control)),
            Err(error) => findings.fail(error),
        }
    }
    if let Some(cluster) = &cluster {
        // An index that only carries on has shown what its role can do.
        let loads = |index: &&str| {
            let mut outlooks = findings.indices.iter();
            purpose != Purpose::Follow
                || !outlooks.any(|it| it.index == *index && it.load.is_none())
        };
        let indices = assignments.iter().flat_map(Assignment::indices);
        match privileges::missing(cluster, &Vec::from_iter(indices.filter(loads))).await {
            Ok(problems) => findings.add(problems, false),
            Err(error) => findings.fail(error.into()),
        }
    }
    if matches!(purpose, Purpose::Bootstrap { .. }) && !findings.has_errors() {
        for (database, control) in used {
            deployment.hand_on(database, control);
        }
    }
    findings
        .problems
        .retain(|problem| purpose == Purpose::Report || problem.severity > Severity::Note);
    findings.problems.sort_by_key(|problem| problem.severity);
    findings
}

/// The warnings, or all problems if any is an error. Errors that may pass get `patience` to do so.
pub async fn before_start(
    deployment: &Deployment,
    file: &SchemaFile,
    purpose: Purpose,
    patience: Duration,
) -> Result<Vec<Problem>, Error> {
    const PAUSE: Duration = Duration::from_millis(500);
    const NOTICEABLE: Duration = Duration::from_secs(5);
    let (began, mut has_complained) = (Instant::now(), patience < NOTICEABLE);
    loop {
        let findings = check(deployment, file, &file.assignments(), purpose).await;
        if !findings.has_errors() {
            return Ok(findings.problems);
        }
        let error = Error::Problems(findings.problems);
        if !findings.is_transient || began.elapsed() > patience {
            return Err(error);
        }
        if !std::mem::replace(&mut has_complained, true) {
            tracing::warn!("will try again for {} s: {error}", patience.as_secs());
        }
        tokio::time::sleep(PAUSE).await;
    }
}

async fn examine(
    deployment: &Deployment,
    assignment: &Assignment,
    control: &Control,
    cluster: Option<&Cluster>,
    purpose: Purpose,
    findings: &mut Findings,
) -> Result<(), Error> {
    let survey = Survey::take(deployment, assignment, control, cluster).await?;
    let mut problems = survey.facts.problems(&survey.publication.name);
    for (at, planned) in survey
        .plans
        .iter()
        .enumerate()
        .take(assignment.entries.len())
    {
        let is_excused = purpose == Purpose::Follow && survey.is_live(assignment, at);
        let excused = |problem: &Problem| Problem {
            severity: problem.severity.min(Severity::Warning),
            ..problem.clone()
        };
        problems.extend(planned.problems.iter().map(|problem| {
            if is_excused {
                excused(problem)
            } else {
                problem.clone()
            }
        }));
        if let Some(plan) = &planned.plan {
            let place = plan.entry.place.key(if plan.entry.flow.is_empty() {
                "plugins"
            } else {
                "flow"
            });
            problems.extend(
                Processes::new(plan.flow.programs())
                    .check()
                    .await
                    .into_iter()
                    .map(|problem| problem.at(&place)),
            );
        }
    }
    if purpose == Purpose::Report {
        problems.extend(leftovers::of_pgsync(control).await?);
    }
    findings.add(problems, false);
    let Some(cluster) = cluster else {
        return Ok(());
    };
    if purpose == Purpose::Report {
        let slot = &survey.publication.name;
        let holders = leadership::holders(control, &lead::locks(slot, cluster, assignment)).await?;
        // No error, since the file may be meant for that process to reload, or to replace it.
        let warning = |problem| Problem {
            severity: Severity::Warning,
            ..problem
        };
        findings.add(
            lead::conflict(slot, assignment, &holders).map(warning),
            false,
        );
    }
    let mut members = Vec::new();
    for index in assignment.indices() {
        let ask = Ask {
            index: index.to_owned(),
            work: Work::TakeOver,
            ..Ask::default()
        };
        let ask = (purpose == Purpose::Bootstrap { take_over: true }).then_some(&ask);
        let course = Course::decide(
            &survey,
            assignment,
            index,
            &Orders {
                deployment: &deployment.settings.name,
                ask,
                builds: true,
            },
        );
        if assignment
            .outlines_of(index)
            .all(|outline| survey.plans[outline.entry].plan.is_some())
        {
            findings.add(course.trouble.clone(), false);
            findings.indices.push(Outlook {
                index: index.to_owned(),
                database: assignment.database.clone(),
                load: course.load_reason(),
                exists: survey.standings[index]
                    .indices
                    .iter()
                    .any(|found| found.is_searched_as(index)),
            });
        }
        members.extend(course.members);
    }
    let objections = try_join_all(
        members
            .iter()
            .map(|member| objection(cluster, member))
            .collect::<Vec<_>>(),
    )
    .await?;
    findings.add(objections.into_iter().flatten(), false);
    Ok(())
}

/// What the engine has against an output.
async fn objection(cluster: &Cluster, member: &Member) -> Result<Option<Problem>, Error> {
    let made = &member.plan.outputs()[member.output];
    let output = &made.output;
    if let Some(pipeline) = output
        .pipeline
        .as_ref()
        .filter(|_| member.record.load.is_some())
        && !cluster.has_pipeline(pipeline).await?
    {
        let problem = Problem::error(format!(
            "the search engine has no ingest pipeline {pipeline:?}"
        ));
        return Ok(Some(
            problem
                .at(&output.place.key("pipeline"))
                .fix("create it first, or remove \"pipeline\""),
        ));
    }
    if member.index.is_some() {
        return Ok(None);
    }
    let refusal = template::objection(cluster, &template::index_body(cluster, made).await?).await?;
    Ok(refusal.map(|reason| {
        let problem = Problem::error(format!(
            "the search engine refuses the settings or mapping of {:?}: {reason}",
            output.index
        ));
        problem.at(&output.place).fix(
            "correct \"setting\" or the mapping; `pg2search preview --mapping` shows what is sent",
        )
    }))
}
