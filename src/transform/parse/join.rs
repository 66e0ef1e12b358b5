//! `a || b || c`: a row for each innermost match, with the fields of every level.

use std::borrow::Cow;

use indexmap::IndexMap;

use super::rows::{Failure, RowWriter};
use crate::json::{Object, Value};
use crate::problem::Problem;

const MOST_PATHS: usize = 16;

/// A parsed document, with one path for each level.
pub trait Tree<'t> {
    type Item;

    fn levels(&self) -> usize;

    /// What the path of `level` selects, starting at `from`.
    fn select(&self, level: usize, from: &Self::Item) -> Result<Vec<Self::Item>, Failure>;

    /// The fields of an item of `level`, less those that the next path went into to find `inner`.
    fn fields(&self, level: usize, item: &Self::Item, inner: &[Self::Item]) -> Object<'t>;

    /// What goes in front of a field whose name is taken.
    fn step_name<'s>(&'s self, level: usize, item: &'s Self::Item) -> Option<&'s str>;
}

/// Compiles each path of a join. `parse` is also told whether the path follows another.
pub fn paths<P>(
    text: &str,
    has_escapes: bool,
    parse: impl Fn(&str, bool) -> Result<P, Problem>,
) -> Result<Vec<P>, Vec<Problem>> {
    let parts = split(text, has_escapes);
    if parts.len() > MOST_PATHS || parts.contains(&"") {
        let problem = Problem::error(format!(
            "a join takes 1 to {MOST_PATHS} paths, none of them empty"
        ));
        return Err(vec![problem.fix("write it as orders || lines")]);
    }
    let (mut paths, mut problems) = (Vec::new(), Vec::new());
    for (level, part) in parts.into_iter().enumerate() {
        match parse(part, level > 0) {
            Ok(path) => paths.push(path),
            Err(problem) => problems.push(problem),
        }
    }
    if problems.is_empty() {
        Ok(paths)
    } else {
        Err(problems)
    }
}

/// Inside brackets or quotes, `||` belongs to the path.
fn split(text: &str, has_escapes: bool) -> Vec<&str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let (mut depth, mut quote) = (0_usize, None);
    let mut characters = text.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (Some(_), '\\') if has_escapes => drop(characters.next()),
            (Some(open), _) => quote = (character != open).then_some(open),
            (None, '"' | '\'') => quote = Some(character),
            (None, '[' | '(') => depth += 1,
            (None, ']' | ')') => depth = depth.saturating_sub(1),
            (None, '|') if depth == 0 && characters.next_if(|next| next.1 == '|').is_some() => {
                parts.push(text[start..at].trim());
                start = at + 2;
            }
            _ => {}
        }
    }
    parts.push(text[start..].trim());
    parts
}

pub fn read<'t, T: Tree<'t>>(
    tree: &T,
    root: &T::Item,
    rows: &mut RowWriter,
) -> Result<(), Failure> {
    let mut row = Row::default();
    for item in tree.select(0, root)? {
        if tree.levels() == 1 {
            let fields = tree.fields(0, &item, &[]);
            rows.push(fields.iter().map(|(name, value)| (&**name, value)))?;
        } else {
            descend(tree, 0, &item, &mut row, rows)?;
        }
    }
    Ok(())
}

type Row<'t> = IndexMap<Cow<'t, str>, Value<'t>, foldhash::fast::RandomState>;

fn descend<'t, T: Tree<'t>>(
    tree: &T,
    level: usize,
    item: &T::Item,
    row: &mut Row<'t>,
    rows: &mut RowWriter,
) -> Result<(), Failure> {
    let inner = match level + 1 < tree.levels() {
        true => tree.select(level + 1, item)?,
        false => Vec::new(),
    };
    let outer = row.len();
    // Free names are placed first, so that a real `address_id` is never the one to give way.
    let mut taken = Vec::new();
    for (name, value) in tree.fields(level, item, &inner) {
        match row.contains_key(&name) {
            true => taken.push((name, value)),
            false => drop(row.insert(name, value)),
        }
    }
    for (mut name, value) in taken {
        while row.contains_key(&name) {
            name = match tree.step_name(level, item) {
                Some(step) => format!("{step}_{name}").into(),
                None => format!("level{}_{name}", level + 1).into(),
            };
        }
        row.insert(name, value);
    }
    if inner.is_empty() {
        rows.push(row.iter().map(|(name, value)| (&**name, value)))?;
    }
    for item in &inner {
        descend(tree, level + 1, item, row, rows)?;
    }
    row.truncate(outer);
    Ok(())
}
