//! Random tables. Every table has a few numbered rows, so that random keys often meet.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

pub const ROWS: u32 = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyType {
    Int,
    Bigint,
    Text,
    Uuid,
    Date,
    Timestamp,
    Numeric,
}

impl KeyType {
    const ALL: [Self; 7] = [
        Self::Int,
        Self::Bigint,
        Self::Text,
        Self::Uuid,
        Self::Date,
        Self::Timestamp,
        Self::Numeric,
    ];

    pub fn sql(self) -> &'static str {
        match self {
            Self::Int => "int",
            Self::Bigint => "bigint",
            Self::Text => "text",
            Self::Uuid => "uuid",
            Self::Date => "date",
            Self::Timestamp => "timestamptz",
            Self::Numeric => "numeric(8, 2)",
        }
    }

    /// The type of a column that refers to this one: equal values, not always printed alike.
    pub fn referring_sql(self) -> &'static str {
        match self {
            Self::Int => "bigint",
            Self::Text => "varchar(40)",
            Self::Numeric => "numeric",
            _ => self.sql(),
        }
    }

    fn literal(self, n: u32) -> String {
        const AWKWARD: [&str; 6] = ["it''s", "a b", "Ünï", r"back\slash", r#"{"q",}"#, "NULL"];
        match self {
            Self::Int => format!("{}", i64::from(n) * 3 - 4),
            Self::Bigint => format!("{}", (1_u64 << 53) + u64::from(n)),
            Self::Text => format!(
                "'{}{}'",
                AWKWARD[n as usize % 6],
                "/".repeat(n as usize / 6)
            ),
            Self::Uuid => format!("md5('{n}')::uuid"),
            Self::Date => format!("date '1999-12-28' + {n}"),
            Self::Timestamp => {
                format!("timestamptz '2024-03-30 23:00:00.5+02' + interval '{n} hours'")
            }
            Self::Numeric => format!("{n}.5"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Key(pub Vec<KeyType>);

impl Key {
    pub fn random(rng: &mut StdRng) -> Self {
        let parts = if rng.random_bool(0.3) { 2 } else { 1 };
        Self(
            (0..parts)
                .map(|_| *KeyType::ALL.choose(rng).unwrap())
                .collect(),
        )
    }

    /// Column names, whose alphabetical order is not the key's.
    pub fn columns(&self, prefix: &str) -> Vec<String> {
        ["z", "a"][..self.0.len()]
            .iter()
            .map(|part| format!("{prefix}_{part}"))
            .collect()
    }

    /// The key of row `n`, or nulls.
    pub fn literals(&self, n: Option<u32>) -> Vec<String> {
        match (n, &self.0[..]) {
            (None, parts) => vec!["NULL".to_owned(); parts.len()],
            (Some(n), [first, second]) => vec![first.literal(n / 3), second.literal(n % 3)],
            (Some(n), parts) => vec![parts[0].literal(n)],
        }
    }
}

/// Columns that hold the key of another table, or of the same one.
#[derive(Debug)]
pub struct Reference {
    pub prefix: String,
    pub target: usize,
    pub kind: ReferenceKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReferenceKind {
    Unconstrained,
    /// A foreign key, with what a delete does.
    Constrained(&'static str),
    /// An array of keys.
    Array,
}

/// Tables with a key have the columns `n`, `label`, `amount`, `body`, `notes`, `band` and `shard` too,
/// and `ratio` and `spare`, which only mistakes touch. A link table without one has only its references.
#[derive(Debug)]
pub struct Table {
    pub name: String,
    pub key: Option<Key>,
    pub references: Vec<Reference>,
    pub partitioned: bool,
}

impl Table {
    pub fn key(&self) -> &Key {
        self.key.as_ref().unwrap()
    }

    pub fn key_columns(&self) -> Vec<String> {
        self.key().columns("key")
    }
}

/// The statements that make the tables.
pub fn create(tables: &[Table]) -> String {
    let (mut statements, mut constraints) = (Vec::new(), Vec::new());
    for table in tables {
        let name = &table.name;
        let mut columns = Vec::new();
        if let Some(key) = &table.key {
            let names = table.key_columns();
            columns.extend(
                names
                    .iter()
                    .zip(&key.0)
                    .map(|(name, kind)| format!("{name} {}", kind.sql())),
            );
            columns.push(format!(
                "n int, label text, amount numeric, body text, notes jsonb, band int, shard text, ratio numeric DEFAULT 1, spare int DEFAULT 7, PRIMARY KEY ({})",
                names.join(", ")
            ));
        }
        for reference in &table.references {
            let target = &tables[reference.target];
            let names = target.key().columns(&reference.prefix);
            columns.extend(names.iter().zip(&target.key().0).map(
                |(name, kind)| match reference.kind {
                    ReferenceKind::Array => format!("{name} {}[]", kind.sql()),
                    _ => format!("{name} {}", kind.referring_sql()),
                },
            ));
            if let ReferenceKind::Constrained(on_delete) = reference.kind {
                constraints.push(format!(
                    "ALTER TABLE {name} ADD FOREIGN KEY ({}) REFERENCES {} ON UPDATE CASCADE ON DELETE {on_delete}",
                    names.join(", "),
                    target.name
                ));
            }
        }
        let partitioning = if table.partitioned {
            " PARTITION BY HASH (key_z)"
        } else {
            ""
        };
        statements.push(format!(
            "CREATE TABLE {name} ({}){partitioning}",
            columns.join(", ")
        ));
        statements.extend((0..2).filter(|_| table.partitioned).map(|part| {
            format!("CREATE TABLE {name}_{part} PARTITION OF {name} FOR VALUES WITH (MODULUS 2, REMAINDER {part})")
        }));
    }
    [statements, constraints].concat().join(";\n")
}
