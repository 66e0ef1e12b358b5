//! The decision, from a table of situations.

use std::collections::HashMap;

use serde_json::json;

use super::continuity::SlotState;
use super::decide::decide;
use super::decision::{Action, Decision, Placement, Policy, Reason};
use super::hold::Counts;
use super::situation::{Intent, Situation};
use super::stored::Stored;
use crate::plan::definition_hash;
use crate::postgres::Lsn;
use crate::postgres::facts::Origin;
use crate::problem::Problem;
use crate::search::amendment::Amendment;
use crate::search::generation::{Index, Label, name_from};
use crate::search::state::{Checkpoint, Hold, Job, Load, Work};
use crate::sync::assignment::Outline;

const SHRUNK: Hold = Hold::Shrunk {
    live: 400,
    next: 1,
    rejected: 0,
};

/// A definition is a word, which is also its fingerprint. Its first letter is its root table, and
/// its letter case has no meaning.
#[derive(Default)]
struct World {
    file: Vec<&'static str>,
    unresolved: Option<&'static str>,
    partners: Vec<&'static str>,
    stored: Stored,
    amendments: HashMap<String, Amendment>,
    cannot_amend: bool,
    job: Option<Job>,
    only_follows: bool,
    holds_every_rebuild: bool,
}

fn origin(system: &str, database: u32) -> Origin {
    Origin {
        system: system.to_owned(),
        database,
        ..Origin::default()
    }
}

fn hash_of(definition: &str) -> String {
    definition_hash(&json!(definition))
}

fn checkpoint(definition: &str) -> Checkpoint {
    Checkpoint {
        fingerprint: definition.to_owned(),
        origin: origin("here", 1),
        publication: Some(7),
        position: Lsn(50),
        ..Checkpoint::default()
    }
}

fn file(definitions: &[&'static str]) -> World {
    World {
        file: definitions.to_vec(),
        ..World::default()
    }
}

impl World {
    /// Adds a generation that is not searched.
    fn beside(mut self, name: &str, definition: &str) -> World {
        let label = Label {
            deployment: "pg2search".to_owned(),
            database: "shop".to_owned(),
            fingerprint: definition.to_owned(),
            definition: json!(definition).to_string(),
            ..Label::default()
        };
        self.stored.indices.push(Index {
            name: name.to_owned(),
            label: Some(label),
            ..Index::default()
        });
        self.stored
            .checkpoints
            .insert(name.to_owned(), checkpoint(definition));
        self
    }

    fn live(self, name: &str, definition: &str) -> World {
        self.beside(name, definition).alias("books")
    }

    fn hand_made(mut self, name: &str) -> World {
        self.stored.indices.push(Index {
            name: name.to_owned(),
            ..Index::default()
        });
        self
    }

    fn alias(mut self, alias: &str) -> World {
        self.last().aliases.insert(alias.to_owned(), json!({}));
        self
    }

    /// Adds the state of an output in the hand-made index, under the name that `seed` gives.
    fn written(mut self, seed: &str, definition: &str, edit: impl Fn(&mut Checkpoint)) -> World {
        let name = name_from("books", seed);
        let mut written = Checkpoint {
            in_place: Some(hash_of(definition)),
            ..checkpoint(definition)
        };
        edit(&mut written);
        self.stored.checkpoints.insert(name.clone(), written);
        self.alias(&format!("{name}-w00000000"))
    }

    fn last(&mut self) -> &mut Index {
        self.stored.indices.last_mut().unwrap()
    }

    /// Edits the checkpoint of the last generation.
    fn with(mut self, edit: impl Fn(&mut Checkpoint)) -> World {
        let name = self.last().name.clone();
        edit(self.stored.checkpoints.get_mut(&name).unwrap());
        self
    }

    fn labelled(mut self, edit: impl Fn(&mut Label)) -> World {
        edit(self.last().label.as_mut().unwrap());
        self
    }

    fn fed_from(self, system: &str, database: &str) -> World {
        self.with(|checkpoint| checkpoint.origin = origin(system, 2))
            .labelled(|label| label.database = database.to_owned())
    }

    /// The last generation can be made that of `definition`.
    fn amendable(mut self, definition: &str) -> World {
        let amendment = Amendment {
            fingerprint: definition.to_owned(),
            ..Amendment::default()
        };
        let name = self.last().name.clone();
        self.amendments.insert(name, amendment);
        self
    }

    fn loading(self) -> World {
        self.with(|checkpoint| checkpoint.load = Some(Load::default()))
    }

    fn held(self, hold: Hold) -> World {
        self.with(|checkpoint| checkpoint.hold = Some(hold))
    }

    fn without_checkpoints(mut self) -> World {
        self.stored.checkpoints.clear();
        self
    }

    fn asked(self, work: Work, hold: bool) -> World {
        let job = Job {
            token: "token".to_owned(),
            work,
            hold,
            ..Job::default()
        };
        World {
            job: Some(job),
            ..self
        }
    }

    fn decide(&self) -> Decision {
        let (here, problem) = (origin("here", 1), Problem::error("unresolved"));
        let output = |word: &&str| Outline {
            entry: 0,
            output: 0,
            index: "books".to_owned(),
            definition: hash_of(word),
            root: word[..1].to_owned(),
        };
        let outputs: Vec<Outline> = self.file.iter().map(output).collect();
        let fingerprint = |word: &&'static str| {
            if self.unresolved == Some(word) {
                Err(&problem)
            } else {
                Ok(*word)
            }
        };
        let meanings = Vec::from_iter(self.file.iter().map(|word| word.to_lowercase()));
        decide(&Situation {
            index: "books",
            deployment: "pg2search",
            database: "shop",
            partners: self.partners.clone(),
            outputs: outputs.iter().collect(),
            fingerprints: self.file.iter().map(fingerprint).collect(),
            meanings: meanings.iter().map(|word| Some(word.as_str())).collect(),
            stored: &self.stored,
            amendments: &self.amendments,
            slot: SlotState {
                origin: &here,
                position: Lsn(100),
                resumes_at: Some(Lsn(50)),
                publication: Some(7),
            },
            intent: Intent {
                job: self.job.as_ref(),
                only_follows: self.only_follows,
                holds_every_rebuild: self.holds_every_rebuild,
                cannot_amend: self.cannot_amend,
            },
        })
    }
}

/// State in a hand-made index is told by the seed of its name.
fn seed_of(name: &str) -> String {
    let mut seeds = ["0", "1", "a", "b"].into_iter();
    format!(
        "#{}",
        seeds
            .find(|seed| name_from("books", &format!("{seed} shop")) == name)
            .unwrap()
    )
}

/// The decision on one line.
fn told(decision: &Decision) -> String {
    let name = |placement: &Placement| match &placement.index {
        None => "new".to_owned(),
        Some(_) if placement.amendment.is_some() => format!("amended {}", placement.name),
        Some(index) if index.label.is_some() => placement.name.clone(),
        Some(_) => seed_of(&placement.name),
    };
    let mut parts = Vec::from_iter(decision.blocked.as_ref().map(|_| "blocked".to_owned()));
    parts.extend(
        decision
            .placements
            .iter()
            .map(|placement| match placement.action {
                Action::Load(Reason::Gap(_)) => format!("Load(Gap) {}", name(placement)),
                action => format!("{action:?} {}", name(placement)),
            }),
    );
    parts.extend(decision.cutover.iter().map(|cutover| {
        let outgoing: Vec<&str> = cutover
            .outgoing
            .iter()
            .map(|index| index.name.as_str())
            .collect();
        let policy = match cutover.policy {
            Policy::Hold(Hold::Shrunk { .. }) => "Hold(Shrunk)".to_owned(),
            policy => format!("{policy:?}"),
        };
        format!("{policy} [{}]", outgoing.join(" "))
    }));
    parts.extend(
        decision
            .obsolete
            .iter()
            .map(|name| format!("delete {name}")),
    );
    let abandoned = decision
        .abandoned
        .iter()
        .map(|name| format!("remove {}", seed_of(name)));
    parts.extend(std::collections::BTreeSet::from_iter(abandoned));
    parts.join(", ")
}

#[track_caller]
fn check<const N: usize>(situations: [(&str, World, &str); N]) {
    for (about, world, expected) in situations {
        assert_eq!(told(&world.decide()), expected, "{about}");
    }
}

#[test]
#[rustfmt::skip]
fn our_own_index_is_kept_or_rebuilt_beside_itself() {
    let live = |definitions| file(definitions).live("g1", "a");
    let rebuilt = |reason| format!("Load({reason}) new, Retire g1, SwapUnlessShrunk [g1]");
    check([
        ("a first start", file(&["a"]), "Load(Missing) new, Swap []"),
        ("nothing changed", live(&["a"]), "Keep g1"),
        ("an edit", live(&["a2"]), &rebuilt("Changed")),
        ("a bootstrap", live(&["a"]).asked(Work::Rebuild, false), &rebuilt("Asked")),
        ("one that is done", live(&["a"]).with(|it| it.request = Some("token".into())).asked(Work::Rebuild, false), "Keep g1"),
        ("a repair", live(&["a"]).asked(Work::Repair, false), "Keep g1"),
        ("the slot has moved on", live(&["a"]).with(|it| it.position = Lsn(49)), &rebuilt("Gap")),
        ("the server was restored", live(&["a"]).with(|it| it.position = Lsn(101)), &rebuilt("Gap")),
        ("a standby was promoted", live(&["a"]).with(|it| it.origin.timeline = "2".into()), "Keep g1"),
        ("the state is lost", live(&["a"]).without_checkpoints(), &rebuilt("Gap")),
        ("another --name", live(&["a"]).labelled(|it| it.deployment = "x".into()), &rebuilt("OtherName")),
        ("a crash in a load", live(&["a2"]).beside("g2", "a2").loading(), "Load(Interrupted) g2, Retire g1, SwapUnlessShrunk [g1]"),
        ("an edit taken back", live(&["a"]).beside("g2", "a2").loading(), "Keep g1, delete g2"),
        ("a crash after a swap", file(&["a2"]).beside("g1", "a").live("g2", "a2"), "Keep g2, delete g1"),
        ("an entry joins", live(&["b", "a"]), "Load(Changed) new, Keep g1, SwapUnlessShrunk []"),
        ("an entry leaves", live(&["a"]).live("g2", "b"), "Keep g1, Retire g2, SwapUnlessShrunk [g2]"),
        ("it does not resolve", World { unresolved: Some("a"), ..live(&["a"]).beside("g2", "a2") }, "blocked, Retire g1"),
        ("nor does its neighbour", World { unresolved: Some("b"), ..live(&["a2", "b"]) }, "blocked, Retire g1"),
        ("work on another index", World { only_follows: true, ..live(&["a2"]).beside("g2", "a3") }, "Retire g1"),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_edit_that_changes_no_document_amends_the_generation() {
    let edited = || file(&["aX"]).live("g1", "ax").amendable("aX");
    let beside = || file(&["aX"]).live("g1", "a").beside("g2", "ax").amendable("aX");
    let rebuilt = |reason| format!("Load({reason}) new, Retire g1, SwapUnlessShrunk [g1]");
    let theirs = |meaning: Option<&str>| file(&["aX"]).hand_made("books").written("0 shop", "ax", |it| it.meaning = meaning.map(str::to_owned));
    check([
        ("the live one", edited(), "Keep amended g1"),
        ("under run --hold", World { holds_every_rebuild: true, ..edited() }, "Keep amended g1"),
        ("the engine refuses", World { cannot_amend: true, ..edited() }, &rebuilt("Changed")),
        ("with a bootstrap", edited().asked(Work::Rebuild, false), &rebuilt("Asked")),
        ("with a gap", edited().with(|it| it.stale = true), &rebuilt("Gap")),
        ("under another --name", edited().labelled(|it| it.deployment = "x".into()), &rebuilt("OtherName")),
        ("another database's", edited().fed_from("there", "shop"), "blocked"),
        ("work on another index", World { only_follows: true, ..edited() }, "Keep g1"),
        ("one that is loading", beside().loading(), "Load(Interrupted) amended g2, Retire g1, SwapUnlessShrunk [g1]"),
        ("one that is held", beside().held(Hold::Asked), "Hold amended g2, Retire g1, Hold(Asked) [g1]"),
        ("and has a gap", beside().held(Hold::Asked).with(|it| it.stale = true), "Load(Changed) new, Retire g1, Hold(Asked) [g1], delete g2"),
        ("a hand-made index", theirs(Some("ax")), "Keep #0"),
        ("that had another meaning", theirs(Some("ay")), "Load(ChangedInPlace) #0, Swap []"),
        ("or none on record", theirs(None), "Load(ChangedInPlace) #0, Swap []"),
    ]);
}

#[test]
#[rustfmt::skip]
fn another_databases_index_is_left_alone_until_a_take_over() {
    let theirs = |system, database| file(&["a"]).live("g1", "a").fed_from(system, database);
    let shared = || file(&["a"]).live("g1", "a").live("g2", "b").fed_from("here", "archive");
    check([
        ("a namesake on another server", theirs("there", "shop"), "blocked"),
        ("a neighbour", theirs("here", "staging"), "blocked"),
        ("one that was dropped and made again", theirs("here", "shop"), "blocked"),
        ("a bootstrap", theirs("there", "shop").asked(Work::Rebuild, false), "blocked"),
        ("known by its label alone", theirs("there", "shop").labelled(|it| it.origin = Some(origin("there", 1))).without_checkpoints(), "blocked"),
        ("in its first load", file(&["a"]).beside("g1", "a").loading().fed_from("there", "shop"), "blocked"),
        ("a take-over", theirs("there", "shop").asked(Work::TakeOver, false), "Load(Changed) new, Swap [g1]"),
        ("one that is held", theirs("there", "shop").beside("g2", "a").held(Hold::Asked).with(|it| it.takes_over = true), "Hold g2, Hold(Asked) [g1]"),
        ("one of ours by them", file(&["a"]).live("g1", "a").beside("g2", "a").fed_from("there", "shop"), "Keep g1"),
        ("a partner", World { partners: vec!["archive"], ..shared() }, "Keep g1"),
        ("we join a partner", World { partners: vec!["archive"], ..theirs("here", "archive") }, "Load(Changed) new, Swap []"),
        ("a partner leaves the file", shared(), "Keep g1, SwapUnlessShrunk [g2]"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_held_rebuild_waits_for_promote() {
    let held = |definitions, hold| file(definitions).live("g1", "a").beside("g2", "a2").held(hold);
    check([
        ("a restart", held(&["a2"], SHRUNK), "Hold g2, Retire g1, Hold(Shrunk) [g1]"),
        ("promote", held(&["a2"], SHRUNK).asked(Work::Promote, false), "Hold g2, Retire g1, Swap [g1]"),
        ("the file is put back", held(&["a"], SHRUNK), "Keep g1, delete g2"),
        ("another edit", held(&["a3"], Hold::Asked), "Load(Changed) new, Retire g1, SwapUnlessShrunk [g1], delete g2"),
        ("a bootstrap", held(&["a2"], Hold::Asked).asked(Work::Rebuild, false), "Load(Changed) new, Retire g1, SwapUnlessShrunk [g1], delete g2"),
        ("a gap", held(&["a2"], Hold::Asked).with(|it| it.stale = true), "Load(Changed) new, Retire g1, Hold(Asked) [g1], delete g2"),
        ("work on another index", World { only_follows: true, ..held(&["a2"], SHRUNK) }, "Hold g2, Retire g1"),
        ("the live index is gone", file(&["a2"]).beside("g2", "a2").held(SHRUNK), "Hold g2, Swap []"),
        ("bootstrap --hold", file(&["a"]).live("g1", "a").asked(Work::Rebuild, true), "Load(Asked) new, Retire g1, Hold(Asked) [g1]"),
        ("run --hold", World { holds_every_rebuild: true, ..file(&["a2"]).live("g1", "a") }, "Load(Changed) new, Retire g1, Hold(Asked) [g1]"),
        ("a gap under run --hold", World { holds_every_rebuild: true, ..file(&["a"]).live("g1", "a").with(|it| it.stale = true) }, "Load(Gap) new, Retire g1, SwapUnlessShrunk [g1]"),
        ("a first load", World { holds_every_rebuild: true, ..file(&["a"]) }, "Load(Missing) new, Swap []"),
        ("an entry has left", file(&["a"]).live("g1", "a").held(SHRUNK).live("g2", "b"), "Keep g1, Retire g2, Hold(Shrunk) [g2]"),
    ]);
    let put_back = file(&["a", "b"]).live("g1", "a").held(SHRUNK).live("g2", "b");
    assert_eq!(put_back.decide().held(), None);
}

#[test]
#[rustfmt::skip]
fn a_hand_made_index_is_written_in_place_by_what_each_entry_is() {
    let theirs = |definitions| file(definitions).hand_made("books");
    let numbered = |definitions| theirs(definitions).written("0 shop", "a", |_| ()).written("1 shop", "b", |_| ());
    let rooted = |root: &'static str| move |it: &mut Checkpoint| (it.root, it.database) = (Some(root.into()), Some("shop".into()));
    let named = |definitions| theirs(definitions).written("a shop", "a", rooted("a"));
    check([
        ("a first start", theirs(&["a"]), "Load(FirstInPlace) #a, Swap []"),
        ("entries are swapped", numbered(&["b", "a"]), "Keep #1, Keep #0"),
        ("and one is edited", numbered(&["b2", "a"]), "Load(ChangedInPlace) #1, Keep #0, Swap []"),
        ("and both are", numbered(&["b2", "a2"]), "Load(FirstInPlace) #b, Load(FirstInPlace) #a, Swap [], remove #0, remove #1"),
        ("a new entry comes first", named(&["b", "a2"]), "Load(FirstInPlace) #b, Load(ChangedInPlace) #a, Swap []"),
        ("an entry leaves", numbered(&["b"]), "Keep #1, remove #0"),
        ("while its neighbour does not resolve", World { unresolved: Some("b"), ..numbered(&["b"]) }, "blocked, Retire #1"),
        ("or during work on another index", World { only_follows: true, ..numbered(&["b"]) }, "Keep #1"),
        ("another deployment writes", named(&["a"]).written("1 shop", "b", |it| it.publication = Some(8)), "Keep #a"),
        ("a view replaces the table", named(&["b"]), "Load(ChangedInPlace) #a, Swap []"),
        ("it does not resolve", World { unresolved: Some("a"), ..named(&["a"]) }, "blocked, Retire #a"),
        ("two outputs of one table", theirs(&["a", "a2"]), "blocked"),
        ("another database writes", theirs(&["a"]).written("0 live", "a", |it| it.origin = origin("there", 2)), "blocked"),
        ("a partner does", World { partners: vec!["live"], ..named(&["a"]).written("0 live", "b", |it| it.origin = origin("here", 2)) }, "Keep #a"),
        ("a take-over", named(&["a"]).asked(Work::TakeOver, false), "Retire #a, Load(Changed) new, SwapUnlessShrunk [books]"),
        ("several behind an alias", file(&["a"]).hand_made("x").alias("books").hand_made("y").alias("books"), "blocked"),
    ]);
}

#[test]
fn a_rebuild_is_held_under_a_quarter_or_when_it_is_mostly_rejected() {
    for (live, next, rejected, is_held) in [
        (100, 24, 0, true),
        (100, 25, 0, false),
        (101, 25, 0, true),
        (99, 0, 0, false),
        (20, 9, 11, true),
        (20, 10, 30, false),
    ] {
        let hold = Counts {
            live,
            next,
            rejected,
        }
        .hold();
        assert_eq!(hold.is_some(), is_held, "{next} of {live}");
    }
}
