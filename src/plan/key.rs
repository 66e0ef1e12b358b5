//! Keys and join values, in the one text form that queries and the stream agree on.
//!
//! A value is what a cast to `text` gives. Several are joined by NUL, which no text can hold, so a
//! key can always be taken apart again. An `_id` cannot: its `|` may also occur in a value.

use postgres_protocol::escape::escape_identifier;

use super::catalog::{Catalog, Column, Oid, Relation, RelationKind};

pub const SEPARATOR: char = '\0';
/// How many readings of one `_id` we look for before calling it too ambiguous to index.
pub const MOST_READINGS: usize = 1024;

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

    fn is_free_text(self) -> bool {
        matches!(self, Form::Text | Form::Padded | Form::LooseText)
    }
}

pub fn id_of(key: &str) -> String {
    key.replace(SEPARATOR, "|")
}

/// Every key that could have this `_id`, or `None` if there are more than [`MOST_READINGS`].
pub fn readings(id: &str, forms: &[Form]) -> Option<Vec<String>> {
    let mut found = Vec::new();
    // Dead ends count too, so that the search is bounded whatever the id.
    let mut attempts = MOST_READINGS * 64;
    read_from(id, forms, &mut String::new(), &mut found, &mut attempts)?;
    Some(found)
}

fn read_from(
    rest: &str,
    forms: &[Form],
    key: &mut String,
    found: &mut Vec<String>,
    attempts: &mut usize,
) -> Option<()> {
    *attempts = attempts.checked_sub(1)?;
    let [form, later @ ..] = forms else {
        return Some(());
    };
    if later.is_empty() {
        if form.may_hold(rest) && !rest.contains(SEPARATOR) {
            found.push(format!("{key}{rest}"));
        }
        return (found.len() <= MOST_READINGS).then_some(());
    }
    for (at, _) in rest
        .match_indices('|')
        .filter(|(at, _)| form.may_hold(&rest[..*at]))
    {
        let length = key.len();
        key.push_str(&rest[..at]);
        key.push(SEPARATOR);
        read_from(&rest[at + 1..], later, key, found, attempts)?;
        key.truncate(length);
    }
    Some(())
}

/// The other keys whose `_id` is the same as this one's, or `None` if there are too many to check.
pub fn rivals(key: &str, forms: &[Form]) -> Option<Vec<String>> {
    if !key.contains('|') {
        return Some(Vec::new());
    }
    let mut others = readings(&id_of(key), forms)?;
    // The server would refuse a made-up value of a type that we cannot check.
    let is_safe = |other: &str| {
        let mut values = forms
            .iter()
            .zip(other.split(SEPARATOR).zip(key.split(SEPARATOR)));
        values.all(|(form, (value, own))| {
            value == own || form.is_free_text() || !matches!(form, Form::Other | Form::Address)
        })
    };
    others.retain(|other| other != key && is_safe(other));
    Some(others)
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

    #[test]
    fn rivals_are_the_other_ways_to_split_an_id() {
        assert_eq!(
            rivals("a|b\0c", &[Form::Text, Form::Text]).unwrap(),
            ["a\0b|c"]
        );
        assert!(
            rivals("a|b\x007", &[Form::Text, Form::Integer(32)])
                .unwrap()
                .is_empty()
        );
        let mixed = [Form::Text, Form::Integer(32), Form::Text];
        assert_eq!(rivals("a|1\x002\0b", &mixed).unwrap(), ["a\x001\x002|b"]);
        assert_eq!(
            rivals(&format!("{}\0\0\0", "|".repeat(400)), &[Form::Text; 4]),
            None
        );
    }
}
