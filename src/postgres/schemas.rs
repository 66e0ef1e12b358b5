//! Cheap looks at the schemas of an entry's tenants, which take no lock.

use std::collections::{BTreeMap, HashMap};

use super::Error;
use super::control::Control;
use crate::plan::catalog::Oid;
use crate::plan::relations_named;
use crate::problem::Problem;
use crate::schema::{Entry, Node};

/// A name that stands for every tenant's.
const ANY: &str = "pg_tenant";

/// Oids by name.
pub type Schemas = BTreeMap<String, Oid>;

/// Every schema that a user has made.
pub async fn all(control: &Control) -> Result<Schemas, Error> {
    let sql = "SELECT nspname::text, oid FROM pg_namespace \
        WHERE NOT starts_with(nspname, 'pg_') AND nspname <> 'information_schema'";
    let rows = control.rows(sql, &[]).await?;
    Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
}

pub async fn matching(control: &Control, entry: &Entry) -> Result<Schemas, Error> {
    let mut schemas = all(control).await?;
    schemas.retain(|name, _| entry.tenants.iter().any(|patterns| patterns.matches(name)));
    Ok(schemas)
}

/// Stays the same for as long as no transaction that has written anything ends.
pub async fn activity(control: &Control) -> Result<String, Error> {
    control
        .object("SELECT to_json(pg_current_snapshot()::text)::text", &[])
        .await
}

/// The tables that a publication lists and that have no replica identity, so that their UPDATEs fail.
pub async fn unwritable(control: &Control, publication: &str) -> Result<Vec<Oid>, Error> {
    let sql = "SELECT c.oid FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid, \
        LATERAL (SELECT oid, relreplident FROM pg_class WHERE oid = r.prrelid OFFSET 0) c \
        WHERE p.pubname = $1::text AND c.relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid \
        AND indimmediate AND CASE c.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END OFFSET 0)";
    let rows = control.rows(sql, &[&publication]).await?;
    Ok(rows.iter().map(|row| row.get(0)).collect())
}

/// The tables that an entry names.
pub struct Named {
    own: Vec<String>,
    /// Those of `own` that its statements read.
    read: Vec<String>,
    shared: (Vec<String>, Vec<String>),
    lack: Problem,
}

impl Named {
    pub fn by(entry: &Entry) -> Named {
        fn drop_base_tables(node: &mut Node) {
            node.base_tables.clear();
            node.children.iter_mut().for_each(drop_base_tables);
        }
        let split = |nodes: &Node| {
            let (own, shared): (Vec<_>, Vec<_>) =
                (relations_named(nodes).into_iter()).partition(|(schema, _)| schema == ANY);
            (own.into_iter().map(|(_, name)| name).collect(), shared)
        };
        let mut nodes = entry.for_tenant(ANY).map(|it| it.nodes).unwrap_or_default();
        let (own, shared) = split(&nodes);
        drop_base_tables(&mut nodes);
        let fix = "create it, or check \"tenants\" and the table's name; a table that all tenants share needs its \"schema\"";
        Named {
            own,
            read: split(&nodes).0,
            shared: shared.into_iter().unzip(),
            lack: Problem::error("").at(&entry.nodes.place).fix(fix),
        }
    }

    /// For each of the schemas that lacks a table, an error that says which.
    pub async fn lacking(
        &self,
        control: &Control,
        schemas: &Schemas,
    ) -> Result<BTreeMap<String, Problem>, Error> {
        let sql = "SELECT home.name, min(wanted) FROM unnest($1::text[], $2::oid[]) home (name, oid), unnest($3::text[]) wanted \
            WHERE NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = home.oid AND relname = wanted::name OFFSET 0) GROUP BY 1";
        let (names, oids): (Vec<&String>, Vec<&Oid>) = schemas.iter().unzip();
        let rows = control.rows(sql, &[&names, &oids, &self.read]).await?;
        let lacks = rows.iter().map(|row| {
            let (schema, table): (String, String) = (row.get(0), row.get(1));
            let message = format!("there is no table or view {table:?} in schema {schema:?}");
            (
                schema,
                Problem {
                    message,
                    ..self.lack.clone()
                },
            )
        });
        Ok(lacks.collect())
    }

    /// For each of the schemas, a value that changes whenever its plan may have.
    pub async fn signatures(
        &self,
        control: &Control,
        schemas: &[Oid],
    ) -> Result<HashMap<Oid, String>, Error> {
        if schemas.is_empty() {
            return Ok(HashMap::new());
        }
        let (sql, (homes, names)) = (include_str!("sql/tenants.sql"), &self.shared);
        let rows = control
            .rows(sql, &[&schemas, &self.own, homes, names])
            .await?;
        let mut found: HashMap<Oid, String> =
            rows.iter().map(|row| (row.get(0), row.get(1))).collect();
        let shared = found.remove(&0).unwrap_or_default();
        found
            .values_mut()
            .for_each(|own| own.extend([" ", &shared]));
        Ok(found)
    }
}
