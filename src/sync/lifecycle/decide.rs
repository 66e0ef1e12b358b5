//! The decision itself.

use std::collections::BTreeSet;

use super::{
    Action, Continuity, Cutover, Decision, Policy, Reason, Situation, Step, Wanted, definition_of,
    in_place,
};
use crate::postgres::facts::Origin;
use crate::problem::Problem;
use crate::search::generation::{self, Index, Label};
use crate::search::state::{Ask, Hold, Record, Work};

const TAKE_OVER: &str = "`pg2search bootstrap --take-over`";

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Ours,
    /// Another database of the schema file, which has a session of its own.
    Partner,
    /// One that the file used to feed into the index beside ours.
    FormerPartner,
    Stranger,
}

/// An index that has our label.
#[derive(Clone, Copy)]
struct Generation<'a> {
    index: &'a Index,
    label: &'a Label,
    record: Option<&'a Record>,
    owner: Owner,
    is_searched: bool,
    continuity: Continuity,
}

pub fn decide(situation: &Situation) -> Decision {
    let generations = situation.generations();
    let takes_over = situation.asked(|work| work == Work::TakeOver).is_some()
        || generations
            .iter()
            .any(|found| situation.is_taking_over(found));
    let mut decision = Decision {
        index: situation.index.to_owned(),
        blocked: (situation.outputs.iter()).find_map(|output| output.fingerprint.err().cloned()),
        ..Decision::default()
    };
    let mut outgoing = Vec::new();
    let searched: Vec<&Index> = situation.stored.searched(situation.index).collect();
    if !searched.is_empty() && searched.iter().all(|found| found.label.is_none()) {
        situation.write_in_place(&searched, takes_over, &mut decision);
        if !takes_over {
            let ours = generations
                .iter()
                .filter(|found| found.owner == Owner::Ours);
            decision
                .obsolete
                .extend(ours.map(|found| found.index.name.clone()));
            let loads = decision.load_reason().is_some();
            decision.cutover = loads.then_some(Cutover {
                outgoing,
                policy: Policy::Swap,
            });
            return decision;
        }
        outgoing.extend(searched.into_iter().cloned());
    }
    if !takes_over && let Some(problem) = situation.stranger(&generations) {
        decision.blocked = Some(problem);
    }
    let builds = !situation.intent.only_follows && decision.blocked.is_none();
    for (at, output) in situation.outputs.iter().enumerate() {
        decision
            .steps
            .extend(situation.provide(at, output, &generations, builds));
    }
    for found in generations
        .iter()
        .filter(|found| found.owner != Owner::Partner)
    {
        if decision
            .steps
            .iter()
            .any(|step| step.name == found.index.name)
        {
            continue;
        }
        if found.is_searched {
            outgoing.push(found.index.clone());
            decision.steps.extend(situation.retire(found));
        } else if builds && (found.owner != Owner::Stranger || takes_over) {
            decision.obsolete.push(found.index.name.clone());
        }
    }
    if builds {
        situation.order_cutover(outgoing, &generations, takes_over, &mut decision);
    }
    decision
}

impl Generation<'_> {
    fn is_broken(&self) -> bool {
        matches!(self.continuity, Continuity::Broken(_))
    }

    fn hold(&self) -> Option<Hold> {
        self.record?.hold
    }

    fn step(&self, output: Option<usize>, action: Action) -> Step {
        Step {
            hold: self.hold().filter(|_| action != Action::Retire),
            takes_over: self.record.is_some_and(|record| record.takes_over),
            ..Step::new(self.index.name.clone(), Some(self.index), output, action)
        }
    }
}

impl Step {
    fn new(name: String, index: Option<&Index>, output: Option<usize>, action: Action) -> Step {
        Step {
            name,
            index: index.cloned(),
            output,
            action,
            hold: None,
            takes_over: false,
        }
    }
}

impl<'a> Situation<'a> {
    fn asked(&self, is_meant: impl Fn(Work) -> bool) -> Option<&'a Ask> {
        self.intent.ask.filter(|ask| is_meant(ask.work))
    }

    fn is_rebuild_asked(&self, record: Option<&Record>) -> bool {
        let built_for = record.and_then(|record| record.request.as_ref());
        self.asked(Work::is_rebuild)
            .is_some_and(|ask| built_for != Some(&ask.token))
    }

    fn is_from_here(&self, origin: &Origin) -> bool {
        origin.is_same_database(self.stream.origin)
    }

    fn generations(&self) -> Vec<Generation<'a>> {
        let describe = |index: &'a Index| {
            let (label, record) = (index.label.as_ref()?, self.stored.records.get(&index.name));
            let origin = record
                .map(|record| &record.origin)
                .or(label.origin.as_ref());
            let is_namesake = label.database == self.database;
            let is_neighbour =
                origin.is_none_or(|origin| origin.system == self.stream.origin.system);
            let owner = if origin.map_or(is_namesake, |origin| self.is_from_here(origin)) {
                Owner::Ours
            } else if self.partners.contains(&label.database.as_str()) {
                Owner::Partner
            } else if is_neighbour && !is_namesake && label.deployment == self.deployment {
                Owner::FormerPartner
            } else {
                Owner::Stranger
            };
            let (is_searched, continuity) = (
                index.is_searched_as(self.index),
                self.stream.continuity(record, index),
            );
            Some(Generation {
                index,
                label,
                record,
                owner,
                is_searched,
                continuity,
            })
        };
        let mut found: Vec<Generation> = self.stored.indices.iter().filter_map(describe).collect();
        // Only serving the index together shows a partnership.
        let we_serve = found
            .iter()
            .any(|found| found.owner == Owner::Ours && found.is_searched);
        for other in found
            .iter_mut()
            .filter(|found| found.owner == Owner::FormerPartner)
        {
            if !(we_serve && other.is_searched) {
                other.owner = Owner::Stranger;
            }
        }
        found
    }

    fn fits(&self, found: &Generation, output: &Wanted) -> bool {
        found.owner == Owner::Ours
            && found.label.deployment == self.deployment
            && output.fingerprint == Ok(&found.label.fingerprint)
    }

    /// A take-over that is held outlasts the request for it.
    fn is_taking_over(&self, found: &Generation) -> bool {
        !found.is_searched
            && found.record.is_some_and(|record| record.takes_over)
            && self.outputs.iter().any(|output| self.fits(found, output))
    }

    fn stranger(&self, generations: &[Generation]) -> Option<Problem> {
        // Beside our live index, one that is not searched is somebody's take-over in the making.
        let we_serve = generations
            .iter()
            .any(|found| found.owner == Owner::Ours && found.is_searched);
        let is_in_the_way = |found: &&Generation| {
            found.owner == Owner::Stranger && (found.is_searched || !we_serve)
        };
        let label = generations.iter().find(is_in_the_way)?.label;
        let message = format!(
            "{:?} is fed from another database or server (database {:?}, --name {}), so it is left alone",
            self.index, label.database, label.deployment
        );
        Some(Problem::error(message).fix(format!(
            "check PG_URL and ELASTICSEARCH_URL, or pick another \"index\"; to replace its documents with this database's, run {TAKE_OVER}"
        )))
    }

    /// Finds or orders the generation that is to serve an output.
    fn provide(
        &self,
        at: usize,
        output: &Wanted,
        generations: &[Generation],
        builds: bool,
    ) -> Option<Step> {
        let fitting = || generations.iter().filter(|found| self.fits(found, output));
        let is_loading =
            |found: &&Generation| found.record.is_some_and(|record| record.load.is_some());
        let is_superseded = |found: &Generation| builds && self.is_rebuild_asked(found.record);
        for found in fitting().filter(|found| !found.is_broken()) {
            if is_loading(&found) && builds {
                return Some(found.step(Some(at), Action::Load(Reason::Interrupted)));
            }
            if !is_loading(&found)
                && !found.is_searched
                && found.hold().is_some()
                && !is_superseded(found)
            {
                return Some(found.step(Some(at), Action::Hold));
            }
        }
        let reason = match fitting().find(|found| found.is_searched) {
            Some(live) => match live.continuity {
                Continuity::Broken(why) => Reason::Gap(why),
                _ if is_superseded(live) => Reason::Asked,
                _ => return Some(live.step(Some(at), Action::Keep)),
            },
            None => match self.stored.searched(self.index).next() {
                Some(Index {
                    label: Some(label), ..
                }) if label.deployment != self.deployment => Reason::OtherName,
                Some(_) => Reason::Changed,
                None => Reason::Missing,
            },
        };
        builds.then(|| {
            Step::new(
                generation::new_name(self.index),
                None,
                Some(at),
                Action::Load(reason),
            )
        })
    }

    /// A generation that serves no output is followed for as long as it is searched.
    fn retire(&self, found: &Generation) -> Option<Step> {
        let definition = definition_of(found.label);
        let output = self
            .outputs
            .iter()
            .position(|output| output.identity.definition == definition);
        (found.owner == Owner::Ours).then(|| found.step(output, Action::Retire))
    }

    fn order_cutover(
        &self,
        outgoing: Vec<Index>,
        generations: &[Generation],
        takes_over: bool,
        decision: &mut Decision,
    ) {
        let has_incoming = decision.steps.iter().any(|step| step.action.is_incoming());
        // Where an entry merely leaves a shared index, those that stay are what replaces it.
        let is_candidate = |step: &Step| match has_incoming {
            true => step.action.is_incoming(),
            false => step.action == Action::Keep && !outgoing.is_empty(),
        };
        let candidates: Vec<&Step> = decision
            .steps
            .iter()
            .filter(|step| is_candidate(step))
            .collect();
        let policy =
            (!candidates.is_empty()).then(|| self.policy(&candidates, generations, takes_over));
        for step in &mut decision.steps {
            step.takes_over = takes_over && step.action.is_incoming();
            step.hold = match policy {
                Some(Policy::Hold(hold)) if is_candidate(step) => Some(hold),
                _ => None,
            };
        }
        decision.cutover = policy.map(|policy| Cutover { outgoing, policy });
    }

    fn policy(&self, candidates: &[&Step], generations: &[Generation], takes_over: bool) -> Policy {
        let searched = |owner| {
            generations
                .iter()
                .any(|found| found.is_searched && found.owner == owner)
        };
        let has_nothing_to_lose = self.stored.searched(self.index).all(|live| {
            let is_partners =
                |found: &Generation| found.owner == Owner::Partner && found.index.name == live.name;
            generations.iter().any(is_partners)
        });
        // Also that of a held generation which has to be loaded again.
        let was_asked = generations.iter().any(|found| {
            found.owner == Owner::Ours
                && found.hold() == Some(Hold::Asked)
                && (!found.is_searched
                    || candidates.iter().any(|step| step.name == found.index.name))
                && self
                    .outputs
                    .iter()
                    .any(|output| output.identity.definition == definition_of(found.label))
        });
        let is_asked = self
            .asked(Work::is_rebuild)
            .map_or(was_asked, |ask| ask.hold);
        let is_held = candidates.iter().all(|step| !step.action.is_load());
        match candidates
            .iter()
            .find_map(|step| step.hold)
            .filter(|_| is_held)
        {
            _ if has_nothing_to_lose || self.asked(|work| work == Work::Promote).is_some() => {
                Policy::Swap
            }
            Some(hold) => Policy::Hold(hold),
            None if is_asked || self.intent.holds_every_rebuild => Policy::Hold(Hold::Asked),
            // Another database's size says nothing about this one's.
            None if takes_over && searched(Owner::Stranger) => Policy::Swap,
            None => Policy::SwapUnlessShrunk,
        }
    }

    /// For an index that we did not make. During a take-over it is only followed.
    fn write_in_place(&self, found: &[&Index], takes_over: bool, decision: &mut Decision) {
        let index = match self.index_to_write(found) {
            Ok(index) => index,
            Err(_) if takes_over => return,
            Err(problem) => return decision.blocked = Some(problem),
        };
        let identities: Vec<_> = self.outputs.iter().map(|output| output.identity).collect();
        let names = in_place::names(self.index, self.database, &identities, &self.stored.records);
        let loads = !self.intent.only_follows && !takes_over;
        for ((at, output), name) in self.outputs.iter().enumerate().zip(names) {
            let record = self.stored.records.get(&name);
            let is_unedited = record.is_some_and(|record| {
                record.in_place.as_deref() == Some(output.identity.definition)
            });
            let action = match self.action_in_place(output, record, index) {
                Action::Keep if !takes_over => Action::Keep,
                load @ Action::Load(_) if loads => load,
                _ if is_unedited => Action::Retire,
                _ => continue,
            };
            decision
                .steps
                .push(Step::new(name, Some(index), Some(at), action));
        }
    }

    fn action_in_place(&self, output: &Wanted, record: Option<&Record>, index: &Index) -> Action {
        let Ok(fingerprint) = output.fingerprint else {
            return Action::Retire;
        };
        Action::Load(match (record, self.stream.continuity(record, index)) {
            (None, _) => Reason::FirstInPlace,
            (Some(record), _) if record.in_place.as_deref() != Some(output.identity.definition) => {
                Reason::ChangedInPlace
            }
            (_, Continuity::Broken(why)) => Reason::Gap(why),
            (Some(record), _) if record.fingerprint != fingerprint => Reason::Changed,
            (Some(record), _) if record.load.is_some() => Reason::Interrupted,
            _ if self.is_rebuild_asked(record) => Reason::Asked,
            _ => return Action::Keep,
        })
    }

    fn index_to_write<'i>(&self, found: &[&'i Index]) -> Result<&'i Index, Problem> {
        let name = self.index;
        let is_marked = |index: &&&Index| {
            index
                .aliases
                .get(name)
                .is_some_and(|options| options["is_write_index"] == true)
        };
        let Some(index) = found
            .iter()
            .find(|index| found.len() == 1 || is_marked(index))
        else {
            let problem = Problem::error(format!(
                "{name:?} is an alias over several indices that pg2search did not make"
            ));
            return Err(problem.fix(format!("mark one with is_write_index, or run {TAKE_OVER}")));
        };
        let roots: BTreeSet<&str> = self
            .outputs
            .iter()
            .map(|output| output.identity.root)
            .collect();
        if roots.len() < self.outputs.len() {
            let problem = Problem::error(format!(
                "several outputs of one table would delete each other's documents in {name:?}, which pg2search did not make"
            ));
            return Err(problem.fix(format!("run {TAKE_OVER}")));
        }
        let is_partners = |name: &str| {
            let records = |partner: &&str| {
                in_place::written_from(self.index, partner, 0, &self.stored.records)
            };
            self.partners
                .iter()
                .flat_map(records)
                .any(|(known, _)| known == name)
        };
        let is_strangers = |name: &str| {
            let record = self.stored.records.get(name);
            record.is_some_and(|record| !self.is_from_here(&record.origin)) && !is_partners(name)
        };
        match index
            .aliases
            .keys()
            .find(|alias| generation::writer_of(alias).is_some_and(is_strangers))
        {
            None => Ok(index),
            Some(alias) => {
                let problem = Problem::error(format!(
                    "{name:?} is fed from another database or server, so it is left alone"
                ));
                Err(problem.fix(format!(
                    "check PG_URL and ELASTICSEARCH_URL, or pick another \"index\"; to replace it, run {TAKE_OVER}; to go on writing in place, delete its alias {alias:?}"
                )))
            }
        }
    }
}
