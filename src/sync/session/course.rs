//! Decides what each index name needs: which generations to follow, to load, and to drop.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::continuity::Continuity;
use super::members::{Judge, Want};
use super::survey::{Assignment, Standing, Survey};
use crate::plan::{Plan, definition_hash};
use crate::problem::Problem;
use crate::search::generation::{self, Index};
use crate::search::state::{Ask, Record, Work};

pub struct Course {
    pub index: String,
    pub members: Vec<Member>,
    /// What the alias leaves once the loading members are complete.
    pub outgoing: Vec<Index>,
    /// Our generations that nothing needs.
    pub litter: Vec<String>,
    /// Why the index stays as it is.
    pub trouble: Option<Problem>,
}

/// One output that is written to one concrete index.
pub struct Member {
    pub plan: Arc<Plan>,
    pub output: usize,
    pub name: String,
    /// Absent until it is created.
    pub index: Option<Index>,
    pub record: Record,
    pub part: Part,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Current,
    /// With the reason for the load.
    Loading(&'static str),
    Outgoing,
}

pub struct Orders<'a> {
    pub deployment: &'a str,
    pub ask: Option<&'a Ask>,
    /// Whether to start or resume loads.
    pub builds: bool,
}

impl Course {
    pub fn decide(
        survey: &Survey,
        assignment: &Assignment,
        index: &str,
        orders: &Orders,
    ) -> Course {
        let nothing = Standing::default();
        let judge = Judge {
            survey,
            standing: survey.standings.get(index).unwrap_or(&nothing),
            orders,
        };
        let mut course = Course {
            index: index.to_owned(),
            members: Vec::new(),
            outgoing: Vec::new(),
            litter: Vec::new(),
            trouble: None,
        };
        let mut wants = Vec::new();
        for (ordinal, outline) in assignment.outlines_of(index).enumerate() {
            let planned = &survey.plans[outline.entry];
            wants.extend(
                planned
                    .plan
                    .as_ref()
                    .map(|plan| (ordinal, Want { outline, plan })),
            );
            course.trouble = course.trouble.or_else(|| {
                planned
                    .problems
                    .iter()
                    .find(|problem| problem.is_error())
                    .cloned()
            });
        }
        let searched = || {
            judge
                .standing
                .indices
                .iter()
                .filter(|found| found.is_searched_as(index))
        };
        let takes_over = orders.ask.is_some_and(|ask| ask.work == Work::TakeOver);
        if searched().next().is_some() && searched().all(|found| found.label.is_none()) {
            let foreign: Vec<&Index> = searched().collect();
            match write_index(index, &foreign) {
                Some(_) if !takes_over && share_a_table(&wants) => {
                    let problem = Problem::error(format!(
                        "several outputs of one table would delete each other's documents in {index:?}, which pg2search did not make"
                    ));
                    course.trouble = Some(problem.fix("run `bootstrap --take-over`"));
                }
                Some(target) => {
                    let loads = orders.builds && !takes_over;
                    course
                        .members
                        .extend(wants.iter().filter_map(|(ordinal, want)| {
                            judge.in_place(
                                want,
                                assignment.in_place_name(index, *ordinal),
                                target,
                                loads,
                            )
                        }));
                }
                None if takes_over => {}
                None => {
                    let problem = Problem::error(format!(
                        "{index:?} is an alias over several indices that pg2search did not make"
                    ));
                    course.trouble = Some(
                        problem.fix("mark one with is_write_index, or run `bootstrap --take-over`"),
                    );
                }
            }
            if !takes_over {
                course.litter = judge
                    .own(assignment)
                    .map(|found| found.name.clone())
                    .collect();
                return course;
            }
            course
                .members
                .iter_mut()
                .for_each(|member| member.part = Part::Outgoing);
            course.outgoing.extend(foreign.into_iter().cloned());
        }
        for found in searched().filter(|_| !takes_over) {
            if let Some(label) = found.label.as_ref().filter(|label| {
                label.deployment != orders.deployment && label.database != assignment.database
            }) {
                let problem = Problem::error(format!(
                    "{index:?} is fed from database {:?} by the deployment {:?}",
                    label.database, label.deployment
                ));
                course.trouble = Some(problem.fix("pick another \"index\", or stop that deployment and run `bootstrap --take-over`"));
            }
        }
        let builds = orders.builds && course.trouble.is_none();
        wants
            .iter()
            .for_each(|(_, want)| judge.provide(want, builds, assignment, &mut course));
        judge.dismiss_the_rest(&wants, assignment, builds, &mut course);
        if !builds {
            course.outgoing.clear();
            course.litter.clear();
        }
        course
    }

    /// Why the index is being loaded, if it is.
    pub fn load_reason(&self) -> Option<&'static str> {
        self.members.iter().find_map(|member| {
            if let Part::Loading(why) = member.part {
                Some(why)
            } else {
                None
            }
        })
    }
}

fn share_a_table(wants: &[(usize, Want)]) -> bool {
    let tables: BTreeSet<_> = wants
        .iter()
        .map(|(_, want)| (&want.plan.entry.nodes.schema, &want.plan.entry.nodes.table))
        .collect();
    tables.len() < wants.len()
}

fn write_index<'a>(name: &str, foreign: &[&'a Index]) -> Option<&'a Index> {
    let is_marked = |found: &&Index| {
        found
            .aliases
            .get(name)
            .is_some_and(|options| options["is_write_index"] == true)
    };
    foreign
        .iter()
        .copied()
        .find(|found| foreign.len() == 1 || is_marked(found))
}

impl<'a> Judge<'a> {
    /// Finds or orders the generation that is to serve `want`.
    fn provide(&self, want: &Want, builds: bool, assignment: &'a Assignment, course: &mut Course) {
        let index = &want.outline.index;
        let fitting = || {
            self.own(assignment).filter(|found| {
                found.label.as_ref().is_some_and(|label| {
                    label.fingerprint == want.fingerprint()
                        && label.deployment == self.orders.deployment
                })
            })
        };
        let is_unbroken =
            |found: &Index| !matches!(self.continuity(&found.name, found), Continuity::Broken(_));
        if let Some(found) = fitting()
            .find(|found| self.is_loading(&found.name) && is_unbroken(found))
            .filter(|_| builds)
        {
            return course.members.push(self.resume(want, &found.name, found));
        }
        let why = match fitting().find(|found| found.is_searched_as(index)) {
            Some(live) => match self.continuity(&live.name, live) {
                Continuity::Broken(why) => why,
                _ if builds && self.is_rebuild_asked(&live.name) => "a bootstrap was asked for",
                _ => {
                    return course.members.push(self.carry_on(
                        want.plan,
                        want.outline.output,
                        &live.name,
                        live,
                        Part::Current,
                    ));
                }
            },
            None => match self
                .standing
                .indices
                .iter()
                .find(|found| found.is_searched_as(index))
            {
                Some(live)
                    if live
                        .label
                        .as_ref()
                        .is_some_and(|label| label.deployment != self.orders.deployment) =>
                {
                    "it was built under another --name"
                }
                Some(_) => "its definition or its tables changed",
                None => "it does not exist yet",
            },
        };
        if builds {
            let mut member = self.new_load(want, generation::new_name(index), None, why);
            (member.record.since, member.record.position) = (
                self.survey.facts.position,
                member.record.position.max(self.survey.facts.position),
            );
            course.members.push(member);
        }
    }

    /// Generations that serve no output go, but are followed for as long as they are searched.
    fn dismiss_the_rest(
        &self,
        wants: &[(usize, Want)],
        assignment: &Assignment,
        builds: bool,
        course: &mut Course,
    ) {
        for found in &self.standing.indices {
            let Some(label) = found.label.as_ref().filter(|_| {
                !course
                    .members
                    .iter()
                    .any(|member| member.name == found.name)
            }) else {
                continue;
            };
            let is_own = label.database == assignment.database;
            if !is_own
                && assignment
                    .partners
                    .contains(&(course.index.clone(), label.database.clone()))
            {
                continue;
            }
            if !found.is_searched_as(&course.index) {
                course.litter.extend(
                    (builds && (is_own || label.deployment == self.orders.deployment))
                        .then(|| found.name.clone()),
                );
                continue;
            }
            course.outgoing.push(found.clone());
            let definition = serde_json::from_str(&label.definition)
                .map(|definition| definition_hash(&definition))
                .unwrap_or_default();
            let unchanged = wants
                .iter()
                .find(|(_, want)| is_own && want.outline.definition == definition)
                .map(|(_, want)| (want.plan, want.outline.output));
            if let Some((plan, output)) =
                unchanged.or(self.survey.former_plan(&found.name).map(|plan| (plan, 0)))
            {
                let mut member = self.carry_on(plan, output, &found.name, found, Part::Outgoing);
                // Another deployment's slot says nothing about ours.
                member.record.stale |= label.deployment != self.orders.deployment
                    || member.record.load.take().is_some();
                course.members.push(member);
            }
        }
    }
}
