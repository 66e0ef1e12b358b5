//! Sets of values as array parameters, sent as text so that the server reads them as any type.

use bytes::BytesMut;
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};

use crate::plan::key::{Form, SEPARATOR};
use crate::plan::sql::Input;

#[derive(Debug)]
pub struct ArrayText(String);

impl ArrayText {
    pub fn of<'a>(items: impl IntoIterator<Item = &'a str>) -> ArrayText {
        ArrayText::build(items, |item, text| {
            text.push('"');
            for letter in item.chars() {
                if matches!(letter, '"' | '\\') {
                    text.push('\\');
                }
                text.push(letter);
            }
            text.push('"');
        })
    }

    fn build<'a>(
        items: impl IntoIterator<Item = &'a str>,
        push: impl Fn(&str, &mut String),
    ) -> ArrayText {
        let mut text = String::from("{");
        for (at, item) in items.into_iter().enumerate() {
            if at > 0 {
                text.push(',');
            }
            push(item, &mut text);
        }
        text.push('}');
        ArrayText(text)
    }

    /// The parameters that give `values` to a statement.
    pub fn parameters<'a>(
        input: &Input,
        values: impl Iterator<Item = &'a String> + Clone,
    ) -> Vec<ArrayText> {
        let values = values.map(String::as_str);
        match input {
            Input::ByValue(Form::Text) => vec![ArrayText::of(values)],
            // A value that the column cannot hold, such as a bigint's for an int, matches nothing.
            Input::ByValue(form) => vec![ArrayText::build(
                values.filter(|value| form.may_hold(value)),
                |item, text| text.push_str(item),
            )],
            Input::ByPosition(columns) => {
                let column = |at| {
                    ArrayText::of(
                        values
                            .clone()
                            .map(|value| value.split(SEPARATOR).nth(at).unwrap_or_default()),
                    )
                };
                (0..*columns).map(column).collect()
            }
        }
    }
}

impl ToSql for ArrayText {
    fn to_sql(
        &self,
        _: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        out.extend_from_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}
