//! Random statements. One that breaks a constraint is rolled back alone, as a subtransaction.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::tables::{ROWS, Reference, ReferenceKind, Table};

/// Inserts enough rows to fill most of every table, whatever order the foreign keys ask for.
pub fn fill(rng: &mut StdRng, tables: &[Table]) -> String {
    let mut statements = Vec::new();
    for _ in 0..3 * ROWS {
        statements.extend(tables.iter().map(|table| insert(rng, tables, table)));
    }
    block(&statements)
}

pub fn transaction(rng: &mut StdRng, tables: &[Table]) -> String {
    let length = *[1, 1, 1, 2, 3, 8].choose(rng).unwrap();
    block(
        &(0..length)
            .map(|_| statement(rng, tables))
            .collect::<Vec<_>>(),
    )
}

fn block(statements: &[String]) -> String {
    let guarded = statements.iter().map(|statement| {
        // Before PostgreSQL 15, a row that others refer to cannot always move between partitions.
        format!("BEGIN {statement}; EXCEPTION WHEN integrity_constraint_violation OR feature_not_supported THEN NULL; END;\n")
    });
    format!("DO $$ BEGIN\n{}END $$", guarded.collect::<String>())
}

fn statement(rng: &mut StdRng, tables: &[Table]) -> String {
    let table = tables.choose(rng).unwrap();
    let name = &table.name;
    let picked = match &table.key {
        Some(_) if rng.random_bool(0.1) => format!("band = {}", rng.random_range(0..6)),
        Some(_) => equals(&key(rng, table)),
        None => {
            let side = table.references.choose(rng).unwrap();
            equals(&reference(rng, tables, side))
        }
    };
    if table.key.is_some() && rng.random_bool(0.1) {
        // What the daemon remembers of a row must not hide a change, or a change back.
        let steps = ["n", "8 - n", "8 - n", "n"];
        let steps = steps
            .sample(rng, 3)
            .map(|step| format!("UPDATE {name} SET n = {step} WHERE {picked}"));
        return Vec::from_iter(steps).join("; ");
    }
    let assignments = match (rng.random_range(0..10), table.references.choose(rng)) {
        (0..=2, _) => return insert(rng, tables, table),
        (3, _) => return format!("DELETE FROM {name} WHERE {picked}"),
        (4, _) if table.key.is_some() => key(rng, table),
        (kind, Some(side)) if kind < 7 || table.key.is_none() => reference(rng, tables, side),
        // One column alone is often unused, or set to what it was.
        (7, _) => payload(rng).sample(rng, 1).cloned().collect(),
        _ => payload(rng).sample(rng, 2).cloned().collect(),
    };
    let (columns, values) = lists(&assignments);
    format!("UPDATE {name} SET ({columns}) = ROW({values}) WHERE {picked}")
}

fn insert(rng: &mut StdRng, tables: &[Table], table: &Table) -> String {
    let mut assignments = Vec::new();
    if table.key.is_some() {
        assignments = [key(rng, table), payload(rng)].concat();
    }
    assignments.extend(
        table
            .references
            .iter()
            .flat_map(|side| reference(rng, tables, side)),
    );
    let (columns, values) = lists(&assignments);
    format!("INSERT INTO {} ({columns}) VALUES ({values})", table.name)
}

/// Column names with their values.
type Assignments = Vec<(String, String)>;

fn key(rng: &mut StdRng, table: &Table) -> Assignments {
    let values = table.key().literals(Some(rng.random_range(0..ROWS)));
    table.key_columns().into_iter().zip(values).collect()
}

fn reference(rng: &mut StdRng, tables: &[Table], reference: &Reference) -> Assignments {
    let key = tables[reference.target].key();
    let mut values =
        key.literals(Some(rng.random_range(0..ROWS)).filter(|_| rng.random_bool(0.85)));
    if reference.kind == ReferenceKind::Array {
        values.extend(
            (0..ROWS)
                .filter(|_| rng.random_bool(0.15))
                .flat_map(|n| key.literals(Some(n))),
        );
        values = vec![format!(
            "ARRAY[{}]::{}[]",
            values.join(", "),
            key.0[0].sql()
        )];
    }
    key.columns(&reference.prefix)
        .into_iter()
        .zip(values)
        .collect()
}

fn payload(rng: &mut StdRng) -> Assignments {
    let number: u32 = rng.random();
    let body = match rng.random_bool(0.1) {
        // Too long and too random to stay in the row.
        true => {
            format!("(SELECT string_agg(md5(i || '{number}'), ' ') FROM generate_series(1, 100) i)")
        }
        false => format!("'body {number}'"),
    };
    let nullable = [
        ("n", rng.random_range(0..9).to_string()),
        ("label", format!("E'\"{number}\"\\n é'")),
        ("amount", format!("{number}{number}.{:03}0", number % 1000)),
        ("body", body),
        (
            "notes",
            format!(
                r#"'{{"a": {}}}'"#,
                ["1", "[true]", r#"{"b": "c"}"#][number as usize % 3]
            ),
        ),
        ("band", rng.random_range(0..6).to_string()),
    ];
    let mut assignments = vec![("shard".to_owned(), format!("'s{}'", rng.random_range(0..4)))];
    for (column, value) in nullable {
        assignments.push((
            column.to_owned(),
            if rng.random_bool(0.1) {
                "NULL".to_owned()
            } else {
                value
            },
        ));
    }
    assignments
}

fn lists(assignments: &Assignments) -> (String, String) {
    let (columns, values): (Vec<_>, Vec<_>) = assignments.iter().cloned().unzip();
    (columns.join(", "), values.join(", "))
}

fn equals(assignments: &Assignments) -> String {
    let (columns, values) = lists(assignments);
    format!("({columns}) IS NOT DISTINCT FROM ({values})")
}
