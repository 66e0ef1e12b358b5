//! Writes a first schema file from a table and its foreign keys.
//!
//! The planner judges the draft, and a child that it would refuse is left out. So the rules of what
//! can be followed are not repeated here.

mod habits;
mod key;
mod layout;
mod like;
mod names;
mod nested;
mod tenants;
mod tree;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::suggest::Table;
use crate::plan::{Plan, publishing};
use crate::postgres::control::Control;
use crate::postgres::{catalog, planning};
use crate::problem::{Place, Problem, Segment};
use crate::schema::{Entry, Patterns};
use crate::sync::{Deployment, Error};

pub struct Wanted<'a> {
    /// `table` or `schema.table`.
    pub table: &'a str,
    pub database: Option<&'a str>,
    pub index: Option<&'a str>,
    /// How many levels of children.
    pub depth: u8,
    /// A file with a sample of the wanted document.
    pub like: Option<&'a Path>,
    /// Whether lists of objects are mapped as `nested`.
    pub nested: bool,
}

pub struct Written {
    pub index: String,
    /// The paths of the children, parents first.
    pub children: Vec<String>,
    /// What was left out, renamed or guessed.
    pub remarks: Vec<String>,
}

pub async fn init(
    deployment: &Deployment,
    wanted: &Wanted<'_>,
    path: &Path,
) -> Result<Written, Error> {
    if path.symlink_metadata().is_ok() {
        let problem = Problem::error(format!("{} exists already", path.display()));
        return Err(problem.fix("name a new file with -c").into());
    }
    let sample = wanted.like.map(like::read).transpose()?;
    let database = (wanted.database)
        .or(deployment.settings.postgres.database.as_deref())
        .ok_or_else(|| {
            Problem::error("no database is named").fix("give --database, or end PG_URL with it")
        })?;
    let control = deployment.control(database).await?;
    let (table, patterns) = find(&control, database, wanted.table).await?;
    let index = (wanted.index).map_or_else(|| names::index(&table.name), str::to_owned);

    let mut remarks = Vec::new();
    let nodes = tree::grow(&control, &table, wanted.depth, &mut remarks).await?;
    let mut draft = json!({"database": database, "index": index, "nodes": nodes});
    let slot = deployment.slot_name(database);
    let mut plan = settle(&control, &slot, &mut draft, &mut remarks).await?;
    if let Some(sample) = sample {
        like::reshape(deployment, &plan.entry, &sample, &mut draft, &mut remarks).await?;
        plan = settle(&control, &slot, &mut draft, &mut remarks).await?;
    }
    if wanted.nested {
        nested::map_lists(&plan.outputs()[0].kind, &mut draft, &mut remarks);
    }

    if let Some(patterns) = patterns {
        tenants::generalise(&mut draft, &table.schema, &patterns);
        remarks.push(format!("many schemas have this table, so \"tenants\" is {patterns} and they share the index; put {{tenant}} in \"index\" for an index each, or write SCHEMA.TABLE for one schema alone"));
    }
    let mut children = Vec::new();
    list_children(&draft["nodes"], "", &mut children);
    // In these two, the file's reader takes `$` for the start of a variable.
    draft["database"] = database.replace('$', "$$").into();
    draft["index"] = index.replace('$', "$$").into();
    create(path, &layout::text(&json!([draft])))?;
    Ok(Written {
        index,
        children,
        remarks,
    })
}

/// With the tenants, if many schemas have the table. It is then the first one's.
async fn find(
    control: &Control,
    database: &str,
    written: &str,
) -> Result<(Table, Option<Patterns>), Error> {
    let mut names = catalog::names(control).await?;
    // That list leaves out partitions and the tables of extensions, which can still be asked for.
    let (schema, name) = written.split_once('.').unwrap_or(("public", written));
    let asked = [(schema.to_owned(), name.to_owned())];
    if !names.contains(&asked[0])
        && catalog::load(control, &asked)
            .await?
            .find(schema, name)
            .is_some()
    {
        names.extend(asked);
    }
    let full = |(schema, name): &(String, String)| format!("{schema}.{name}");
    let is_exact = |known: &&(String, String)| {
        full(known) == written || (known.0 == "public" && known.1 == written)
    };
    let has_it = |(schema, name): &&(String, String)| name == written && schema != "public";
    let homes = Vec::from_iter(
        names
            .iter()
            .filter(has_it)
            .map(|(schema, _)| schema.as_str()),
    );
    if homes.len() >= tenants::FEWEST {
        let others = names.iter().map(|(schema, _)| schema.as_str());
        let others = Vec::from_iter(others.filter(|schema| !homes.contains(schema)));
        let table = Table {
            schema: homes[0].to_owned(),
            name: written.to_owned(),
        };
        return Ok((table, Some(tenants::patterns(&homes, &others))));
    }
    let found: Vec<_> = match names.iter().find(is_exact) {
        Some(exact) => vec![exact],
        None => names.iter().filter(|known| known.1 == written).collect(),
    };
    let problem = match found[..] {
        [(schema, name)] => {
            let (schema, name) = (schema.clone(), name.clone());
            return Ok((Table { schema, name }, None));
        }
        [] => {
            let qualified: Vec<String> = names.iter().map(full).collect();
            let known = names.iter().map(|(_, name)| name).chain(&qualified);
            Problem::error(format!(
                "database {database:?} has no table or view {written:?}"
            ))
            .fix("check its name, and name its database with --database")
            .suggest(written, known.map(String::as_str))
        }
        _ => {
            let choices: Vec<String> = found.into_iter().map(full).collect();
            Problem::error(format!("several schemas have a {written:?}"))
                .fix(format!("write one of {}", choices.join(", ")))
        }
    };
    Err(problem.into())
}

/// Takes children out of the draft until it can be followed.
async fn settle(
    control: &Control,
    slot: &str,
    draft: &mut Value,
    remarks: &mut Vec<String>,
) -> Result<Arc<Plan>, Error> {
    loop {
        let (mut problems, mut plan) = (Vec::new(), None);
        let entry = Entry::read(draft, &Place::default(), &mut problems);
        if let Some(entry) = &entry {
            let mut resolved = planning::resolve(control, std::slice::from_ref(entry)).await?;
            let planned = resolved.plans.remove(0);
            problems.extend(planned.problems);
            plan = planned.plan;
            if let Some(plan) = &plan {
                problems.extend(publishing::hazards(plan, &resolved.catalog, slot));
            }
        }
        problems.retain(Problem::is_error);
        if let (Some(plan), true) = (plan, problems.is_empty()) {
            return Ok(plan);
        }
        let is_the_roots = |problem: &&Problem| child_at(problem).is_empty();
        let fatal: Vec<Problem> = problems.iter().filter(is_the_roots).cloned().collect();
        // The last first, so that the positions of the others stay right.
        problems.sort_by_key(|problem| std::cmp::Reverse(child_at(problem)));
        problems.dedup_by_key(|problem| child_at(problem));
        if !fatal.is_empty() || problems.is_empty() {
            return Err(Error::Problems(fatal));
        }
        for problem in problems {
            let label = remove_child(&mut draft["nodes"], &child_at(&problem));
            remarks.push(format!("left out the child {label:?}: {}", problem.message));
        }
    }
}

/// The positions, from the root down, of the child that a problem lies in.
fn child_at(problem: &Problem) -> Vec<usize> {
    let segments = problem.place.as_ref().map_or(&[][..], |place| &place.0);
    let position = |pair: &[Segment]| match pair {
        [Segment::Key(key), Segment::Item(at)] if key == "children" => Some(*at),
        _ => None,
    };
    segments.windows(2).filter_map(position).collect()
}

/// Gives the label that it had.
fn remove_child(node: &mut Value, positions: &[usize]) -> String {
    match (positions, node["children"].as_array_mut()) {
        ([last], Some(children)) => tree::label(&children.remove(*last)).to_owned(),
        ([next, rest @ ..], Some(children)) => remove_child(&mut children[*next], rest),
        _ => unreachable!("a problem's place is in the draft"),
    }
}

fn list_children(node: &Value, prefix: &str, paths: &mut Vec<String>) {
    for child in node["children"].as_array().into_iter().flatten() {
        let is_list = child["relationship"]["type"] == "one_to_many";
        let suffix = if is_list { "[]" } else { "" };
        let path = format!("{prefix}{}{suffix}", tree::label(child));
        paths.push(path.clone());
        list_children(child, &format!("{path}."), paths);
    }
}

fn create(path: &Path, text: &str) -> Result<(), Problem> {
    let written = std::fs::File::create_new(path).and_then(|mut file| {
        file.write_all(text.as_bytes())
            .inspect_err(|_| _ = std::fs::remove_file(path))
    });
    written.map_err(|error| {
        Problem::error(format!("cannot write {}: {error}", path.display()))
            .fix("name a new file, in a folder that exists, with -c")
    })
}
