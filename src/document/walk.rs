//! The lists of a recursive child: from each parent, the rows that it reaches, level by level.

use std::ops::Range;

use super::{Branch, Budget, OverBudget, Rows, Table, Values, Wanted, write_row};
use crate::plan::{Child, Recursion};
use crate::transform::Rejection;

/// A child's rows, and the way on from each.
struct Graph {
    rows_of_slot: Vec<Vec<usize>>,
    onward_slot: Vec<Option<usize>>,
    /// The rows' keys. One row can be read twice, by two spellings of a value.
    keys: Wanted,
    /// By slot and by key: the last walk that has met it.
    slot_met_by: Vec<Option<usize>>,
    key_met_by: Vec<Option<usize>>,
}

impl Graph {
    fn new(child: &Child, recursion: &Recursion, rows: &Rows, values: &Values) -> Graph {
        let (table, mut scratch) = (&rows.table, String::new());
        let mut rows_of_slot = vec![Vec::new(); values.len()];
        for row in rows.kept(&child.node) {
            if let Some(slot) = table.slot(row, &child.node.query.input, values, &mut scratch) {
                rows_of_slot[slot].push(row);
            }
        }
        let onward = |row| table.position(row, &recursion.onward, values, &mut scratch);
        let keys = Wanted::new(table, &recursion.key);
        Graph {
            rows_of_slot,
            onward_slot: (0..table.len()).map(onward).collect(),
            slot_met_by: vec![None; values.len()],
            key_met_by: vec![None; keys.values.len()],
            keys,
        }
    }

    /// The rows that are reached from `slot`, by depth and then in the query's order. It passes no
    /// slot twice, so it ends on any cycle.
    fn walk(
        &mut self,
        walk: usize,
        slot: usize,
        own_key: Option<usize>,
        limit: usize,
    ) -> Vec<usize> {
        let is_new = |met_by: &mut Option<usize>| met_by.replace(walk) != Some(walk);
        if let Some(key) = own_key {
            self.key_met_by[key] = Some(walk);
        }
        let (mut found, mut slots) = (Vec::new(), vec![slot]);
        while !slots.is_empty() && found.len() < limit {
            let mut level: Vec<usize> = (slots.drain(..))
                .filter(|slot| is_new(&mut self.slot_met_by[*slot]))
                .flat_map(|slot| &self.rows_of_slot[slot])
                .copied()
                .collect();
            level.sort_unstable();
            level.retain(|row| {
                self.keys.slot_of_row[*row].is_none_or(|key| is_new(&mut self.key_met_by[key]))
            });
            slots.extend(level.iter().filter_map(|row| self.onward_slot[*row]));
            found.extend(level);
        }
        found.truncate(limit);
        found
    }
}

impl Wanted {
    /// Renders each parent's list. `rows` were read for every value that these parents reach.
    pub fn walk(
        self,
        child: &Child,
        recursion: &Recursion,
        parents: &Table,
        rows: &Rows,
        budget: &Budget,
    ) -> Result<Branch, OverBudget> {
        let mut graph = Graph::new(child, recursion, rows, &self.values);
        let (mut items, mut places) = (Vec::new(), Vec::new());
        for row in 0..rows.table.len() {
            let start = items.len();
            let written = write_row(&child.node, rows, row, &mut items, budget)?;
            places.push(written.map(|()| start..items.len()));
        }
        let (mut json, mut values, mut scratch) =
            (Vec::new(), vec![None; parents.len() + 1], String::new());
        for (parent, slot) in self.slot_of_row.iter().enumerate() {
            let Some(slot) = *slot else { continue };
            let own_key = parents.position(
                parent,
                &recursion.parent_key,
                &graph.keys.values,
                &mut scratch,
            );
            let list = graph.walk(parent, slot, own_key, child.limit.unwrap_or(usize::MAX));
            let start = json.len();
            let list = list.iter().map(|row| places[*row].clone());
            values[parent] = write_list(&items, list, &mut json)
                .map_err(Box::new)
                .transpose();
            budget.spend(json.len() - start)?;
        }
        Ok(Branch {
            slot_of_row: (0..parents.len()).map(Some).collect(),
            json: String::from_utf8(json).expect("JSON is written from valid text"),
            values,
        })
    }
}

/// Gives the list's place in `json`, unless it is empty.
fn write_list(
    items: &[u8],
    places: impl Iterator<Item = Result<Range<usize>, Rejection>>,
    json: &mut Vec<u8>,
) -> Result<Option<Range<usize>>, Rejection> {
    let start = json.len();
    for place in places {
        json.push(if json.len() == start { b'[' } else { b',' });
        json.extend_from_slice(&items[place?]);
    }
    if json.len() == start {
        return Ok(None);
    }
    json.push(b']');
    Ok(Some(start..json.len()))
}
