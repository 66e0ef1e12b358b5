//! What a database has to offer a schema: its tables' columns and foreign keys.

use serde::{Deserialize, Serialize};

use super::suggest::{Reference, Table};
use crate::postgres::Error;
use crate::postgres::control::Control;

#[derive(Debug, Serialize, Deserialize)]
pub struct Column {
    name: String,
    r#type: String,
    /// It is part of the primary key.
    key: bool,
}

const DATABASES: &str = "SELECT to_json(datname)::text FROM pg_database \
    WHERE datallowconn AND NOT datistemplate AND has_database_privilege(oid, 'CONNECT') ORDER BY datname";

const COLUMNS: &str = "
    SELECT json_build_object('name', a.attname, 'type', format_type(a.atttypid, a.atttypmod),
        'key', EXISTS (SELECT FROM pg_constraint k
                       WHERE k.conrelid = c.oid AND k.contype = 'p' AND a.attnum = ANY (k.conkey)))::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE n.nspname = $1::text AND c.relname = $2::text AND a.attnum > 0 AND NOT a.attisdropped
    ORDER BY a.attnum";

pub async fn databases(control: &Control) -> Result<Vec<String>, Error> {
    control.objects(DATABASES, &[]).await
}

pub async fn columns(control: &Control, table: &Table) -> Result<Vec<Column>, Error> {
    control
        .objects(COLUMNS, &[&table.schema, &table.name])
        .await
}

/// The foreign keys that [`super::suggest::children`] needs for `table`.
pub async fn references(control: &Control, table: &Table) -> Result<Vec<Reference>, Error> {
    let sql = include_str!("references.sql");
    control.objects(sql, &[&table.schema, &table.name]).await
}
