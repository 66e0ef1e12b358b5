//! Turns the decided courses into targets and feeds, creating and fencing generations.

use std::sync::Arc;

use serde_json::json;
use tracing::info;

use super::members::Member;
use crate::plan::Plan;
use crate::problem::Problem;
use crate::search::client::Error as SearchError;
use crate::search::generation::{self, Index, Label};
use crate::search::state;
use crate::search::template;
use crate::sync::Error;
use crate::sync::compare::Generation;
use crate::sync::feed::Feed;
use crate::sync::lifecycle::{Action, Decision};
use crate::sync::shared::Shared;
use crate::sync::write::Target;

pub struct Opened {
    pub plan: Arc<Plan>,
    pub output: usize,
    pub action: Action,
    pub target: Arc<Target>,
}

/// If the engine will not create a generation, the index is blocked and only what is live is followed.
pub async fn open(
    shared: &Shared,
    decision: &mut Decision,
    members: Vec<Member>,
) -> Result<Vec<Opened>, Error> {
    for name in &decision.obsolete {
        state::drop_generation(&shared.cluster, name).await?;
    }
    if let Some(why) = decision.load_reason() {
        info!(index = decision.index, "loading, because {why}");
    }
    let (mut opened, next) = (Vec::new(), generation::next_alias(&decision.index));
    for member in members {
        let alias = generation::new_write_alias(&member.name);
        let index = match &member.index {
            Some(index) => {
                generation::fence(&shared.cluster, &index.name, index.aliases.keys(), &alias)
                    .await?;
                if index.label.is_some()
                    && index.aliases.contains_key(&next)
                    && decision.held().is_none()
                {
                    generation::change_aliases(
                        &shared.cluster,
                        &[generation::remove(&index.name, &next)],
                    )
                    .await?;
                }
                index.clone()
            }
            None => match create(shared, &member, &alias).await {
                Err(
                    error @ SearchError::Refused {
                        status: 400 | 403, ..
                    },
                ) => {
                    let output = &member.plan.outputs()[member.output].output;
                    let message =
                        format!("the index {:?} cannot be created: {error}", decision.index);
                    decision.blocked = Some(Problem::error(message).at(&output.place));
                    continue;
                }
                created => created?,
            },
        };
        opened.push(target(shared, member, &index, alias).await?);
    }
    if decision.blocked.is_some()
        && opened
            .iter()
            .all(|opened| opened.target.generation.is_ours() || !opened.action.is_load())
    {
        opened.retain(|opened| !opened.action.is_load());
        decision.cutover = None;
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
        action,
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
        action,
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
