//! Text from the replication stream, which comes in the database's own encoding.
//!
//! Asked for UTF-8, the server would end the stream for good at a byte that has no such form, in
//! any column. So it sends bytes, and only the values that trace a change are converted.

use std::borrow::Cow;

use serde::Deserialize;

use super::Error;
use super::control::Control;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Encoding {
    /// SQL_ASCII holds bytes, which are text to us only if they are UTF-8.
    #[serde(rename = "UTF8", alias = "SQL_ASCII")]
    Utf8,
    #[serde(other)]
    Other,
}

impl Encoding {
    /// The text, which [`Encoding::finish`] must still see. Absent if it has no UTF-8 form.
    pub fn read(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        match self {
            Encoding::Other if !bytes.is_ascii() => {
                Some(bytes.iter().copied().map(char::from).collect())
            }
            _ => str::from_utf8(bytes).ok().map(Cow::Borrowed),
        }
    }

    /// Whether [`Encoding::finish`] would change `text`.
    pub fn is_unfinished(self, text: &str) -> bool {
        self == Encoding::Other && !text.is_ascii()
    }

    /// Has the server convert texts from [`Encoding::read`], which may be joined by NUL. Those that
    /// have no UTF-8 form are absent.
    pub async fn finish(
        self,
        control: &Control,
        texts: Vec<String>,
    ) -> Result<Vec<Option<String>>, Error> {
        if !texts.iter().any(|text| self.is_unfinished(text)) {
            return Ok(texts.into_iter().map(Some).collect());
        }
        let (mut converted, mut remaining) = (Vec::new(), vec![&texts[..]]);
        while let Some(some) = remaining.pop() {
            match convert(control, some).await {
                Ok(done) => converted.extend(done.into_iter().map(Some)),
                Err(error) if error.is_transient() => return Err(error),
                Err(_) if some.len() == 1 => converted.push(None),
                Err(_) => {
                    let (first, second) = some.split_at(some.len() / 2);
                    remaining.extend([second, first]);
                }
            }
        }
        Ok(converted)
    }
}

async fn convert(control: &Control, texts: &[String]) -> Result<Vec<String>, Error> {
    let sql = "SELECT convert_from(bytes, getdatabaseencoding()) FROM unnest($1::bytea[]) WITH ORDINALITY given (bytes, n) ORDER BY n";
    let parts = texts.iter().flat_map(|text| text.split('\0'));
    let parts: Vec<Vec<u8>> = parts
        .map(|part| part.chars().map(|byte| byte as u8).collect())
        .collect();
    let rows = control.rows(sql, &[&parts]).await?;
    let mut converted = rows.iter().map(|row| row.get::<_, &str>(0));
    let join = |text: &String| {
        converted
            .by_ref()
            .take(text.split('\0').count())
            .collect::<Vec<_>>()
            .join("\0")
    };
    Ok(texts.iter().map(join).collect())
}
