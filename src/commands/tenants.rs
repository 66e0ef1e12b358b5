//! How the tenants that share an index stand.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::plan::tenants::Standing;
use crate::search::state::Checkpoint;
use crate::sync::Assignment;
use crate::sync::lifecycle::Survey;

#[derive(Debug, Serialize)]
pub struct Tenants {
    pub count: usize,
    /// Those that lack their tables, and have no documents yet.
    pub waiting: BTreeSet<String>,
    /// Those whose documents stay as they are, and why.
    pub held_up: BTreeMap<String, String>,
}

impl Tenants {
    pub(super) fn of(
        survey: &Survey,
        assignment: &Assignment,
        index: &str,
        checkpoints: &[&Checkpoint],
    ) -> Option<Tenants> {
        let planned = assignment
            .outlines_of(index)
            .map(|it| &survey.plans[it.entry]);
        let censuses = Vec::from_iter(planned.filter_map(|it| it.tenants.as_deref()));
        let (mut names, mut waiting, mut held_up) =
            (BTreeSet::new(), BTreeSet::new(), BTreeMap::new());
        for (name, tenant) in censuses.iter().copied().flatten() {
            let mut records = checkpoints.iter().filter_map(|it| it.tenants.get(name));
            let why = match tenant.standing {
                Standing::LacksTables if !records.clone().any(|it| it.is_written) => {
                    waiting.insert(name.clone());
                    None
                }
                Standing::LacksTables | Standing::Unfit => {
                    tenant.objection().map(ToString::to_string)
                }
                _ => records.find_map(|it| it.trouble.clone()),
            };
            held_up.extend(why.map(|why| (name.clone(), why)));
            names.insert(name);
        }
        let count = names.len();
        (!censuses.is_empty()).then_some(Tenants {
            count,
            waiting,
            held_up,
        })
    }

    pub(super) fn reason(&self) -> Option<String> {
        let (count, held_up) = (self.count, self.held_up.len());
        (held_up > 0).then(|| format!("{held_up} of its {count} tenants are held up"))
    }
}
