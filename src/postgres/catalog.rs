//! Loads the catalog.

use std::collections::BTreeSet;

use tokio_postgres::error::SqlState;

use super::Error;
use super::control::{Control, object};
use crate::plan::Since;
use crate::plan::catalog::{Catalog, Oid, Relation, RelationKind, Type};

const BY_SCHEMA_FROM: u32 = 150_000;
const BY_SCHEMA: &str = "OR EXISTS (SELECT FROM pg_publication_namespace s JOIN pg_class a ON a.relnamespace = s.pnnspid \
    WHERE s.pnpubid = p.oid AND a.oid = ANY (lineage.oids))";
const SERVER: &str = "SELECT json_build_array(current_setting('server_version_num')::int, \
    pg_snapshot_xmin(pg_current_snapshot())::text::int8)::text";
/// How many rows of a table are looked at for an old one.
const SAMPLE: u32 = 100_000;
const NAMES: &str = "SELECT n.nspname::text, c.relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace \
    WHERE c.relkind IN ('r', 'p', 'v', 'm') AND NOT c.relispartition AND n.nspname !~ '^(pg_|information_schema$)' \
    AND NOT EXISTS (SELECT FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e') \
    ORDER BY 1, 2";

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
    let (version, horizon): (u32, u64) = control.object(SERVER, &[]).await?;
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
        horizon,
        ..Catalog::default()
    };
    for row in control.rows(&sql, &[&schemas, &tables]).await? {
        let relation: Relation = object(&row)?;
        catalog
            .row_estimates
            .insert(relation.oid, row.get::<_, i64>(1).max(0).unsigned_abs());
        if relation.kind == RelationKind::Table {
            catalog.heaps.insert(relation.oid, (row.get(2), row.get(3)));
        }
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

pub(super) async fn load_types(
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

/// Those of the `tables` that are seen to hold a row from before their transaction.
pub async fn with_older_rows(
    control: &Control,
    catalog: &Catalog,
    tables: BTreeSet<Since>,
) -> Result<BTreeSet<Since>, Error> {
    let mut found = BTreeSet::new();
    for (oid, transaction) in tables {
        let sql = format!(
            "SELECT FROM (SELECT age(xmin) FROM ONLY {} LIMIT {SAMPLE}) sample \
             WHERE age > age(xid($1::text::xid8)) LIMIT 1",
            catalog.relations[&oid].real_sql()
        );
        match control.rows(&sql, &[&transaction.to_string()]).await {
            // It is locked, gone, or not ours to read.
            Err(error) if error.code().is_some() => {}
            rows => found.extend(rows?.first().map(|_| (oid, transaction))),
        }
    }
    Ok(found)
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
