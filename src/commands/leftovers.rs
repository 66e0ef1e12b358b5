//! What PGSync leaves in a database, which goes on costing it after PGSync has been stopped.

use crate::postgres::Error;
use crate::postgres::control::Control;
use crate::problem::Problem;

/// Its function, with the triggers that call it and the view that it reads.
const TRIGGERS: &str = "SELECT count(t.oid), format('DROP FUNCTION %I.table_notify() CASCADE;', n.nspname) || \
        CASE WHEN EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = '_view' AND relkind = 'm') \
        THEN format(' DROP MATERIALIZED VIEW %I._view;', n.nspname) ELSE '' END \
    FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace LEFT JOIN pg_trigger t ON t.tgfoid = p.oid \
    WHERE p.proname = 'table_notify' AND p.prosrc ILIKE '%pg_notify%' GROUP BY n.oid, n.nspname ORDER BY n.nspname";
/// It names its slots after the database and the index.
const SLOTS: &str = "SELECT slot_name::text, format('SELECT pg_drop_replication_slot(%L);', slot_name) FROM pg_replication_slots \
    WHERE database = current_database() AND plugin = 'test_decoding' \
    AND starts_with(slot_name, regexp_replace(lower(current_database()), '[^0-9a-z_]+', '', 'g') || '_') ORDER BY 1";

pub async fn of_pgsync(control: &Control) -> Result<Vec<Problem>, Error> {
    let once_stopped = |sql: String| format!("once PGSync is stopped for good: {sql}");
    let triggers = control.rows(TRIGGERS, &[]).await?.into_iter().map(|row| {
        Problem::warning(format!(
            "PGSync has left {} triggers, which slow every write",
            row.get::<_, i64>(0)
        ))
        .fix(once_stopped(row.get(1)))
    });
    let slots = control.rows(SLOTS, &[]).await?.into_iter().map(|row| {
        Problem::warning(format!(
            "the slot {:?} looks like PGSync's, and retains WAL while nobody reads it",
            row.get::<_, &str>(0)
        ))
        .fix(once_stopped(row.get(1)))
    });
    Ok(triggers.chain(slots).collect())
}
