//! Looking into a value, parsing [`Value::Raw`] one level at a time and only where asked.

use std::borrow::Cow;
use std::ops::Range;

use super::scan::{members, unquote};
use super::{Object, Value};

/// What a value is, whether or not it has been parsed.
#[derive(Clone, Debug, PartialEq)]
pub enum Peek<'v> {
    Null,
    Bool(bool),
    Integer(i64),
    Number(&'v str),
    Text(Cow<'v, str>),
    Array,
    Object,
}

impl<'a> Value<'a> {
    pub fn peek(&self) -> Peek<'_> {
        match self {
            Value::Null => Peek::Null,
            Value::Bool(truth) => Peek::Bool(*truth),
            Value::Integer(number) => Peek::Integer(*number),
            Value::Number(digits) => Peek::Number(digits),
            Value::Text(text) => Peek::Text(Cow::Borrowed(text)),
            Value::Array(_) => Peek::Array,
            Value::Object(_) => Peek::Object,
            Value::Raw(json) => peek(json),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null) || self.raw_opening() == Some(b'n')
    }

    pub fn is_array(&self) -> bool {
        matches!(self, Value::Array(_)) || self.raw_opening() == Some(b'[')
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Value::Object(_)) || self.raw_opening() == Some(b'{')
    }

    fn raw_opening(&self) -> Option<u8> {
        match self {
            Value::Raw(json) => json.trim_ascii_start().bytes().next(),
            _ => None,
        }
    }

    /// A string, number or boolean as text: `abc`, `1.50`, `true`.
    pub fn scalar_text(&self) -> Option<Cow<'_, str>> {
        match self.peek() {
            Peek::Bool(truth) => Some(if truth { "true" } else { "false" }.into()),
            Peek::Integer(number) => Some(itoa::Buffer::new().format(number).to_owned().into()),
            Peek::Number(digits) => Some(digits.into()),
            Peek::Text(text) => Some(text),
            Peek::Null | Peek::Array | Peek::Object => None,
        }
    }

    /// Parses the outermost level, so that the value is no longer raw. Its members still are.
    pub fn open(&mut self) -> &mut Value<'a> {
        if let Value::Raw(json) = self {
            *self = match peek(json) {
                Peek::Null => Value::Null,
                Peek::Bool(truth) => Value::Bool(truth),
                Peek::Integer(_) | Peek::Number(_) => Value::Number(trimmed(json)),
                Peek::Text(_) => Value::Text(text(trimmed(json))),
                Peek::Array => Value::Array(members(json).map(|m| raw(json, m.value)).collect()),
                Peek::Object => Value::Object(
                    members(json)
                        .map(|m| (text(part(json, m.name)), raw(json, m.value)))
                        .collect(),
                ),
            };
        }
        self
    }

    /// The fields of an object, opened if need be.
    pub fn fields_mut(&mut self) -> Option<&mut Object<'a>> {
        match self.is_object().then(|| self.open())? {
            Value::Object(fields) => Some(fields),
            _ => None,
        }
    }

    pub fn field_mut(&mut self, name: &str) -> Option<&mut Value<'a>> {
        let found = self.fields_mut()?.iter_mut().find(|(key, _)| key == name);
        found.map(|(_, value)| value)
    }

    /// An object's field, found without opening the object.
    pub fn field(&self, name: &str) -> Option<Cow<'_, Value<'a>>> {
        match self {
            Value::Object(fields) => fields
                .iter()
                .find(|(key, _)| key == name)
                .map(|(_, value)| Cow::Borrowed(value)),
            Value::Raw(json) if self.is_object() => members(json)
                .find(|member| unquote(&json[member.name.clone()]) == name)
                .map(|member| Cow::Owned(raw(json, member.value))),
            _ => None,
        }
    }

    /// The items of an array or the values of an object, found without opening it.
    pub fn members(&self) -> impl Iterator<Item = Cow<'_, Value<'a>>> {
        let (mut items, mut fields, mut scan) = ([].iter(), [].iter(), None);
        match self {
            Value::Array(all) => items = all.iter(),
            Value::Object(all) => fields = all.iter(),
            Value::Raw(json) => scan = Some((json, members(json))),
            _ => {}
        }
        std::iter::from_fn(move || match &mut scan {
            Some((json, rest)) => Some(Cow::Owned(raw(json, rest.next()?.value))),
            None => (items.next().or_else(|| Some(&fields.next()?.1))).map(Cow::Borrowed),
        })
    }

    /// The items of an array. Null has none, and any other value is its own only item.
    pub fn into_items(mut self) -> Vec<Value<'a>> {
        match self.open() {
            Value::Array(items) => std::mem::take(items),
            Value::Null => Vec::new(),
            _ => vec![self],
        }
    }

    /// The same value, sharing its text with `self`.
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Value::Number(digits) => Value::Number(Cow::Borrowed(digits)),
            Value::Text(text) => Value::Text(Cow::Borrowed(text)),
            Value::Raw(json) => Value::Raw(Cow::Borrowed(json)),
            Value::Array(items) => Value::Array(items.iter().map(Value::borrowed).collect()),
            Value::Object(fields) => Value::Object(
                fields
                    .iter()
                    .map(|(name, value)| (Cow::Borrowed(&**name), value.borrowed()))
                    .collect(),
            ),
            Value::Null | Value::Bool(_) | Value::Integer(_) => self.clone(),
        }
    }

    /// About how many bytes the value takes when written.
    pub fn size(&self) -> usize {
        match self {
            Value::Null | Value::Bool(_) | Value::Integer(_) => 8,
            Value::Number(text) | Value::Text(text) | Value::Raw(text) => text.len() + 2,
            Value::Array(items) => 2 + items.iter().map(Value::size).sum::<usize>(),
            Value::Object(fields) => {
                let sizes = fields.iter().map(|(name, v)| name.len() + 4 + v.size());
                2 + sizes.sum::<usize>()
            }
        }
    }
}

/// Gives the field `name` a value, in its old position or else at the end.
pub fn set_field<'a>(fields: &mut Object<'a>, name: &'a str, value: Value<'a>) {
    match fields.iter_mut().find(|(key, _)| key == name) {
        Some((_, old)) => *old = value,
        None => fields.push((Cow::Borrowed(name), value)),
    }
}

fn peek(json: &str) -> Peek<'_> {
    let json = json.trim_ascii();
    match json.bytes().next() {
        None | Some(b'n') => Peek::Null,
        Some(b't') => Peek::Bool(true),
        Some(b'f') => Peek::Bool(false),
        Some(b'"') => Peek::Text(unquote(json)),
        Some(b'[') => Peek::Array,
        Some(b'{') => Peek::Object,
        Some(_) => Peek::Number(json),
    }
}

fn part<'a>(json: &Cow<'a, str>, range: Range<usize>) -> Cow<'a, str> {
    match json {
        Cow::Borrowed(json) => Cow::Borrowed(&json[range]),
        Cow::Owned(json) => Cow::Owned(json[range].to_owned()),
    }
}

fn raw<'a>(json: &Cow<'a, str>, range: Range<usize>) -> Value<'a> {
    Value::Raw(part(json, range))
}

fn trimmed<'a>(json: &Cow<'a, str>) -> Cow<'a, str> {
    let start = json.len() - json.trim_ascii_start().len();
    part(json, start..start + json.trim_ascii().len())
}

fn text(quoted: Cow<'_, str>) -> Cow<'_, str> {
    match quoted {
        Cow::Borrowed(quoted) => unquote(quoted),
        Cow::Owned(quoted) => Cow::Owned(unquote(&quoted).into_owned()),
    }
}
