//! Finds the columns that identify the root's rows.

use postgres_protocol::escape::escape_identifier;
use tokio_postgres::error::SqlState;

use crate::plan::catalog::{Catalog, Index, Relation};
use crate::plan::secrets;
use crate::postgres::control::Control;
use crate::problem::Problem;
use crate::sync::Error;

const SAMPLED_ROWS: u32 = 10_000;

/// What `primary_key` should say, if the relation has no key of its own.
pub async fn choose(
    control: &Control,
    catalog: &Catalog,
    relation: &Relation,
    remarks: &mut Vec<String>,
) -> Result<Option<Vec<String>>, Error> {
    let secrets = secrets::columns(catalog, relation);
    if let Some(key) = relation.primary_key() {
        let shown = key
            .columns
            .iter()
            .filter(|name| secrets.contains(&name.as_str()));
        remarks.extend(shown.map(|name| {
            format!("{name:?} looks secret, but is the primary key and so SHOWS IN EVERY _id")
        }));
        return Ok(None);
    }
    let mut candidates: Vec<&str> = relation.column_names().collect();
    candidates.retain(|name| !secrets.contains(name));
    let own_id = format!("{}_id", relation.name);
    candidates.sort_by_key(|name| !(name.eq_ignore_ascii_case("id") || *name == own_id));

    let is_usable = |index: &&Index| {
        let is_candidate = |name: &String| candidates.contains(&name.as_str());
        index.unique && index.columns.iter().all(is_candidate)
    };
    for index in relation.indexes.iter().filter(is_usable) {
        if fitness(control, relation, &index.columns).await? == Fitness::Identifies {
            return Ok(Some(index.columns.clone()));
        }
    }
    let mut key = Vec::new();
    for name in candidates.iter().map(|name| (*name).to_owned()) {
        match fitness(control, relation, std::slice::from_ref(&name)).await? {
            Fitness::Identifies => {
                key = vec![name];
                break;
            }
            Fitness::Repeats => key.push(name),
            Fitness::Unfit => {}
        }
    }
    // The shortest run of them that will do.
    for length in 2..key.len() {
        if fitness(control, relation, &key[..length]).await? == Fitness::Identifies {
            key.truncate(length);
            break;
        }
    }
    if key.is_empty() && relation.readable && relation.populated {
        let message = format!(
            "{relation} has no key, and no column that is comparable and never null to make one of"
        );
        let fix = "add a primary key, or index a view that has a unique column";
        return Err(Problem::error(message).fix(fix).into());
    }
    // Its rows could not be read, so there is only the name to go by.
    if key.is_empty() {
        key.extend(candidates.first().map(|name| (*name).to_owned()));
    }
    remarks.push(format!(
        "{relation} has no primary key, so \"primary_key\": {key:?} is a guess from its first rows; \
         make sure that it is unique and never null"
    ));
    Ok(Some(key))
}

#[derive(PartialEq)]
enum Fitness {
    Identifies,
    Repeats,
    /// It holds nulls, or cannot be compared or read.
    Unfit,
}

async fn fitness(
    control: &Control,
    relation: &Relation,
    columns: &[String],
) -> Result<Fitness, Error> {
    let names: Vec<String> = columns.iter().map(|name| escape_identifier(name)).collect();
    let names = names.join(", ");
    let sql = format!(
        "SELECT coalesce(bool_and(whole), true), coalesce(max(copies), 1) = 1 FROM (\
            SELECT ROW({names}) IS NOT NULL AS whole, count(*) AS copies \
            FROM (SELECT {names} FROM {} LIMIT {SAMPLED_ROWS}) sample GROUP BY {names}) counted",
        relation.sql()
    );
    match control.rows(&sql, &[]).await {
        Ok(rows) => Ok(match (rows[0].get(0), rows[0].get(1)) {
            (true, true) => Fitness::Identifies,
            (true, false) => Fitness::Repeats,
            (false, _) => Fitness::Unfit,
        }),
        Err(error) if error.is_transient() => Err(error.into()),
        // A view that we may read, over a table that we may not.
        Err(error)
            if error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE)
                && relation.readable
                && !relation.rows_hidden =>
        {
            Err(error.during(format!("reading {relation}")).into())
        }
        Err(_) => Ok(Fitness::Unfit),
    }
}
