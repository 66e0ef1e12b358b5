//! An entry's `tenants`, and the entry that it stands for in one tenant's schema.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::entry::{Entry, has_output};
use super::node::{Node, check_text};
use crate::problem::{Problem, any_error};

/// The field that names a document's tenant in an index that tenants share.
pub const TENANT_FIELD: &str = "tenant";
/// What stands for the tenant in the name of an index.
pub const TENANT_PLACEHOLDER: &str = "{tenant}";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Patterns {
    /// Schema names, in which `*` stands for any text and `?` for one character.
    One(String),
    /// Several such patterns.
    Many(Vec<String>),
}

/// The one tenant that an entry has been made for.
#[derive(Clone, Debug, PartialEq)]
pub struct Tenancy {
    pub schema: String,
    pub shares_index: bool,
}

impl Patterns {
    fn each(&self) -> &[String] {
        match self {
            Patterns::One(pattern) => std::slice::from_ref(pattern),
            Patterns::Many(patterns) => patterns,
        }
    }

    pub fn matches(&self, schema: &str) -> bool {
        let name = Vec::from_iter(schema.chars());
        self.each().iter().any(|pattern| fits(pattern, &name))
    }
}

impl std::fmt::Display for Patterns {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}", serde_json::json!(self))
    }
}

fn fits(pattern: &str, name: &[char]) -> bool {
    // By length: whether the pattern so far matches that much of the name.
    let mut reached = Vec::from_iter((0..=name.len()).map(|length| length == 0));
    for wanted in pattern.chars() {
        if wanted == '*' {
            (1..=name.len()).for_each(|at| reached[at] |= reached[at - 1]);
            continue;
        }
        for at in (1..=name.len()).rev() {
            reached[at] = reached[at - 1] && (wanted == '?' || wanted == name[at - 1]);
        }
        reached[0] = false;
    }
    reached[name.len()]
}

impl Entry {
    /// The names that it writes to, as the file has them.
    pub fn index_names(&self) -> Vec<String> {
        if !has_output(&self.flow) {
            return vec![self.output.index.clone()];
        }
        let (mut flow, mut names) = (Value::from(self.flow.clone()), Vec::new());
        visit_outputs(&mut flow, &mut |index| names.push(index.clone()));
        names
    }

    pub fn has_index_for_each_tenant(&self) -> bool {
        self.tenants.is_some()
            && (self.index_names().iter()).any(|index| index.contains(TENANT_PLACEHOLDER))
    }

    /// The tenant that it has been made for, if that one's documents go beside those of others.
    pub fn sharing_tenant(&self) -> Option<&str> {
        let tenancy = self.tenancy.as_ref()?;
        tenancy.shares_index.then_some(&tenancy.schema)
    }

    /// The entry with `schema` wherever it leaves the tenant open.
    pub fn for_tenant(&self, schema: &str) -> Result<Entry, Problem> {
        let (mut definition, mut problems) = (self.definition.clone(), Vec::new());
        settle_in(&mut definition["nodes"], schema, true);
        let shares_index = !self.has_index_for_each_tenant();
        let entry = if !shares_index {
            let mut name = |index: &mut String| *index = index.replace(TENANT_PLACEHOLDER, schema);
            if let Some(keys) = definition.as_object_mut() {
                keys.shift_remove("tenants");
                if let Some(Value::String(index)) = keys.get_mut("index") {
                    name(index);
                }
                if let Some(flow) = keys.get_mut("flow") {
                    visit_outputs(flow, &mut name);
                }
            }
            Entry::read(&definition, &self.place, &mut problems)
        } else if schema.contains('|') {
            let problem = Problem::error("its name holds a |, which ends the tenant in an _id");
            problems.push(problem.fix("rename the schema"));
            None
        } else {
            let place = self.place.key("nodes");
            Node::read_root(&definition["nodes"], &place, &mut problems).map(|nodes| Entry {
                nodes,
                tenants: None,
                ..self.clone()
            })
        };
        let tenancy = Some(Tenancy {
            schema: schema.to_owned(),
            shares_index,
        });
        match entry.filter(|_| !any_error(&problems)) {
            Some(entry) => Ok(Entry { tenancy, ..entry }),
            None => Err((problems.into_iter().find(Problem::is_error))
                .unwrap_or_else(|| Problem::error("its entry cannot be read"))),
        }
    }

    pub(super) fn check_tenants(&self, found: &mut Vec<Problem>) {
        let (names, at) = (self.index_names(), self.place.key("tenants"));
        let open = |index: &&String| index.contains(TENANT_PLACEHOLDER);
        let Some(patterns) = &self.tenants else {
            if let Some(index) = names.iter().find(open) {
                let problem =
                    Problem::error(format!("{index:?} names a tenant, but there are none"));
                let fix = r#"add "tenants" to the entry, such as "shop_*""#;
                found.push(problem.at(&self.place.key("index")).fix(fix));
            }
            return;
        };
        if patterns.each().is_empty() {
            let problem = Problem::error("this list of tenants is empty");
            found.push(problem.at(&at).fix(r#"write a pattern such as "shop_*""#));
        }
        for (position, pattern) in patterns.each().iter().enumerate() {
            check_text(pattern, &at.item(position), found);
        }
        if !self.definition["nodes"]["schema"].is_null() {
            let problem = Problem::error("a root with a \"schema\" is the same for every tenant");
            let fix = "remove it: a node without one is in the tenant's schema";
            found.push(problem.at(&self.nodes.place.key("schema")).fix(fix));
        }
        if let Some(shared) = names.iter().find(|index| !open(index))
            && names.iter().any(|index| open(&index))
        {
            let problem = Problem::error(format!(
                "tenants would share {shared:?}, but not the flow's other indices"
            ));
            let fix =
                format!("put {TENANT_PLACEHOLDER} in every index or in none, or use two entries");
            found.push(problem.at(&self.place.key("flow")).fix(fix));
        }
    }
}

/// A link between a tenant's table and a shared one is the tenant's, unless it names its schema.
fn settle_in(node: &mut Value, schema: &str, is_parent_own: bool) {
    let Some(keys) = node.as_object_mut() else {
        return;
    };
    let is_own = keys.get("schema").is_none_or(Value::is_null);
    if is_own {
        keys.insert("schema".to_owned(), schema.into());
    } else if is_parent_own && let Some(link) = node.pointer_mut("/relationship/through_tables/0") {
        let table = if link.is_object() {
            &mut link["table"]
        } else {
            link
        };
        if let Some(name) = table.as_str().filter(|name| !name.contains('.')) {
            *table = format!("{schema}.{name}").into();
        }
    }
    let children = node.get_mut("children").and_then(Value::as_array_mut);
    for child in children.into_iter().flatten() {
        settle_in(child, schema, is_own);
    }
}

/// Visits the name of each `output` among these steps and their branches.
fn visit_outputs(steps: &mut Value, visit: &mut impl FnMut(&mut String)) {
    for step in steps.as_array_mut().into_iter().flatten() {
        if let Some(Value::String(index)) = step.pointer_mut("/output/index") {
            visit(index);
        }
        let branches = step.get_mut("split").and_then(Value::as_array_mut);
        for branch in branches.into_iter().flatten() {
            visit_outputs(branch, visit);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names() {
        for (pattern, name, matches) in [
            ("shop_*", "shop_", true),
            ("shop_*", "shopping", false),
            ("shop_?", "shop_é", true),
            ("shop_?", "shop_ab", false),
            ("*a*b", "aab", true),
            ("*a*b", "aba", false),
            ("shop", "Shop", false),
        ] {
            let found = Patterns::One(pattern.to_owned()).matches(name);
            assert_eq!(found, matches, "{pattern} {name}");
        }
    }
}
