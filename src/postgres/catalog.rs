//! Loads the catalog, and answers the planner's questions until every entry is resolved.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::try_join_all;
use postgres_protocol::escape::escape_identifier;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;

use super::Error;
use super::array::ArrayText;
use super::control::{Control, object, promptly};
use super::waits::{self, Holders, Wait};
use crate::plan::Plan;
use crate::plan::catalog::{Catalog, Function, Oid, Questions, Refusal, Relation, Type};
use crate::problem::Problem;
use crate::schema::Entry;

const BY_SCHEMA_FROM: u32 = 150_000;
const BY_SCHEMA: &str = "OR EXISTS (SELECT FROM pg_publication_namespace s JOIN pg_class a ON a.relnamespace = s.pnnspid \
    WHERE s.pnpubid = p.oid AND a.oid = ANY (lineage.oids))";
const NAMES: &str = "SELECT n.nspname::text, c.relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace \
    WHERE c.relkind IN ('r', 'p', 'v', 'm') AND NOT c.relispartition AND n.nspname !~ '^(pg_|information_schema$)' \
    AND NOT EXISTS (SELECT FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e') \
    ORDER BY 1, 2";
const FUNCTIONS: &str = "SELECT json_build_object('built_in', pronamespace = 'pg_catalog'::regnamespace, \
    'volatility', provolatile)::text FROM pg_proc WHERE proname = $1::text::name ORDER BY oid";

pub struct Resolved {
    pub catalog: Catalog,
    /// By entry.
    pub plans: Vec<Planned>,
}

pub struct Planned {
    /// Absent when one of the problems is an error.
    pub plan: Option<Arc<Plan>>,
    pub problems: Vec<Problem>,
}

pub async fn resolve(control: &Control, entries: &[Entry]) -> Result<Resolved, Error> {
    let names: BTreeSet<(String, String)> = entries
        .iter()
        .flat_map(|entry| crate::plan::relations_named(&entry.nodes))
        .collect();
    let names = Vec::from_iter(names);
    let (mut catalog, mut wait) = (load(control, &names).await?, Wait::default());
    let (began, mut locker) = (Instant::now(), None);
    loop {
        let mut questions = Questions::default();
        let plan = |entry| {
            let mut problems = Vec::new();
            let plan = Plan::resolve(entry, &catalog, &mut questions, &mut problems).map(Arc::new);
            Planned { plan, problems }
        };
        let mut plans: Vec<Planned> = entries.iter().map(plan).collect();
        if questions.is_empty() {
            name_the_role(control, &mut plans).await?;
            return Ok(Resolved { catalog, plans });
        }
        match answer(control, &mut catalog, questions, locker.as_deref()).await {
            Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                let tables: Vec<Oid> = catalog.relations.keys().copied().collect();
                let holders = Holders::Excluding(&tables);
                if control
                    .lock_patience
                    .is_some_and(|patience| began.elapsed() > patience)
                {
                    locker = Some(waits::whose(control, holders).await?);
                } else {
                    wait.pause(control, holders, "to release its exclusive lock")
                        .await?;
                }
                catalog = load(control, &names).await?;
            }
            answered => answered?,
        }
    }
}

/// The planner does not know who we are, and a fix should be ready to paste.
async fn name_the_role(control: &Control, plans: &mut [Planned]) -> Result<(), Error> {
    const ROLE: &str = "<role>";
    let problems = plans.iter_mut().flat_map(|planned| &mut planned.problems);
    let fixes: Vec<&mut String> = problems
        .flat_map(|problem| &mut problem.fix)
        .filter(|fix| fix.contains(ROLE))
        .collect();
    if !fixes.is_empty() {
        let role: String = control
            .object("SELECT to_json(current_user)::text", &[])
            .await?;
        for fix in fixes {
            *fix = fix.replace(ROLE, &escape_identifier(&role));
        }
    }
    Ok(())
}

/// The schema and name of every table and view that a user may want to index.
pub async fn names(control: &Control) -> Result<Vec<(String, String)>, Error> {
    Ok(control
        .rows(NAMES, &[])
        .await?
        .iter()
        .map(|row| (row.get(0), row.get(1)))
        .collect())
}

/// The relations that have a foreign key to or from one of `oids`.
pub async fn neighbours(control: &Control, oids: &[Oid]) -> Result<Vec<(String, String)>, Error> {
    let sql = "SELECT DISTINCT n.nspname::text, c.relname::text FROM pg_constraint k \
        JOIN pg_class c ON c.oid IN (k.conrelid, k.confrelid) JOIN pg_namespace n ON n.oid = c.relnamespace \
        WHERE k.contype = 'f' AND k.conparentid = 0 AND (k.conrelid = ANY ($1) OR k.confrelid = ANY ($1)) ORDER BY 1, 2";
    Ok(control
        .rows(sql, &[&oids])
        .await?
        .iter()
        .map(|row| (row.get(0), row.get(1)))
        .collect())
}

/// Loads the relations with these schemas and names.
pub async fn load(control: &Control, wanted: &[(String, String)]) -> Result<Catalog, Error> {
    let version: u32 = control
        .object("SELECT current_setting('server_version_num')", &[])
        .await?;
    let sql = include_str!("sql/relations.sql").replace(
        "/* by schema */",
        if version >= BY_SCHEMA_FROM {
            BY_SCHEMA
        } else {
            ""
        },
    );
    let (schemas, tables): (Vec<&String>, Vec<&String>) =
        wanted.iter().map(|(schema, table)| (schema, table)).unzip();
    let mut catalog = Catalog {
        version,
        ..Catalog::default()
    };
    for row in control.rows(&sql, &[&schemas, &tables]).await? {
        let relation: Relation = object(&row)?;
        catalog
            .row_estimates
            .insert(relation.oid, row.get::<_, i64>(1).max(0).unsigned_abs());
        catalog.relations.insert(relation.oid, relation);
    }
    if wanted
        .iter()
        .any(|(schema, table)| catalog.find(schema, table).is_none())
    {
        catalog.names = names(control).await?;
    }
    let types = catalog
        .relations
        .values()
        .flat_map(|relation| &relation.columns)
        .map(|column| column.type_oid)
        .collect();
    load_types(control, &mut catalog, types).await?;
    Ok(catalog)
}

async fn load_types(
    control: &Control,
    catalog: &mut Catalog,
    oids: BTreeSet<Oid>,
) -> Result<(), Error> {
    let missing: Vec<Oid> = oids
        .into_iter()
        .filter(|oid| !catalog.types.contains_key(oid))
        .collect();
    if !missing.is_empty() {
        let types: Vec<Type> = control
            .objects(include_str!("sql/types.sql"), &[&missing])
            .await?;
        catalog
            .types
            .extend(types.into_iter().map(|found| (found.oid, found)));
    }
    match missing.iter().all(|oid| catalog.types.contains_key(oid)) {
        true => Ok(()),
        false => Err(Error::transient(
            "a type was dropped while the catalog was being read",
        )),
    }
}

/// With a `locker`, a table that it holds counts as a refusal.
async fn answer(
    control: &Control,
    catalog: &mut Catalog,
    questions: Questions,
    locker: Option<&str>,
) -> Result<(), Error> {
    for name in questions.functions {
        let overloads: Vec<Function> = control.objects(FUNCTIONS, &[&name]).await?;
        catalog.functions.insert(name, overloads);
    }
    let answers = try_join_all(
        questions
            .statements
            .iter()
            .map(|sql| probe(control, sql, locker)),
    )
    .await?;
    let types = answers.iter().flatten().flatten().copied().collect();
    catalog
        .statements
        .extend(questions.statements.into_iter().zip(answers));
    load_types(control, catalog, types).await
}

/// Runs a statement for no rows, which checks its names, types and privileges.
async fn probe(
    control: &Control,
    sql: &str,
    locker: Option<&str>,
) -> Result<Result<Vec<Oid>, Refusal>, Error> {
    let connection = control.connection();
    let tried = promptly(async {
        let statement = connection
            .prepare(&format!("SELECT * FROM ({sql}\n) probe LIMIT 0"))
            .await?;
        let nothing = ArrayText::of([]);
        let parameters = vec![&nothing as &(dyn ToSql + Sync); statement.params().len()];
        match connection.query(&statement, &parameters).await {
            // A materialized view that was never filled; we refresh it before reading.
            Err(error) if error.code() != Some(&SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE) => {
                Err(error)
            }
            _ => Ok(statement
                .columns()
                .iter()
                .map(|column| column.type_().oid())
                .collect()),
        }
    });
    match tried.await {
        Ok(types) => Ok(Ok(types)),
        Err(error) => match (error.code(), locker) {
            (Some(code @ &SqlState::LOCK_NOT_AVAILABLE), Some(locker)) => Ok(Err(Refusal {
                code: code.code().to_owned(),
                message: format!("it is locked by {locker}"),
            })),
            (Some(code), _) if !error.is_transient() => Ok(Err(Refusal {
                code: code.code().to_owned(),
                message: error.to_string(),
            })),
            _ => Err(error),
        },
    }
}

/// A cheap value that changes whenever anything in `catalog` may have.
pub async fn signature(control: &Control, catalog: &Catalog) -> Result<String, Error> {
    let relations: Vec<Oid> = catalog.relations.keys().copied().collect();
    let types: Vec<Oid> = catalog.types.keys().copied().collect();
    let functions: Vec<&String> = catalog.functions.keys().collect();
    let rows = control
        .rows(
            include_str!("sql/signature.sql"),
            &[&relations, &types, &functions],
        )
        .await?;
    Ok(rows.first().map(|row| row.get(0)).unwrap_or_default())
}

/// The partitions in `catalog` that have no pages, and so have never held a row.
pub async fn empty_partitions(
    control: &Control,
    catalog: &Catalog,
) -> Result<BTreeSet<Oid>, Error> {
    let children = catalog
        .relations
        .values()
        .flat_map(|relation| &relation.children);
    let candidates: Vec<Oid> = children
        .copied()
        .filter(|oid| catalog.row_estimates.get(oid) == Some(&0))
        .collect();
    if candidates.is_empty() {
        return Ok(BTreeSet::new());
    }
    match control
        .rows(
            "SELECT oid FROM unnest($1::oid[]) oid WHERE pg_relation_size(oid) = 0",
            &[&candidates],
        )
        .await
    {
        Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => Ok(BTreeSet::new()),
        rows => Ok(rows?.iter().map(|row| row.get(0)).collect()),
    }
}
