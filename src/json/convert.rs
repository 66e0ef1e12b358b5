//! Conversion to and from serde_json's value, with every digit kept.

use std::borrow::Cow;

use super::Value;

impl Value<'_> {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.size());
        self.write(&mut out);
        out
    }

    /// The JSON without spaces, so that it reads the same whether or not it has been opened.
    pub fn to_compact_text(&self) -> String {
        match self.to_serde() {
            Ok(json) => json.to_string(),
            Err(_) => String::from_utf8_lossy(&self.to_bytes()).into_owned(),
        }
    }

    /// Fails when the value is nested more than [`super::MAX_DEPTH`] levels deep.
    pub fn to_serde(&self) -> serde_json::Result<serde_json::Value> {
        match self {
            Value::Raw(json) => serde_json::from_str(json),
            _ => serde_json::from_slice(&self.to_bytes()),
        }
    }

    /// A value that [`Value::borrowed`] hands out without allocating.
    pub fn constant(json: &serde_json::Value) -> Value<'static> {
        match json {
            serde_json::Value::Array(_) | serde_json::Value::Object(_) => {
                Value::Raw(json.to_string().into())
            }
            _ => json.clone().into(),
        }
    }
}

impl From<serde_json::Value> for Value<'_> {
    fn from(json: serde_json::Value) -> Self {
        match json {
            serde_json::Value::Null => Value::Null,
            serde_json::Value::Bool(truth) => Value::Bool(truth),
            serde_json::Value::Number(number) => Value::Number(number.to_string().into()),
            serde_json::Value::String(text) => Value::Text(text.into()),
            serde_json::Value::Array(items) => {
                Value::Array(items.into_iter().map(Value::from).collect())
            }
            serde_json::Value::Object(fields) => Value::Object(
                fields
                    .into_iter()
                    .map(|(name, value)| (Cow::Owned(name), value.into()))
                    .collect(),
            ),
        }
    }
}
