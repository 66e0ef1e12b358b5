//! The text that fingerprints hash. It is a stored format: another spelling of anything here
//! rebuilds every index that has it, so it follows no name or derive in the code.

use serde_json::{Value, json};

use crate::plan::key::Form;
use crate::plan::types::Render;
use crate::transform::{Field, Kind};

pub fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '\'' => quoted.push(character),
            _ => quoted.extend(character.escape_debug()),
        }
    }
    quoted + "\""
}

pub fn optional(value: Option<impl std::fmt::Display>) -> String {
    value.map_or("None".to_owned(), |value| format!("Some({value})"))
}

pub fn list<T>(items: &[T], spell: impl Fn(&T) -> String) -> String {
    format!("[{}]", Vec::from_iter(items.iter().map(spell)).join(", "))
}

pub fn form(form: Form) -> String {
    let name = match form {
        Form::Integer(bits) => return format!("Integer({bits})"),
        Form::Uuid => "Uuid",
        Form::Text => "Text",
        Form::Boolean => "Boolean",
        Form::Padded => "Padded",
        Form::Address => "Address",
        Form::LooseText => "LooseText",
        Form::Other => "Other",
    };
    name.to_owned()
}

pub fn render(of: &Render) -> String {
    let name = match of {
        Render::Boolean => "Boolean",
        Render::Integer => "Integer",
        Render::Float => "Float",
        Render::Numeric => "Numeric",
        Render::Text => "Text",
        Render::Uuid => "Uuid",
        Render::Date => "Date",
        Render::Timestamp => "Timestamp",
        Render::TimestampTz => "TimestampTz",
        Render::Bytes => "Bytes",
        Render::Jsonb => "Jsonb",
        Render::Vector => "Vector",
        Render::Array(item) => return format!("Array({})", render(item)),
        Render::Record(parts) => {
            let part =
                |(name, of): &(String, Render)| format!("({}, {})", quoted(name), render(of));
            return format!("Record({})", list(parts, part));
        }
    };
    name.to_owned()
}

pub fn kind(of: &Kind) -> Value {
    match of {
        Kind::Unknown => json!("Unknown"),
        // A keyword changes an index only where its default mapping is used.
        Kind::Text | Kind::Keyword => json!("Text"),
        Kind::Boolean => json!("Boolean"),
        Kind::Short => json!("Short"),
        Kind::Integer => json!("Integer"),
        Kind::Long => json!("Long"),
        Kind::Float => json!("Float"),
        Kind::Double => json!("Double"),
        Kind::Decimal => json!("Decimal"),
        Kind::Date => json!("Date"),
        Kind::Binary => json!("Binary"),
        Kind::Vector(dimensions) => json!({"Vector": dimensions}),
        Kind::GeoPoint => json!("GeoPoint"),
        Kind::GeoShape => json!("GeoShape"),
        Kind::Array(item) => json!({"Array": kind(item)}),
        Kind::Object(fields) => json!({"Object": Value::from_iter(fields.iter().map(field))}),
    }
}

fn field(of: &Field) -> Value {
    json!({"name": of.name, "kind": kind(&of.kind), "mapping": of.mapping, "open": of.open})
}
