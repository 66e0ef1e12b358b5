//! What is known about a document's fields before any document exists.

use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::user_mapping::{self, Mapping};
use crate::problem::Problem;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Kind {
    /// Any JSON: a json column, or what a program returns. The engine maps it dynamically.
    Unknown,
    Text,
    /// A string that is only ever matched whole: a uuid or an enum's label.
    Keyword,
    Boolean,
    Short,
    Integer,
    Long,
    Float,
    Double,
    Decimal,
    /// A date or timestamp, as `to_jsonb` prints it.
    Date,
    /// Base64 text.
    Binary,
    /// An array of numbers, with its dimensions if the column fixes them.
    Vector(Option<u32>),
    /// A GeoJSON point.
    GeoPoint,
    /// Any GeoJSON geometry.
    GeoShape,
    Array(Box<Kind>),
    Object(Vec<Field>),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Field {
    pub name: String,
    pub kind: Kind,
    /// The user's `transform.mapping` for this field. Its `properties` hold those of any inner
    /// fields that `kind` does not list.
    pub mapping: Mapping,
    /// The field's objects may have more fields than `kind` lists.
    pub open: bool,
}

impl Kind {
    pub fn array(item: Kind) -> Kind {
        Kind::Array(Box::new(item))
    }

    /// The kind inside any number of arrays, which is all that a mapping sees.
    pub fn innermost(&self) -> &Kind {
        match self {
            Kind::Array(item) => item.innermost(),
            _ => self,
        }
    }

    pub fn innermost_mut(&mut self) -> &mut Kind {
        match self {
            Kind::Array(item) => item.innermost_mut(),
            _ => self,
        }
    }

    /// The listed fields of an object, or of the objects in an array.
    pub fn fields(&self) -> &[Field] {
        match self.innermost() {
            Kind::Object(fields) => fields,
            _ => &[],
        }
    }

    /// Whether it may hold fields, at any depth, that are not listed.
    pub fn has_unlisted_fields(&self) -> bool {
        let has_some = |field: &Field| field.open || field.kind.has_unlisted_fields();
        *self.innermost() == Kind::Unknown || self.fields().iter().any(has_some)
    }

    /// Whether both list the same fields in the same order, at any depth.
    pub fn has_order_of(&self, other: &Kind) -> bool {
        let (own, others) = (self.fields(), other.fields());
        own.len() == others.len()
            && (own.iter().zip(others))
                .all(|(own, other)| own.name == other.name && own.kind.has_order_of(&other.kind))
    }

    pub fn is_string(&self) -> bool {
        matches!(self, Kind::Text | Kind::Keyword | Kind::Date | Kind::Binary)
    }

    pub fn is_number(&self) -> bool {
        self.is_whole_number() || matches!(self, Kind::Float | Kind::Double | Kind::Decimal)
    }

    pub fn is_whole_number(&self) -> bool {
        matches!(self, Kind::Short | Kind::Integer | Kind::Long)
    }

    pub fn is_scalar(&self) -> bool {
        self.is_string() || self.is_number() || *self == Kind::Boolean
    }

    /// For messages: "a number".
    pub fn describe(&self) -> &'static str {
        match self {
            Kind::Unknown => "JSON",
            Kind::Text | Kind::Keyword | Kind::Date | Kind::Binary => "a string",
            Kind::Boolean => "a boolean",
            Kind::Array(_) | Kind::Vector(_) => "an array",
            Kind::Object(_) | Kind::GeoPoint | Kind::GeoShape => "an object",
            _ => "a number",
        }
    }

    /// The kind of a constant. Null and empty arrays have none: they fit any mapping.
    pub fn of(constant: &Json) -> Option<Kind> {
        Some(match constant {
            Json::Null => return None,
            Json::Bool(_) => Kind::Boolean,
            Json::Number(number) if number.is_i64() => Kind::Long,
            Json::Number(_) => Kind::Decimal,
            Json::String(_) => Kind::Text,
            Json::Array(items) => {
                Kind::array(items.iter().filter_map(Kind::of).reduce(Kind::either)?)
            }
            Json::Object(fields) => Kind::Object(
                fields
                    .iter()
                    .map(|(name, value)| Field::new(name, Kind::of(value).unwrap_or(Kind::Unknown)))
                    .collect(),
            ),
        })
    }

    /// A kind whose mapping takes the values of both.
    pub fn either(self, other: Kind) -> Kind {
        match (self, other) {
            (left, right) if left == right => left,
            (Kind::Array(left), Kind::Array(right)) => Kind::array(left.either(*right)),
            (Kind::Array(item), lone) | (lone, Kind::Array(item)) => Kind::array(item.either(lone)),
            (Kind::Object(mut fields), Kind::Object(others)) => {
                for other in others {
                    match fields.iter_mut().find(|field| field.name == other.name) {
                        Some(field) => *field = field.clone().either(other),
                        None => fields.push(other),
                    }
                }
                Kind::Object(fields)
            }
            (Kind::GeoPoint | Kind::GeoShape, Kind::GeoPoint | Kind::GeoShape) => Kind::GeoShape,
            (left, right) if left.is_whole_number() && right.is_whole_number() => Kind::Long,
            (left, right) if left.is_number() && right.is_number() => Kind::Decimal,
            (left, right) if left.is_scalar() && right.is_scalar() => Kind::Text,
            _ => Kind::Unknown,
        }
    }
}

impl Field {
    pub fn new(name: impl Into<String>, kind: Kind) -> Field {
        Field {
            name: name.into(),
            kind,
            mapping: Map::new(),
            open: false,
        }
    }

    pub fn named(mut self, name: &str) -> Field {
        name.clone_into(&mut self.name);
        self
    }

    pub fn into_array(mut self) -> Field {
        self.kind = Kind::array(self.kind);
        self
    }

    /// One item of this array; anything else counts as its own only item.
    pub fn into_item(mut self) -> Field {
        match self.kind {
            Kind::Array(item) => self.kind = *item,
            Kind::Vector(_) => return Field::new(self.name, Kind::Float),
            _ => {}
        }
        self
    }

    /// Whether it may hold fields that its kind does not list.
    pub fn is_open(&self) -> bool {
        let unlisted = matches!(
            self.kind.innermost(),
            Kind::Unknown | Kind::GeoPoint | Kind::GeoShape
        );
        self.open || unlisted
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.kind.fields().iter().map(|field| field.name.as_str())
    }

    pub fn lists(&self, name: &str) -> bool {
        self.names().any(|listed| listed == name)
    }

    /// The inner field `name` with all that the user has mapped for it, unless it cannot exist.
    pub fn member(&self, name: &str) -> Option<Field> {
        let listed = self.kind.fields().iter().find(|field| field.name == name);
        let mut member = match listed {
            Some(field) => field.clone(),
            None if self.is_open() => Field::new(name, Kind::Unknown),
            None => return None,
        };
        if let Some(mapping) = user_mapping::property(&self.mapping, name) {
            user_mapping::merge(&mut member.mapping, mapping.clone());
        }
        Some(member)
    }

    pub fn member_mut(&mut self, name: &str) -> Option<&mut Field> {
        match self.kind.innermost_mut() {
            Kind::Object(fields) => fields.iter_mut().find(|field| field.name == name),
            _ => None,
        }
    }

    /// Adds an inner field, or replaces the one of that name.
    pub fn set_member(&mut self, member: Field) {
        if *self.kind.innermost() == Kind::Unknown {
            *self.kind.innermost_mut() = Kind::Object(Vec::new());
            self.open = true;
        }
        if let Some(old) = self.member_mut(&member.name) {
            *old = member;
        } else if let Kind::Object(fields) = self.kind.innermost_mut() {
            fields.push(member);
        }
    }

    /// Says that there is no inner field `name`, and which one may be meant.
    pub fn no_member(&self, name: &str) -> Problem {
        let owner = match self.name.as_str() {
            "" => "the document".to_owned(),
            owner => format!("{owner:?}"),
        };
        match self.kind.innermost() {
            Kind::Object(_) => {
                Problem::error(format!("{owner} has no field {name:?}")).suggest(name, self.names())
            }
            other => Problem::error(format!(
                "{owner} holds {}, so it has no field {name:?}",
                other.describe()
            )),
        }
    }

    /// Splits a dotted name into the fields that it passes through, and gives the last of them.
    /// A listed field whose own name has dots wins over a split.
    pub fn follow(&self, dotted: &str) -> Result<(Vec<String>, Field), Problem> {
        let ends = dotted.match_indices('.').map(|(at, _)| at);
        let ends: Vec<usize> = ends.chain([dotted.len()]).collect();
        let listed = ends.iter().rev().find(|end| self.lists(&dotted[..**end]));
        let (name, rest) = dotted.split_at(*listed.unwrap_or(&ends[0]));
        let member = self.member(name).ok_or_else(|| self.no_member(name))?;
        let (mut names, last) = match rest.strip_prefix('.') {
            Some(_) if ends.len() > crate::json::MAX_DEPTH => {
                return Err(Problem::error("this name has too many dots")
                    .fix(format!("use at most {} levels", crate::json::MAX_DEPTH)));
            }
            Some(rest) => member.follow(rest)?,
            None => (Vec::new(), member),
        };
        names.insert(0, name.to_owned());
        Ok((names, last))
    }

    /// A field that holds the values of both. It keeps only a mapping that they agree on.
    pub fn either(mut self, other: Field) -> Field {
        self.kind = self.kind.either(other.kind);
        self.open |= other.open;
        if self.mapping != other.mapping {
            self.mapping.clear();
        }
        self
    }

    /// Forgets the types, as a program may change any of them. The user's mappings stay.
    pub fn forget_kind(&mut self) {
        self.mapping = user_mapping::of_field(self);
        self.kind = Kind::Unknown;
    }
}
