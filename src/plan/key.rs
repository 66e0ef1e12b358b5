//! Keys and join values, in the one text form that queries and the stream agree on.
//!
//! A value is what a cast to `text` gives. Several are joined by NUL, which no text can hold, so a
//! key can always be taken apart again. An `_id` cannot; see [`super::ids`].

use postgres_protocol::escape::escape_identifier;

use super::catalog::{Catalog, Column, Oid, Relation, RelationKind};

pub const SEPARATOR: char = '\0';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Of so many bits.
    Integer(u32),
    Uuid,
    /// Equal only when the bytes are.
    Text,
    Boolean,
    Padded,
    Address,
    /// Any text is a value, but different texts may be equal.
    LooseText,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KeyColumn {
    pub name: String,
    /// The column, qualified by its table.
    pub sql: String,
    pub form: Form,
    pub cast: String,
    pub type_oid: Oid,
    pub element: Option<Oid>,
    pub loose_collation: Option<String>,
    pub inverted_index: bool,
    /// A batch of its values is looked up in the index of every partition.
    pub probes_partitions: bool,
    /// Rows may hold equal values that are spelled differently, and each spelling is a key.
    pub counts_spelling: bool,
}

impl KeyColumn {
    pub fn new(catalog: &Catalog, relation: &Relation, column: &Column) -> KeyColumn {
        let found = catalog.base_type(column.type_oid);
        let form = match found.name.as_str() {
            _ if found.labels.is_some() || found.attributes.is_some() => Form::Other,
            "int2" => Form::Integer(16),
            "int4" => Form::Integer(32),
            "int8" => Form::Integer(64),
            "uuid" => Form::Uuid,
            "text" | "varchar" if column.loose_collation.is_none() => Form::Text,
            "text" | "varchar" | "citext" | "name" => Form::LooseText,
            "bool" => Form::Boolean,
            "bpchar" => Form::Padded,
            "inet" => Form::Address,
            _ => Form::Other,
        };
        KeyColumn {
            name: column.name.clone(),
            sql: format!("{}.{}", relation.sql(), escape_identifier(&column.name)),
            form,
            cast: found.cast.clone(),
            type_oid: found.oid,
            element: found.element,
            loose_collation: column.loose_collation.clone(),
            counts_spelling: false,
            inverted_index: relation
                .indexes
                .iter()
                .any(|index| index.inverted && index.columns.contains(&column.name)),
            probes_partitions: relation.kind == RelationKind::Partitioned
                && relation.ranged_by != Some(column.number)
                && catalog.is_indexed(relation, &|name| name == column.name, &|_| false),
        }
    }

    /// Whether a value of this column equals one of `other` exactly when their texts do.
    pub fn matches_by_text(&self, other: &KeyColumn) -> bool {
        matches!(
            (self.form, other.form),
            (Form::Integer(_), Form::Integer(_))
                | (Form::Uuid, Form::Uuid)
                | (Form::Text, Form::Text)
        )
    }

    /// Equal only where the texts are.
    pub fn spelling(&self) -> String {
        format!("{}::text COLLATE \"C\"", self.sql)
    }

    pub fn select(&self) -> String {
        match self.form {
            Form::Integer(_) | Form::Uuid | Form::Text => self.sql.clone(),
            _ => format!("{}::text", self.sql),
        }
    }
}

impl Form {
    /// Appends a streamed value: the stream uses output functions, which differ from a cast to text.
    pub fn push_streamed(self, value: &str, key: &mut String) {
        match (self, value) {
            (Form::Boolean, "t") => key.push_str("true"),
            (Form::Boolean, "f") => key.push_str("false"),
            (Form::Padded, _) => key.push_str(value.trim_end_matches(' ')),
            (Form::Address, _) if !value.contains('/') => {
                key.push_str(value);
                key.push_str(if value.contains(':') { "/128" } else { "/32" });
            }
            _ => key.push_str(value),
        }
    }

    /// False only where we can tell that no value of this form has that text.
    pub fn may_hold(self, value: &str) -> bool {
        match self {
            Form::Integer(bits) => value
                .parse::<i64>()
                .is_ok_and(|number| matches!(number >> (bits - 1), 0 | -1)),
            Form::Uuid => {
                value.len() == 36
                    && value.bytes().enumerate().all(|(at, byte)| match at {
                        8 | 13 | 18 | 23 => byte == b'-',
                        _ => byte.is_ascii_hexdigit(),
                    })
            }
            Form::Boolean => matches!(value, "true" | "false"),
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streamed_values_take_the_form_of_a_cast_to_text() {
        let cases = [
            (Form::Boolean, "t", "true"),
            (Form::Padded, " a  ", " a"),
            (Form::Address, "10.0.0.1", "10.0.0.1/32"),
            (Form::Address, "::1", "::1/128"),
            (Form::Address, "10.0.0.0/8", "10.0.0.0/8"),
            (Form::Text, "t ", "t "),
        ];
        for (form, streamed, cast) in cases {
            let mut key = String::new();
            form.push_streamed(streamed, &mut key);
            assert_eq!(key, cast);
        }
    }

    #[test]
    fn integers_out_of_range_are_no_values() {
        assert!(Form::Integer(16).may_hold("-32768"));
        assert!(!Form::Integer(16).may_hold("32768"));
        assert!(Form::Integer(64).may_hold("-9223372036854775808"));
        assert!(!Form::Integer(32).may_hold("1x"));
    }
}
