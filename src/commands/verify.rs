//! Compares indices with the database, and changes nothing.
//!
//! While writes go on, a difference may only be a change on its way. So it counts only if it is
//! still there, with the same row and the same copy, after the daemon has twice caught up.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use serde::Serialize;

use crate::postgres::control::Control;
use crate::postgres::facts::Facts;
use crate::postgres::reader::Reader;
use crate::problem::Problem;
use crate::search::fetch::{self, Copy, Scroll};
use crate::search::{Cluster, state};
use crate::sync::build::{Builder, MOST_KEYS, Remaining};
use crate::sync::compare::{Generation, Mode};
use crate::sync::session::survey::{Assignment, Survey};
use crate::sync::whole::{Pages, strays};
use crate::sync::{Deployment, Error};

const EXAMPLES: usize = 10;
/// More differences than this are counted without a second look.
const MOST_SUSPECTS: usize = 200_000;
const SECOND_LOOKS: usize = 2;
/// An asynchronous commit is visible for up to three times wal_writer_delay before it is streamed.
const UNFLUSHED: Duration = Duration::from_millis(650);
const DAEMON_PATIENCE: Duration = Duration::from_secs(20);
/// A daemon further behind than this is waited for before the comparison starts.
const NOTABLE_LAG_BYTES: u64 = 4 << 20;

#[derive(Debug, Default, Serialize)]
pub struct Drift {
    pub index: String,
    /// Rows of the root table.
    pub checked: u64,
    /// Rows that are listed as rejected, which is not drift.
    pub rejected: u64,
    pub missing: Finding,
    pub extra: Finding,
    pub different: Finding,
    pub notes: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Finding {
    pub count: u64,
    pub examples: Vec<String>,
}

impl Drift {
    pub fn is_drifted(&self) -> bool {
        self.missing.count + self.extra.count + self.different.count > 0
    }

    fn count(&mut self, place: &Place, suspect: &Suspect) {
        let finding = match suspect {
            Suspect { wanted: None, .. } => &mut self.extra,
            Suspect {
                version: None,
                key: Some(_),
                ..
            } => &mut self.missing,
            _ => &mut self.different,
        };
        finding.count += 1;
        finding
            .examples
            .extend((finding.examples.len() < EXAMPLES).then(|| place.0.clone()));
    }
}

/// An id and its routing.
type Place = (String, Option<String>);
type Suspects = BTreeMap<Place, Suspect>;

#[derive(Debug, PartialEq)]
struct Suspect {
    /// Absent if it was found by listing the index.
    key: Option<String>,
    /// A hash of the right document; absent if there should be none.
    wanted: Option<u64>,
    version: Option<u64>,
}

struct Verifier<'a> {
    deployment: &'a Deployment,
    database: &'a str,
    control: &'a Control,
    reader: &'a Reader,
    cluster: &'a Cluster,
    builder: Builder,
    output: usize,
    generation: Generation,
    /// Whether no other output writes to the same concrete index, so that any stray counts.
    is_alone: bool,
}

pub async fn verify(
    deployment: &Deployment,
    assignment: &Assignment,
    indices: &[String],
) -> Result<Vec<Drift>, Error> {
    let (database, cluster) = (
        assignment.database.as_str(),
        &Cluster::connect(&deployment.client).await?,
    );
    let control = deployment.control(database).await?;
    let survey = Survey::take(deployment, assignment, &control, Some(cluster)).await?;
    let reader = &Reader::new(
        &deployment.server,
        database,
        Arc::clone(&control),
        deployment.settings.concurrency + 2,
    );
    let mut drifts = Vec::new();
    for index in indices {
        let mut drift = Drift {
            index: index.clone(),
            ..Drift::default()
        };
        let searched: Vec<_> = survey.standings[index]
            .indices
            .iter()
            .filter(|found| found.is_searched_as(index))
            .collect();

        for (ordinal, outline) in assignment.outlines_of(index).enumerate() {
            let planned = &survey.plans[outline.entry];
            let plan = planned
                .plan
                .clone()
                .ok_or_else(|| Error::Problems(planned.problems.clone()))?;
            let fitting = searched.iter().find(|found| {
                found
                    .label
                    .as_ref()
                    .is_some_and(|label| label.fingerprint == plan.fingerprints[outline.output])
            });
            let Some(found) = fitting.or(searched.first().filter(|_| searched.len() == 1)) else {
                let problem = Problem::error(format!(
                    "no index {index:?} has been built from this definition"
                ))
                .at(&plan.entry.place);
                return Err(problem.fix("run `pg2search bootstrap`").into());
            };
            if fitting.is_none() && found.label.is_some() {
                drift
                    .notes
                    .push("it was built from another definition, so it needs a rebuild".to_owned());
            }
            let name = if found.label.is_some() {
                found.name.clone()
            } else {
                assignment.in_place_name(index, ordinal)
            };
            let generation =
                Generation::open(cluster, &name, found, &plan.outputs()[outline.output]).await?;
            let (builder, is_alone) = (
                Builder::new(plan),
                fitting.is_some() || assignment.is_sole_source(index),
            );
            Verifier {
                deployment,
                database,
                control: &control,
                reader,
                cluster,
                builder,
                output: outline.output,
                generation,
                is_alone,
            }
            .run(&mut drift)
            .await?;
        }
        drifts.push(drift);
    }
    Ok(drifts)
}

impl Verifier<'_> {
    async fn run(&self, drift: &mut Drift) -> Result<(), Error> {
        if !self.generation.is_comparable() {
            drift.notes.push("a pipeline or the _source mapping alters its documents, so only their presence is compared".to_owned());
        }
        self.await_daemon(NOTABLE_LAG_BYTES).await?;
        let findings = Mutex::new((Suspects::new(), &mut *drift));
        let note = |found: Suspects| {
            let (suspects, drift) = &mut *findings.lock().unwrap();
            for (place, suspect) in found {
                if suspects.len() < MOST_SUSPECTS {
                    suspects.entry(place).or_insert(suspect);
                } else if !suspects.contains_key(&place) {
                    drift.count(&place, &suspect);
                }
            }
        };
        // Side by side, since listing an index keeps only one of the engine's threads busy.
        let (checked, ()) =
            tokio::try_join!(self.go_through_rows(&note), self.go_through_index(&note))?;
        let (mut suspects, _) = findings.into_inner().unwrap();
        drift.checked += checked;
        for _ in 0..SECOND_LOOKS {
            if !suspects.is_empty() && self.await_daemon(0).await? {
                let again = self.look_again(&suspects).await?;
                suspects.retain(|place, suspect| again.get(place) == Some(suspect));
            }
        }
        suspects
            .iter()
            .for_each(|(place, suspect)| drift.count(place, suspect));
        drift.rejected += state::rejected(self.cluster, &[&self.generation.name], 0)
            .await?
            .0;
        Ok(())
    }

    /// Gives the number of rows.
    async fn go_through_rows(&self, note: &impl Fn(Suspects)) -> Result<u64, Error> {
        let (mut pages, mut running) = (
            Pages::of_roots(&self.builder.plan, None),
            FuturesUnordered::new(),
        );
        let mut rows = 0;
        while let Some(keys) = pages.next(self.reader).await? {
            rows += keys.len() as u64;
            let mut keys = keys.into_iter();
            while keys.len() > 0 || !running.is_empty() {
                while keys.len() > 0 && running.len() < self.deployment.settings.concurrency {
                    running.push(
                        self.compare_rows(keys.by_ref().take(self.builder.batch_size()).collect()),
                    );
                }
                note(running.try_next().await?.unwrap_or_default());
            }
        }
        Ok(rows)
    }

    async fn go_through_index(&self, note: &impl Fn(Suspects)) -> Result<(), Error> {
        if !self.is_alone && self.generation.is_ours() {
            return Ok(());
        }
        self.cluster.refresh(&self.generation.index.name).await?;
        let mut scroll = Scroll::ids(self.cluster, &self.generation.index);
        let mut page = scroll.next().await?;
        while let Some(copies) = page {
            let (found, next) = tokio::try_join!(self.find_strays(&copies), async {
                Ok(scroll.next().await?)
            })?;
            note(found);
            page = next;
        }
        Ok(())
    }

    async fn compare_rows(&self, keys: Vec<String>) -> Result<Suspects, Error> {
        let wanted: Vec<bool> = (0..self.builder.plan.outputs().len())
            .map(|output| output == self.output)
            .collect();
        let (mut remaining, mut suspects) = (Remaining::new(keys), Suspects::new());
        while let Some(built) = self
            .builder
            .next(self.reader, &mut remaining, &wanted)
            .await?
        {
            let mut steps = self
                .generation
                .compare(
                    self.cluster,
                    &built,
                    &built.outputs[self.output],
                    Mode::Verify,
                )
                .await?
                .steps;
            let is_absent =
                |step: &crate::sync::compare::Step| step.source.is_some() && step.found.is_none();
            let absent: Vec<&str> = steps
                .iter()
                .filter(|step| is_absent(step))
                .map(|step| built.ids[step.row].as_str())
                .collect();
            let rejected =
                state::rejected_among(self.cluster, &self.generation.name, &absent).await?;
            steps.retain(|step| !is_absent(step) || !rejected.contains(&built.ids[step.row]));
            if let Some(pipeline) = self
                .generation
                .pipeline()
                .filter(|_| steps.iter().any(is_absent))
            {
                let documents: Vec<_> = steps
                    .iter()
                    .filter(|step| is_absent(step))
                    .filter_map(|step| Some((&*step.id, step.source?)))
                    .collect();
                let mut survives = fetch::survive(
                    self.cluster,
                    &self.generation.index.name,
                    pipeline,
                    &documents,
                )
                .await?
                .into_iter();
                steps.retain(|step| !is_absent(step) || survives.next() == Some(true));
            }
            suspects.extend(steps.into_iter().map(|step| {
                let wanted = step
                    .source
                    .map(|source| FixedState::default().hash_one(source));
                (
                    (step.id.into_owned(), step.routing.map(String::from)),
                    Suspect {
                        key: Some(built.keys[step.row].clone()),
                        wanted,
                        version: step.found,
                    },
                )
            }));
        }
        Ok(suspects)
    }

    async fn find_strays(&self, copies: &[Copy]) -> Result<Suspects, Error> {
        let (strays, _) = strays::among(
            self.reader,
            self.cluster,
            &self.builder.plan,
            &self.generation,
            copies,
            self.is_alone,
        )
        .await?;
        // Listing gives no versions, and may be older than what a get would find.
        let places: Vec<_> = strays
            .iter()
            .map(|copy| (copy.id.as_str(), copy.routing.as_deref()))
            .collect();
        let held = fetch::get(self.cluster, &self.generation.index.name, &places, false).await?;
        Ok(held
            .into_iter()
            .map(|copy| {
                (
                    (copy.id, copy.routing),
                    Suspect {
                        key: None,
                        wanted: None,
                        version: copy.version,
                    },
                )
            })
            .collect())
    }

    async fn look_again(&self, suspects: &Suspects) -> Result<Suspects, Error> {
        let keys: Vec<String> = suspects
            .values()
            .filter_map(|suspect| suspect.key.clone())
            .collect();
        let listed = suspects.iter().filter(|(_, suspect)| suspect.key.is_none());
        let places: Vec<_> = listed
            .map(|((id, routing), _)| (id.as_str(), routing.as_deref()))
            .collect();
        let mut again = Suspects::new();
        for some in places.chunks(MOST_KEYS) {
            again.extend(
                self.find_strays(
                    &fetch::get(self.cluster, &self.generation.index.name, some, false).await?,
                )
                .await?,
            );
        }
        for some in keys.chunks(self.builder.batch_size()) {
            again.extend(self.compare_rows(some.to_vec()).await?);
        }
        Ok(again)
    }

    /// Waits until a running daemon is at most `lag` bytes behind now, or makes no progress. Tells
    /// whether one is running.
    async fn await_daemon(&self, lag: u64) -> Result<bool, Error> {
        let slot = self.deployment.slot_name(self.database);
        let mut facts = Facts::load(self.control, &slot).await?;
        if facts.slot.as_ref().is_none_or(|slot| slot.reader.is_none()) {
            return Ok(false);
        }
        if lag == 0 {
            tokio::time::sleep(UNFLUSHED).await;
            facts = Facts::load(self.control, &slot).await?;
        }
        let (mut reached, mut moved_at) = (None, Instant::now());
        while moved_at.elapsed() < DAEMON_PATIENCE {
            let Some(record) =
                state::records(self.cluster, std::slice::from_ref(&self.generation.name))
                    .await?
                    .pop()
                    .flatten()
            else {
                break;
            };
            let position = record.position.min(facts.position);
            if position.0 + lag >= facts.position.0 && !record.needs_reconcile {
                break;
            }
            if reached.replace(position) != Some(position) {
                moved_at = Instant::now();
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(true)
    }
}
