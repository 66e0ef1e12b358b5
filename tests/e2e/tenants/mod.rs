//! A schema for each tenant.

mod commands;
mod own_indices;
mod random;
mod shared_index;

use serde_json::{Value, json};

use crate::support::*;

/// `sales()` has the documents of every shop that has its tables, with all columns of `sale`.
const SETUP: &str = r#"
    CREATE TABLE country (id int PRIMARY KEY, name text);
    INSERT INTO country VALUES (1, 'Peru'), (2, 'Chad');
    CREATE PROCEDURE open_shop(shop text) LANGUAGE plpgsql AS $$ BEGIN EXECUTE format('
        CREATE SCHEMA IF NOT EXISTS %1$I;
        CREATE TABLE %1$I.sale (id int PRIMARY KEY, item text, country_id int REFERENCES public.country);
        CREATE TABLE %1$I.line (id int PRIMARY KEY, sale_id int REFERENCES %1$I.sale ON DELETE CASCADE, amount int);
        INSERT INTO %1$I.sale VALUES (1, %1$L, 1), (2, ''tea'', 2);
        INSERT INTO %1$I.line VALUES (1, 1, 5), (2, 1, 6)', shop); END $$;
    CREATE FUNCTION sales() RETURNS TABLE (tenant text, key int, doc jsonb) LANGUAGE plpgsql AS $$ BEGIN
        FOR tenant IN SELECT schemaname FROM pg_tables WHERE schemaname LIKE 'shop\_%' AND tablename = 'line' LOOP
            RETURN QUERY EXECUTE format('SELECT %1$L::text, id, to_jsonb(sale) || jsonb_build_object(
                ''country'', (SELECT name FROM public.country WHERE id = country_id),
                ''line'', (SELECT jsonb_agg(amount ORDER BY id) FROM %1$I.line WHERE sale_id = sale.id))
                FROM %1$I.sale', tenant);
        END LOOP; END $$;
    CALL open_shop('shop_a'); CALL open_shop('shop_b'); CALL open_shop('archive')"#;

const SHARED: &str =
    "SELECT tenant || '|' || key, doc || jsonb_build_object('tenant', tenant) FROM sales()";

fn entry() -> Value {
    let scalar = |kind: &str| json!({"type": kind, "variant": "scalar"});
    json!({"tenants": "shop_*", "nodes": {"table": "sale", "children": [
        {"table": "country", "schema": "public", "columns": ["name"], "relationship": scalar("one_to_one")},
        {"table": "line", "columns": ["amount"], "relationship": scalar("one_to_many")}]}})
}

fn edited(key: &str, value: Value) -> Value {
    let mut entry = entry();
    entry[key] = value;
    entry
}

fn shops(case: Case) -> Case {
    case.sql(SETUP);
    case.entries([entry()]);
    case
}

/// Keeps the documents as they are now, for [`with_kept`].
fn keep(case: &Case) {
    case.sql(&format!(
        "DROP TABLE IF EXISTS kept; CREATE TABLE kept (id, doc) AS {SHARED}"
    ));
}

fn with_kept(tenant: &str) -> String {
    format!(
        "{SHARED} WHERE tenant <> '{tenant}' UNION ALL SELECT * FROM kept WHERE doc ->> 'tenant' = '{tenant}'"
    )
}
