//! The record that each generation starts a session with, whether it carries on or is loaded.

use std::sync::Arc;

use super::continuity::{self, Continuity};
use super::course::{Member, Orders, Part};
use super::survey::{Assignment, Outline, Standing, Survey};
use crate::plan::catalog::Oid;
use crate::plan::{Plan, hash};
use crate::search::generation::Index;
use crate::search::state::{Load, Record, Work};

/// Makes the members of one index name's course.
pub struct Judge<'a> {
    pub survey: &'a Survey,
    pub standing: &'a Standing,
    pub orders: &'a Orders<'a>,
}

/// An output of the schema file.
#[derive(Clone, Copy)]
pub struct Want<'a> {
    pub outline: &'a Outline,
    pub plan: &'a Arc<Plan>,
}

impl Want<'_> {
    pub fn fingerprint(&self) -> &str {
        &self.plan.fingerprints[self.outline.output]
    }
}

impl<'a> Judge<'a> {
    /// Our generations from this database.
    pub fn own(&self, assignment: &'a Assignment) -> impl Iterator<Item = &'a Index> + use<'a> {
        self.standing.indices.iter().filter(|found| {
            found
                .label
                .as_ref()
                .is_some_and(|label| label.database == assignment.database)
        })
    }

    pub fn continuity(&self, name: &str, index: &Index) -> Continuity {
        continuity::of(
            self.standing.records.get(name),
            index,
            &self.survey.facts,
            self.survey.publication.oid,
        )
    }

    /// The token of a rebuild that was asked for.
    fn rebuild_token(&self) -> Option<String> {
        self.orders
            .ask
            .filter(|ask| ask.work != Work::Repair)
            .map(|ask| ask.token.clone())
    }

    pub fn is_rebuild_asked(&self, name: &str) -> bool {
        self.rebuild_token().is_some_and(|token| {
            self.standing
                .records
                .get(name)
                .is_none_or(|record| record.request != Some(token))
        })
    }

    /// Leaves out the empty partitions that are newer than `newest`: making one changes no document.
    fn revision(&self, plan: &Plan, output: usize, newest: Oid) -> String {
        let (published, ignored) = (
            &self.survey.publication,
            self.survey
                .empty_partitions
                .iter()
                .copied()
                .filter(|oid| *oid > newest)
                .collect(),
        );
        let of_tables = plan.revision(&self.survey.catalog, &published.name, &ignored);
        hash(&format!(
            "{} {of_tables} {:?}",
            plan.fingerprints[output], published.revision
        ))
    }

    fn blank_record(&self, plan: &Plan, output: usize) -> Record {
        Record {
            fingerprint: plan.fingerprints[output].clone(),
            origin: self.survey.facts.origin.clone(),
            publication: self.survey.publication.oid,
            revision: self.revision(plan, output, Oid::MAX),
            newest_relation: plan.relations.last().copied().unwrap_or_default(),
            position: self.survey.facts.resumes_at().unwrap_or_default(),
            ..Record::default()
        }
    }

    pub fn new_load(
        &self,
        want: &Want,
        name: String,
        index: Option<&Index>,
        why: &'static str,
    ) -> Member {
        let record = Record {
            load: Some(Load {
                total: want.plan.estimated_rows,
                ..Load::default()
            }),
            request: self.rebuild_token(),
            ..self.blank_record(want.plan, want.outline.output)
        };
        Member {
            plan: want.plan.clone(),
            output: want.outline.output,
            name,
            index: index.cloned(),
            record,
            part: Part::Loading(why),
        }
    }

    /// Carries on with an existing index, whatever state it is in.
    pub fn carry_on(
        &self,
        plan: &Arc<Plan>,
        output: usize,
        name: &str,
        index: &Index,
        part: Part,
    ) -> Member {
        let (blank, continuity) = (
            self.blank_record(plan, output),
            self.continuity(name, index),
        );
        let record = match self
            .standing
            .records
            .get(name)
            .filter(|_| !matches!(continuity, Continuity::Broken(_)))
        {
            None => Record {
                stale: true,
                ..blank
            },
            Some(stored) => {
                let may_differ = continuity == Continuity::Doubtful
                    || stored.revision != self.revision(plan, output, stored.newest_relation)
                    || stored.needs_reconcile;
                let (origin, stored) = (blank.origin, stored.clone());
                match part {
                    // Mending it is wasted work, unless it should come to stay after all.
                    Part::Outgoing if may_differ => Record {
                        origin,
                        revision: String::new(),
                        needs_reconcile: false,
                        ..stored
                    },
                    _ => Record {
                        origin,
                        revision: blank.revision,
                        newest_relation: blank.newest_relation,
                        needs_reconcile: may_differ,
                        ..stored
                    },
                }
            }
        };
        Member {
            plan: plan.clone(),
            output,
            name: name.to_owned(),
            index: Some(index.clone()),
            record,
            part,
        }
    }

    pub fn resume(&self, want: &Want, name: &str, index: &Index) -> Member {
        let mut member = self.carry_on(
            want.plan,
            want.outline.output,
            name,
            index,
            Part::Loading("its load was interrupted, and goes on where it was"),
        );
        member.record.request = self.rebuild_token().or(member.record.request);
        member
    }

    pub fn is_loading(&self, name: &str) -> bool {
        self.standing
            .records
            .get(name)
            .is_some_and(|record| record.load.is_some())
    }

    pub fn in_place(
        &self,
        want: &Want,
        name: String,
        index: &Index,
        loads: bool,
    ) -> Option<Member> {
        let record = self.standing.records.get(&name);
        let why = match self.continuity(&name, index) {
            _ if record.is_none() => Some("it exists already, and is written in place"),
            Continuity::Broken(why) => Some(why),
            _ if record.is_some_and(|record| record.fingerprint != want.fingerprint()) => {
                Some("its definition changed")
            }
            _ if self.is_loading(&name) => None,
            _ => (loads && self.is_rebuild_asked(&name)).then_some("a bootstrap was asked for"),
        };
        let mut member = match why {
            Some(why) => loads.then(|| self.new_load(want, name, Some(index), why))?,
            None if self.is_loading(&name) => loads.then(|| self.resume(want, &name, index))?,
            None => self.carry_on(want.plan, want.outline.output, &name, index, Part::Current),
        };
        // A load in place writes every row, but does not visit those that have gone meanwhile.
        member.record.needs_reconcile |= why.is_some() && record.is_some();
        member.record.in_place = Some(want.outline.definition.clone());
        Some(member)
    }
}
