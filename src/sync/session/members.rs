//! Gives each step of a decision its plan, and the record that it starts the session with.

use std::sync::Arc;

use super::survey::{Assignment, Survey};
use crate::plan::catalog::Oid;
use crate::plan::{Plan, hash};
use crate::postgres::facts::slot_name;
use crate::search::generation::Index;
use crate::search::state::{Ask, Load, Record, Work};
use crate::sync::lifecycle::{Action, Continuity, Decision, Reason, Step};

/// One output that is written to one concrete index.
pub struct Member {
    pub plan: Arc<Plan>,
    pub output: usize,
    pub name: String,
    /// Absent until it is created.
    pub index: Option<Index>,
    pub record: Record,
    pub action: Action,
}

/// Leaves out the retiring generations that no plan can follow.
pub fn members(
    survey: &Survey,
    assignment: &Assignment,
    decision: &Decision,
    ask: Option<&Ask>,
) -> Vec<Member> {
    let outlines: Vec<_> = assignment.outlines_of(&decision.index).collect();
    let member = |step: &Step| {
        let outline = step.output.map(|at| outlines[at]);
        let (entry, output) = match outline {
            Some(outline) => (outline.entry, outline.output),
            None => (*survey.former.get(&step.name)?, 0),
        };
        let deleting = || survey.deleting.get(&entry)?.plan.as_ref();
        let plan = survey.plans[entry].plan.as_ref().or_else(deleting)?;
        let start = Start {
            survey,
            plan,
            output,
            step,
            stored: survey.standings[&decision.index].records.get(&step.name),
            is_staying: step.action != Action::Retire
                || decision.held().is_some()
                || decision.blocked.is_some(),
        };
        let mut record = start.record()?;
        (record.hold, record.takes_over, record.trouble) = (step.hold, step.takes_over, None);
        if let Some(outline) = outline.filter(|_| {
            step.index
                .as_ref()
                .is_some_and(|index| index.label.is_none())
        }) {
            record.in_place = Some(outline.definition.clone());
            (record.database, record.root) = (
                Some(assignment.database.clone()),
                Some(outline.root.clone()),
            );
        }
        match ask {
            Some(ask) if ask.work.is_rebuild() && step.action.is_load() => {
                record.request = Some(ask.token.clone())
            }
            Some(ask)
                if ask.work == Work::Repair
                    && start.is_staying
                    && record.repair.as_ref() != Some(&ask.token) =>
            {
                (record.repair, record.needs_reconcile, record.reconcile) =
                    (Some(ask.token.clone()), true, None);
            }
            _ => {}
        }
        Some(Member {
            plan: plan.clone(),
            output,
            name: step.name.clone(),
            index: step.index.clone(),
            record,
            action: step.action,
        })
    };
    decision.steps.iter().filter_map(member).collect()
}

struct Start<'a> {
    survey: &'a Survey,
    plan: &'a Plan,
    output: usize,
    step: &'a Step,
    stored: Option<&'a Record>,
    /// No cutover is about to replace it, so it is worth reconciling.
    is_staying: bool,
}

impl Start<'_> {
    fn record(&self) -> Option<Record> {
        match (self.step.action, &self.step.index) {
            (_, Some(_)) if self.plan.only_deletes => self.only_deleting(),
            (Action::Load(reason), _) if reason != Reason::Interrupted => Some(self.new_load()),
            (_, index) => Some(self.carrying_on(index.as_ref()?)),
        }
    }

    /// Leaves out the empty partitions that are newer than `newest`: making one changes no document.
    fn revision(&self, newest: Oid) -> String {
        let Survey {
            publication,
            catalog,
            empty_partitions,
            ..
        } = self.survey;
        let ignored = empty_partitions
            .iter()
            .copied()
            .filter(|oid| *oid > newest)
            .collect();
        let of_tables = self.plan.revision(catalog, &publication.name, &ignored);
        let published = match &publication.revision {
            Some(revision) => format!("Some(\"{revision}\")"),
            None => "None".to_owned(),
        };
        hash(&format!(
            "{} {of_tables} {published}",
            self.plan.fingerprints[self.output]
        ))
    }

    /// `record`, with what this session knows of the plan and the server.
    fn current(&self, record: Record) -> Record {
        Record {
            origin: self.survey.facts.origin.clone(),
            revision: self.revision(Oid::MAX),
            newest_relation: self.plan.relations.last().copied().unwrap_or_default(),
            bindings: self.plan.bindings.clone(),
            ..record
        }
    }

    fn blank(&self) -> Record {
        self.current(Record {
            fingerprint: self.plan.fingerprints[self.output].clone(),
            publication: self.survey.publication.oid,
            position: self.survey.facts.resumes_at().unwrap_or_default(),
            key_columns: self.plan.key_columns.clone(),
            ..Record::default()
        })
    }

    fn new_load(&self) -> Record {
        let load = Load {
            total: self.plan.estimated_rows,
            ..Load::default()
        };
        let mut record = Record {
            load: Some(load),
            ..self.blank()
        };
        match self.step.index {
            None => {
                record.since = self.survey.facts.position;
                record.position = record.position.max(record.since);
            }
            // A load in place writes every row, but does not visit those that have gone meanwhile.
            Some(_) => record.needs_reconcile = self.stored.is_some(),
        }
        record
    }

    fn carrying_on(&self, index: &Index) -> Record {
        let continuity = self.survey.stream().continuity(self.stored, index);
        let Some(stored) = self
            .stored
            .filter(|_| !matches!(continuity, Continuity::Broken(_)))
        else {
            return Record {
                stale: true,
                ..self.blank()
            };
        };
        let has_changed = continuity == Continuity::Doubtful
            || stored.revision != self.revision(stored.newest_relation);
        let mut record = self.current(stored.clone());
        record.needs_reconcile |= has_changed;
        record
            .reconcile
            .iter_mut()
            .for_each(|reconcile| reconcile.is_outdated |= has_changed);
        if record.fingerprint == self.plan.fingerprints[self.output] {
            record.key_columns.clone_from(&self.plan.key_columns);
        } else {
            // Its documents are of another shape, which no reconcile should mix with this one.
            return Record {
                revision: String::new(),
                needs_reconcile: false,
                reconcile: None,
                load: None,
                stale: record.stale || record.load.is_some(),
                ..record
            };
        }
        if self.step.action == Action::Retire {
            // Another deployment's slot says nothing about ours.
            let is_anothers = index.label.as_ref().is_some_and(|label| {
                slot_name(&label.deployment, &label.database) != self.survey.publication.name
            });
            record.stale |= record.load.take().is_some() || is_anothers;
        }
        if record.needs_reconcile && !self.is_staying {
            // Should it come to stay after all, the missing revision has it reconciled then.
            (record.revision, record.needs_reconcile, record.reconcile) =
                (String::new(), false, None);
        }
        record
    }

    /// Absent if its ids may have been made of other columns than the plan's.
    fn only_deleting(&self) -> Option<Record> {
        let stored = self
            .stored
            .filter(|stored| stored.key_columns == self.plan.key_columns)?;
        let has_missed = Some(stored.position) < self.survey.facts.resumes_at()
            || stored.revision != self.revision(stored.newest_relation);
        Some(Record {
            stale: true,
            load: None,
            needs_reconcile: stored.needs_reconcile || has_missed,
            reconcile: stored.reconcile.clone().filter(|_| !has_missed),
            bindings: stored.bindings.clone(),
            ..self.current(stored.clone())
        })
    }
}
