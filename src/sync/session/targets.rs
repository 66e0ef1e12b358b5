//! Turns the decided courses into targets and feeds, creating and fencing generations.

use std::sync::Arc;

use futures_util::future::try_join_all;
use serde_json::json;
use tracing::info;

use super::course::{Course, Member, Part};
use crate::plan::Plan;
use crate::problem::Problem;
use crate::search::client::Error as SearchError;
use crate::search::generation::{self, Index, Label};
use crate::search::state::{self, Ask};
use crate::search::template;
use crate::sync::Error;
use crate::sync::compare::Generation;
use crate::sync::feed::Feed;
use crate::sync::shared::Shared;
use crate::sync::write::Target;

pub struct Opened {
    pub plan: Arc<Plan>,
    pub output: usize,
    pub part: Part,
    pub target: Arc<Target>,
}

/// If the engine will not create a generation, the course gets that as its trouble and only what
/// is live is followed.
pub async fn open(shared: &Shared, course: &mut Course) -> Result<Vec<Opened>, Error> {
    for name in &course.litter {
        state::drop_generation(&shared.cluster, name).await?;
    }
    if let Some(why) = course.load_reason() {
        info!(index = course.index, "loading, because {why}");
    }
    let mut opened = Vec::new();
    for member in std::mem::take(&mut course.members) {
        let alias = generation::new_write_alias(&member.name);
        let index = match &member.index {
            Some(index) => {
                generation::fence(&shared.cluster, &index.name, index.aliases.keys(), &alias)
                    .await
                    .map(|()| index.clone())?
            }
            None => match create(shared, &member, &alias).await {
                Err(
                    error @ SearchError::Refused {
                        status: 400 | 403, ..
                    },
                ) => {
                    let output = &member.plan.outputs()[member.output].output;
                    course.trouble = Some(
                        Problem::error(format!(
                            "the index {:?} cannot be created: {error}",
                            course.index
                        ))
                        .at(&output.place),
                    );
                    continue;
                }
                created => created?,
            },
        };
        opened.push(target(shared, member, &index, alias).await?);
    }
    if course.trouble.is_some() {
        opened.retain(|opened| {
            !matches!(opened.part, Part::Loading(_)) || !opened.target.generation.is_ours()
        });
        course.outgoing.clear();
    }
    Ok(opened)
}

async fn create(shared: &Shared, member: &Member, alias: &str) -> Result<Index, SearchError> {
    let output = &member.plan.outputs()[member.output];
    let label = Label {
        generation: member.name.clone(),
        index: output.output.index.clone(),
        deployment: shared.deployment.settings.name.clone(),
        database: shared.database.clone(),
        fingerprint: member.record.fingerprint.clone(),
        definition: output.definition.to_string(),
        origin: Some(member.record.origin.clone()),
        ..Label::default()
    };
    generation::create(
        &shared.cluster,
        label,
        template::index_body(&shared.cluster, output).await?,
        alias,
    )
    .await
}

async fn target(
    shared: &Shared,
    member: Member,
    index: &Index,
    alias: String,
) -> Result<Opened, Error> {
    let Member {
        plan,
        output,
        name,
        mut record,
        part,
        index: existing,
    } = member;
    let generation =
        Generation::open(&shared.cluster, &name, index, &plan.outputs()[output]).await?;
    if generation.keeps_lists() {
        let is_new =
            generation::ensure_hidden(&shared.cluster, &generation::items_index(&name), json!({}))
                .await?;
        state::fence(&shared.cluster, &generation::items_index(&name)).await?;
        // Reconciling lists the items again, and sweeps away those that no list has.
        record.needs_reconcile |= is_new && existing.is_some() && record.uuid == index.uuid;
    }
    record.uuid.clone_from(&index.uuid);
    // A swap was cut short.
    if index.is_hidden
        && index
            .label
            .as_ref()
            .is_some_and(|label| label.is_visible && index.is_searched_as(&label.index))
    {
        generation::set_hidden(&shared.cluster, &[&index.name], false).await?;
    }

    let target = Arc::new(Target::new(generation, record, alias));
    if existing.is_some() {
        target.recall_rejected(&shared.cluster).await?;
    }
    Ok(Opened {
        plan,
        output,
        part,
        target,
    })
}

/// The outputs of one plan share a feed, and so one read, unless they are at different points of a load.
pub fn feeds<'a>(opened: impl Iterator<Item = &'a Opened>) -> Arc<[Arc<Feed>]> {
    let mut groups: Vec<(&Opened, Vec<Option<Arc<Target>>>)> = Vec::new();
    for one in opened {
        let fits = |(first, targets): &(&Opened, Vec<Option<Arc<Target>>>)| {
            Arc::ptr_eq(&first.plan, &one.plan)
                && first.target.record().load == one.target.record().load
                && targets[one.output].is_none()
        };
        let at = groups.iter().position(fits).unwrap_or(groups.len());
        if at == groups.len() {
            groups.push((one, vec![None; one.plan.outputs().len()]));
        }
        groups[at].1[one.output] = Some(one.target.clone());
    }
    groups
        .into_iter()
        .map(|(first, targets)| Arc::new(Feed::new(first.plan.clone(), targets)))
        .collect()
}

pub async fn open_all(
    shared: &Shared,
    courses: &mut [(Course, Option<Ask>)],
) -> Result<Vec<Vec<Opened>>, Error> {
    try_join_all(
        courses
            .iter_mut()
            .map(|(course, _)| open(shared, course))
            .collect::<Vec<_>>(),
    )
    .await
}
