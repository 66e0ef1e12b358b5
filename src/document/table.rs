//! A statement's rows, packed in one buffer as they came over the wire.

use super::{number, render};
use crate::plan::KeyCell;
use crate::plan::key::{Form, SEPARATOR};

const NULL: u32 = u32::MAX;

#[derive(Default)]
pub struct Table {
    width: usize,
    bytes: Vec<u8>,
    /// Each cell's start and end.
    cells: Vec<(u32, u32)>,
}

impl Table {
    pub fn new(width: usize) -> Table {
        Table {
            width,
            ..Table::default()
        }
    }

    /// Appends the next cell. A batch's budget keeps a table far below 4 GB.
    pub fn push(&mut self, cell: Option<&[u8]>) {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(cell.unwrap_or_default());
        self.cells
            .push((start, cell.map_or(NULL, |_| self.bytes.len() as u32)));
    }

    /// Appends the rows of a table of the same width.
    pub fn append(&mut self, other: &Table) {
        for at in 0..other.cells.len() {
            self.push(other.cell(at / other.width, at % other.width));
        }
    }

    pub fn len(&self) -> usize {
        self.cells.len().checked_div(self.width).unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.cells[..])
    }

    pub fn cell(&self, row: usize, cell: usize) -> Option<&[u8]> {
        let (start, end) = self.cells[row * self.width + cell];
        (end != NULL).then(|| &self.bytes[start as usize..end as usize])
    }

    /// Puts the key that `cells` hold into `key`; gives `None` if any of them is null.
    pub fn key(&self, row: usize, cells: &[KeyCell], key: &mut String) -> Option<()> {
        key.clear();
        for (at, part) in cells.iter().enumerate() {
            if at > 0 {
                key.push(SEPARATOR);
            }
            let bytes = self.cell(row, part.cell)?;
            match part.form {
                Form::Integer(_) => {
                    key.push_str(itoa::Buffer::new().format(number::integer(bytes)?))
                }
                Form::Uuid => render::push_uuid(bytes, key)?,
                _ => key.push_str(std::str::from_utf8(bytes).ok()?),
            }
        }
        Some(())
    }
}
