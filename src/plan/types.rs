//! How each PostgreSQL type is selected, turned into JSON, and mapped.

use postgres_protocol::escape::escape_identifier;
use serde::Serialize;

use super::catalog::{Catalog, Column, Oid, Type};
use crate::transform::{Field, Kind};

/// How a selected cell, in the binary wire format, becomes JSON.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Render {
    Boolean,
    Integer,
    Float,
    Numeric,
    Text,
    Uuid,
    Date,
    Timestamp,
    TimestampTz,
    Bytes,
    Jsonb,
    Vector,
    Array(Box<Render>),
    Record(Vec<(String, Render)>),
}

pub struct Selected {
    pub sql: String,
    pub render: Render,
    pub kind: Kind,
}

/// Selects `sql` raw where we can render it, which costs the database least, and as JSON otherwise.
pub fn select(catalog: &Catalog, sql: &str, type_oid: Oid, column: Option<&Column>) -> Selected {
    let found = catalog.base_type(type_oid);
    let (sql, render) = own_way(catalog, sql, found).unwrap_or_else(|| by_server(sql));
    Selected {
        sql,
        render,
        kind: kind(catalog, found, column),
    }
}

fn by_server(sql: &str) -> (String, Render) {
    (format!("to_jsonb({sql})"), Render::Jsonb)
}

/// `None` where `to_jsonb` is both right and the best that we have.
fn own_way(catalog: &Catalog, sql: &str, found: &Type) -> Option<(String, Render)> {
    if let Some(render) = native(catalog, found) {
        return Some((sql.to_owned(), render));
    }
    // IS NULL would also be true of a composite whose fields are all null.
    let unless_null =
        |value: String| format!("CASE WHEN {sql} IS DISTINCT FROM NULL THEN {value} END");
    if let Some(element) = found.element.map(|element| catalog.base_type(element)) {
        let item = format!("pg2s_item{}", element.oid);
        let (each, render) =
            own_way(catalog, &item, element).filter(|_| element.element.is_none())?;
        let items =
            format!("ARRAY(SELECT {each} FROM (SELECT unnest({sql}) AS {item}) pg2s_items)");
        return Some((unless_null(items), Render::Array(Box::new(render))));
    }
    if let Some(attributes) = &found.attributes {
        let attribute = |(name, oid): &(String, Oid)| {
            let part = format!("({sql}).{}", escape_identifier(name));
            let (part, render) = own_way(catalog, &part, catalog.base_type(*oid))
                .unwrap_or_else(|| by_server(&part));
            (part, (name.clone(), render))
        };
        let (parts, renders): (Vec<_>, Vec<_>) = attributes.iter().map(attribute).unzip();
        return Some((
            unless_null(format!("ROW({})", parts.join(", "))),
            Render::Record(renders),
        ));
    }
    let home = escape_identifier(&found.schema);
    match found.name.as_str() {
        "geometry" | "geography" => Some((
            format!("{home}.st_asgeojson({sql}, 15)::jsonb"),
            Render::Jsonb,
        )),
        "halfvec" | "sparsevec" => Some((format!("{sql}::{home}.vector"), Render::Vector)),
        _ => None,
    }
}

fn native(catalog: &Catalog, found: &Type) -> Option<Render> {
    let inner = |oid| native(catalog, catalog.base_type(oid));
    if let Some(element) = found.element {
        return Some(Render::Array(Box::new(inner(element)?)));
    }
    if let Some(attributes) = &found.attributes {
        let fields = attributes
            .iter()
            .map(|(name, oid)| Some((name.clone(), inner(*oid)?)));
        return fields.collect::<Option<_>>().map(Render::Record);
    }
    if found.labels.is_some() {
        return Some(Render::Text);
    }
    Some(match found.name.as_str() {
        "bool" => Render::Boolean,
        "int2" | "int4" | "int8" => Render::Integer,
        "float4" | "float8" => Render::Float,
        "numeric" => Render::Numeric,
        "text" | "varchar" | "bpchar" | "name" | "citext" => Render::Text,
        "uuid" => Render::Uuid,
        "date" => Render::Date,
        "timestamp" => Render::Timestamp,
        "timestamptz" => Render::TimestampTz,
        "bytea" => Render::Bytes,
        "jsonb" => Render::Jsonb,
        "vector" => Render::Vector,
        _ => return None,
    })
}

fn kind(catalog: &Catalog, found: &Type, column: Option<&Column>) -> Kind {
    if let Some(element) = found.element {
        return Kind::Array(Box::new(kind(catalog, catalog.base_type(element), column)));
    }
    if let Some(attributes) = &found.attributes {
        let field = |(name, oid): &(String, Oid)| {
            Field::new(name.clone(), kind(catalog, catalog.base_type(*oid), None))
        };
        return Kind::Object(attributes.iter().map(field).collect());
    }
    if found.labels.is_some() {
        return Kind::Keyword;
    }
    match found.name.as_str() {
        "bool" => Kind::Boolean,
        "int2" => Kind::Short,
        "int4" => Kind::Integer,
        "int8" => Kind::Long,
        "float4" => Kind::Float,
        "float8" => Kind::Double,
        "numeric" => Kind::Decimal,
        "date" | "timestamp" | "timestamptz" => Kind::Date,
        "bytea" => Kind::Binary,
        "uuid" => Kind::Keyword,
        "vector" | "halfvec" | "sparsevec" => {
            Kind::Vector(column.and_then(|column| u32::try_from(column.modifier).ok()))
        }
        "geometry" | "geography" if column.is_some_and(is_flat_point) => Kind::GeoPoint,
        "geometry" | "geography" => Kind::GeoShape,
        "json" | "jsonb" | "record" => Kind::Unknown,
        _ if found.casts_to_json => Kind::Unknown,
        _ => Kind::Text,
    }
}

fn is_flat_point(column: &Column) -> bool {
    column.declared.contains("(Point,") || column.declared.contains("(Point)")
}
