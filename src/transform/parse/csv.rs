//! Rows from delimited or fixed-width text.
//!
//! Cells are cut here because the csv crate takes one delimiter byte and one comment byte, and
//! reads on through a quote that is never closed. The tests hold our results to its own.

use std::borrow::Cow;
use std::collections::HashSet;
use std::iter;

use super::csv_options::{CsvOptions, column_name};
use super::rows::{Failure, RowWriter};
use crate::json::Value;

const MOST_COLUMNS: usize = 10_000;
const BREAKS: [char; 2] = ['\r', '\n'];

pub fn read(text: &str, options: &CsvOptions, rows: &mut RowWriter) -> Result<(), Failure> {
    let mut records = Records::new(text, options);
    let mut cells = Vec::new();
    let mut names = Vec::new();
    // Spreadsheets save columns that have no header and no content.
    let mut unnamed = Vec::new();
    if options.headers && records.next(&mut cells)? {
        if let [only] = &cells[..]
            && !records.delimiter_is_known
            && let Some(other) = only.chars().find(|c| [';', '\t', '|'].contains(c))
        {
            return Err(records.failure(&format!(
                "the header has {other:?} but no comma; set the delimiter option"
            )));
        }
        unnamed = cells.iter().map(|cell| cell.trim().is_empty()).collect();
        names = distinct_names(&cells);
        if matches!(&unnamed[..], [false, others @ ..] if others.len() > 1 && !others.contains(&false))
            && records.clone().next(&mut cells)?
            && cells.iter().filter(|cell| !cell.is_empty()).count() > 2
        {
            return Err(records.failure("this is a title, not a header; set the skip option"));
        }
    } else {
        let (mut ahead, mut widest) = (records.clone(), options.widths.len());
        while ahead.next(&mut cells)? {
            widest = widest.max(cells.len());
        }
        names.extend((0..widest).map(column_name));
    }
    unnamed.resize(names.len(), false);

    let mut values = Vec::new();
    while records.next(&mut cells)? {
        if cells
            .iter()
            .skip(names.len())
            .any(|cell| !cell.trim().is_empty())
        {
            let (cells, names) = (cells.len(), names.len());
            return Err(records.failure(&format!(
                "{cells} cells are under {names} headers; quote a cell that holds the delimiter, or skip lines above the header"
            )));
        }
        values.clear();
        values.extend(cells.drain(..).map(Value::Text));
        values.resize(names.len(), Value::Null);
        let is_empty = |value: &Value| !matches!(value, Value::Text(text) if !text.is_empty());
        let fields = iter::zip(&names, &values).zip(&unnamed);
        let fields = fields.filter(|((_, value), unnamed)| !(**unnamed && is_empty(value)));
        rows.push(fields.map(|((name, value), _)| (name.as_str(), value)))?;
    }
    Ok(())
}

/// A repeated header gets its column's number after it, so that no cell is lost.
fn distinct_names(headers: &[Cow<str>]) -> Vec<String> {
    let mut taken = HashSet::new();
    let names = headers.iter().enumerate().map(|(position, header)| {
        let mut name = match header.trim() {
            "" => column_name(position),
            name => name.to_owned(),
        };
        while !taken.insert(name.clone()) {
            name = format!("{name}_{}", position + 1);
        }
        name
    });
    names.collect()
}

#[derive(Clone)]
struct Records<'t> {
    options: &'t CsvOptions,
    text: &'t str,
    rest: &'t str,
    /// Where the record or quoted cell that is being read starts.
    mark: usize,
    delimiters: Cow<'t, [char]>,
    delimiter_is_known: bool,
}

impl<'t> Records<'t> {
    fn new(text: &'t str, options: &'t CsvOptions) -> Records<'t> {
        let mut records = Records {
            options,
            text,
            rest: text,
            mark: 0,
            delimiters: Cow::Borrowed(&options.delimiters),
            delimiter_is_known: !options.delimiters.is_empty() || !options.widths.is_empty(),
        };
        // Excel names its delimiter in a first line such as `sep=;`.
        let first = text.starts_with("sep=").then(|| records.clone().line());
        let named = first.and_then(|line| line["sep=".len()..].parse::<char>().ok());
        if !records.delimiter_is_known {
            records.delimiters = named.map_or(Cow::Borrowed(&[',']), |named| vec![named].into());
            records.delimiter_is_known = named.is_some();
        }
        for _ in 0..options.skip.max(named.is_some().into()).min(text.len()) {
            records.line();
        }
        records
    }

    /// Reads the next record that is neither a comment nor blank, as a row of empty cells is too.
    fn next(&mut self, cells: &mut Vec<Cow<'t, str>>) -> Result<bool, Failure> {
        let options = self.options;
        while !self.rest.is_empty() {
            self.mark = self.text.len() - self.rest.len();
            let start = if options.trim {
                self.after_spaces(self.rest)
            } else {
                self.rest
            };
            if options
                .comments
                .iter()
                .any(|prefix| start.starts_with(prefix))
            {
                self.line();
                continue;
            }
            cells.clear();
            match options.widths.is_empty() {
                true => self.delimited(cells)?,
                false => self.fixed(cells),
            }
            if cells.iter().any(|cell| !cell.trim().is_empty()) {
                cells.iter_mut().for_each(|cell| tidy(cell, options));
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes the rest of the line, which ends in LF, CRLF or CR.
    fn line(&mut self) -> &'t str {
        let end = memchr::memchr2(b'\r', b'\n', self.rest.as_bytes());
        let (line, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        let rest = rest.strip_prefix('\r').unwrap_or(rest);
        self.rest = rest.strip_prefix('\n').unwrap_or(rest);
        line
    }

    fn fixed(&mut self, cells: &mut Vec<Cow<'t, str>>) {
        let mut line = self.line();
        for width in &self.options.widths {
            if line.is_empty() {
                break;
            }
            let end = line
                .char_indices()
                .nth(*width)
                .map_or(line.len(), |(at, _)| at);
            cells.push(line[..end].into());
            line = &line[end..];
        }
    }

    fn delimited(&mut self, cells: &mut Vec<Cow<'t, str>>) -> Result<(), Failure> {
        while cells.len() < MOST_COLUMNS {
            cells.push(self.cell()?);
            match self.rest.strip_prefix(&*self.delimiters) {
                Some(rest) => self.rest = rest,
                None if self.line().is_empty() => return Ok(()),
                None => {
                    return Err(self.failure(
                        "text follows a closing quote; set the delimiter option, double a quote inside a cell, or set quoted:0",
                    ));
                }
            }
        }
        Err(self.failure(&format!("a row has more than {MOST_COLUMNS} cells")))
    }

    fn cell(&mut self) -> Result<Cow<'t, str>, Failure> {
        if self.options.trim {
            self.rest = self.after_spaces(self.rest);
        }
        let Some(quote) = self
            .options
            .quote
            .filter(|quote| self.rest.starts_with(*quote))
        else {
            let end = self
                .rest
                .find(|c| BREAKS.contains(&c) || self.delimiters.contains(&c));
            let cell;
            (cell, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
            return Ok(cell.into());
        };
        self.mark = self.text.len() - self.rest.len();
        let mut cell = Cow::Borrowed("");
        while let Some(inside) = self.rest.strip_prefix(quote) {
            let (part, rest) = (inside.split_once(quote))
                .ok_or_else(|| self.failure("a quote is never closed"))?;
            cell += part;
            self.rest = rest;
            if rest.starts_with(quote) {
                cell.to_mut().push(quote);
            }
        }
        self.rest = self.after_spaces(self.rest);
        Ok(cell)
    }

    fn after_spaces(&self, text: &'t str) -> &'t str {
        text.trim_start_matches(|c| matches!(c, ' ' | '\t') && !self.delimiters.contains(&c))
    }

    fn failure(&self, cause: &str) -> Failure {
        Failure::after(&self.text[..self.mark], cause)
    }
}

fn tidy(cell: &mut Cow<str>, options: &CsvOptions) {
    if options.flatten && cell.contains(BREAKS) {
        *cell = cell.replace("\r\n", " ").replace(BREAKS, " ").into();
    }
    if options.trim {
        *cell = match cell {
            Cow::Borrowed(text) => text.trim().into(),
            Cow::Owned(text) => text.trim().to_owned().into(),
        };
    }
}
