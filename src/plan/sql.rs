//! The SQL that a plan runs: one set-based statement per node, and one per step up the joins.
//!
//! A node's table keeps its own name and everything that we add is named `pg2s…`, so the user's SQL
//! sees that node's columns and nothing else.

use super::expression::Pin;
use super::key::{Form, KeyColumn};

/// How a statement takes its set of values, and says which of them each row belongs to.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// One array of the column's own type. A row's first cell is its value.
    ByValue(Form),
    /// A text array for each column. A row's first cell is its value's position, from 1. Needed
    /// wherever equal values can be spelled differently.
    ByPosition(usize),
}

impl Default for Input {
    fn default() -> Input {
        Input::ByPosition(0)
    }
}

impl Input {
    fn parameters(&self) -> usize {
        match self {
            Input::ByValue(_) => 1,
            Input::ByPosition(columns) => *columns,
        }
    }
}

/// The rows of a table whose columns equal one of a set of values.
#[derive(Clone, Debug)]
pub struct Matching {
    pub input: Input,
    pub slot: String,
    from: Vec<String>,
    conditions: Vec<String>,
    /// Repeats a condition in the form that the server can use an index for.
    probe: Option<String>,
}

impl Matching {
    /// Matches `targets`, which are columns of `table`, with values that came from `sources`.
    pub fn new(table: &str, targets: &[KeyColumn], sources: &[KeyColumn]) -> Matching {
        if let ([target], [source]) = (targets, sources)
            && target.matches_by_text(source)
        {
            // The column's own type lets the server hash the array when there is no index.
            let cast = if target.form == Form::Text {
                "text"
            } else {
                &target.cast
            };
            let is_given = format!("{} = ANY ($1::{cast}[])", target.sql);
            // The server estimates each value that it can see for each partition, which takes ten
            // times as long as the read. It sees none in a CASE, or behind a SELECT.
            let (condition, probe) = match target.probes_partitions {
                true => (
                    format!("CASE WHEN {is_given} THEN true END"),
                    Some(format!(
                        "{} = ANY ((SELECT $1::{cast}[])::{cast}[])",
                        target.sql
                    )),
                ),
                false => (is_given, None),
            };
            return Matching {
                input: Input::ByValue(target.form),
                slot: target.sql.clone(),
                from: vec![table.to_owned()],
                conditions: vec![condition],
                probe,
            };
        }
        let mut from = vec![table.to_owned()];
        let (mut values, mut conditions, mut distinct) = (Vec::new(), Vec::new(), "");
        for (at, (target, source)) in targets.iter().zip(sources).enumerate() {
            let cast = if matches!(source.form, Form::Integer(_)) && target.element.is_none() {
                "int8"
            } else {
                &source.cast
            };
            let collate = source
                .loose_collation
                .as_ref()
                .map_or(String::new(), |name| format!(" COLLATE {name}"));
            let (mut value, given) = (format!("v{at}::{cast}"), format!("pg2s_value{at}"));
            let mut condition = format!("{} = {given}{collate}", target.sql);
            match (target.element, source.element) {
                (None, Some(_)) => (value, distinct) = (format!("unnest({value})"), "DISTINCT "),
                (Some(element), None) if target.inverted_index && element == source.type_oid => {
                    condition = format!("{} @> ARRAY[{given}]", target.sql);
                }
                (Some(_), None) => {
                    from.push(format!(
                        "LATERAL (SELECT DISTINCT unnest({})) pg2s_members{at} (pg2s_member{at})",
                        target.sql
                    ));
                    condition = format!("pg2s_member{at} = {given}{collate}");
                }
                _ => {}
            }
            values.push(format!("{value} AS {given}"));
            conditions.push(condition);
        }
        let each =
            |item: fn(usize) -> String| (0..targets.len()).map(item).collect::<Vec<_>>().join(", ");
        from.push(format!(
            "(SELECT {distinct}n AS pg2s_slot, {} FROM unnest({}) WITH ORDINALITY given ({}, n)) pg2s_given",
            values.join(", "),
            each(|at| format!("${}::text[]", at + 1)),
            each(|at| format!("v{at}")),
        ));
        Matching {
            input: Input::ByPosition(targets.len()),
            slot: "pg2s_slot".to_owned(),
            from,
            conditions,
            probe: None,
        }
    }

    /// Goes on from these rows of a link table, by its `links`, to the rows of `table`.
    pub fn through(self, links: &[KeyColumn], table: &str, targets: &[KeyColumn]) -> Matching {
        let ends = links
            .iter()
            .enumerate()
            .map(|(at, link)| format!("{} AS pg2s_link{at}", link.sql));
        let inner = self.select(
            &[format!("{} AS pg2s_linked", self.slot)]
                .into_iter()
                .chain(ends)
                .collect::<Vec<_>>(),
        );
        let joins = targets
            .iter()
            .enumerate()
            .map(|(at, target)| format!("{} = pg2s_link{at}", target.sql));
        Matching {
            input: self.input,
            slot: "pg2s_linked".to_owned(),
            from: vec![table.to_owned(), format!("({inner}) pg2s_links")],
            conditions: joins.collect(),
            probe: None,
        }
    }

    pub fn pinned(mut self, pins: &[Pin]) -> Matching {
        self.conditions
            .extend(pins.iter().map(|pin| pin.sql.clone()));
        self
    }

    /// The filter sees only rows that joined. Left to itself the server may run it over the whole
    /// table, where one row that it fails on would cost every document.
    pub fn filtered(mut self, filter: Option<&str>) -> Matching {
        let joined = self.conditions.join(" AND ");
        self.conditions.extend(
            filter.map(|filter| format!("CASE WHEN {joined} THEN {} END", enclosed(filter))),
        );
        self
    }

    fn select(&self, list: &[String]) -> String {
        format!(
            "SELECT {} FROM {} WHERE {}",
            list.join(", "),
            self.from.join(", "),
            self.all_conditions().join(" AND ")
        )
    }

    fn all_conditions(&self) -> Vec<String> {
        Vec::from_iter(self.conditions.iter().chain(&self.probe).cloned())
    }

    /// Output names are our own, so that a name in `order_by` always means the table's column.
    fn outputs(cells: &[String]) -> Vec<String> {
        cells
            .iter()
            .enumerate()
            .map(|(at, cell)| format!("{cell} AS pg2s_{at}"))
            .collect()
    }

    /// The `cells`, of which the first is the slot, in `order`, at most `limit` rows to a slot.
    pub fn read(&self, cells: &[String], order: &[String], limit: Option<u32>) -> Query {
        let (mut outputs, order) = (Matching::outputs(cells), order.join("\n, "));
        let sql = match limit {
            None if order.is_empty() => self.select(&outputs),
            None => format!("{} ORDER BY {order}\n", self.select(&outputs)),
            Some(limit) => {
                let order = if order.is_empty() {
                    order
                } else {
                    format!(" ORDER BY {order}\n")
                };
                outputs.push(format!(
                    "row_number() OVER (PARTITION BY {}{order}) AS pg2s_rank",
                    self.slot
                ));
                format!(
                    "SELECT * FROM ({}) ranked WHERE pg2s_rank <= {limit} ORDER BY pg2s_rank",
                    self.select(&outputs)
                )
            }
        };
        Query {
            sql,
            input: self.input.clone(),
            of_no_rows: None,
        }
    }

    /// A row for each slot that has any.
    pub fn aggregate(&self, table: &str, cells: &[String]) -> Query {
        Query {
            sql: format!("{} GROUP BY 1", self.select(&Matching::outputs(cells))),
            input: self.input.clone(),
            of_no_rows: Some(format!(
                "SELECT NULL, {} FROM {table} WHERE false GROUP BY ()",
                cells[1..].join(", ")
            )),
        }
    }

    pub fn lookup(&self, wanted: &[KeyColumn]) -> Lookup {
        Lookup::new(
            Some(self.input.clone()),
            &self.from,
            &self.all_conditions(),
            wanted,
        )
    }
}

/// The `wanted` columns of the rows of `table` whose `parent` columns equal one of a set of `child`
/// values, or the `child` columns of a row that is found so. `UNION` ends every cycle.
pub fn closure(
    table: &str,
    parent: &[KeyColumn],
    child: &[KeyColumn],
    wanted: &[KeyColumn],
) -> Lookup {
    let mut cells = Vec::from_iter(child.iter().chain(wanted).map(|column| column.sql.clone()));
    cells.extend(
        wanted
            .iter()
            .filter(|column| column.counts_spelling)
            .map(KeyColumn::spelling),
    );
    let names = Vec::from_iter((0..cells.len()).map(|at| format!("pg2s_walked{at}")));
    let joins = parent.iter().zip(&names);
    let joins = Vec::from_iter(joins.map(|(column, name)| format!("{} = {name}", column.sql)));
    let first = Matching::new(table, parent, child);
    let walk = format!(
        "(WITH RECURSIVE pg2s_walk ({}) AS ({} UNION SELECT {} FROM {table}, pg2s_walk WHERE {}) TABLE pg2s_walk) pg2s_reached",
        names.join(", "),
        first.select(&cells),
        cells.join(", "),
        joins.join(" AND ")
    );
    let walked = |(column, name): (&KeyColumn, &String)| KeyColumn {
        sql: name.clone(),
        ..column.clone()
    };
    let wanted = Vec::from_iter(wanted.iter().zip(&names[child.len()..]).map(walked));
    Lookup::new(Some(first.input), &[walk], &[], &wanted)
}

#[derive(Clone, Debug, Default)]
pub struct Query {
    pub sql: String,
    pub input: Input,
    /// The aggregates of no rows, under a null slot. It runs only for a parent that needs it,
    /// because it may fail, as by dividing by `count(*)`.
    pub of_no_rows: Option<String>,
}

/// Finds the values of some columns, a page at a time. The page's size is appended as a `LIMIT`.
#[derive(Clone, Debug, Default)]
pub struct Lookup {
    /// Absent when the whole table is scanned.
    pub input: Option<Input>,
    pub forms: Vec<Form>,
    /// In no order, which is cheapest when one page holds everything.
    pub any: String,
    pub first: String,
    /// Takes the last value of the page before as one more parameter, a text array.
    pub next: String,
}

impl Lookup {
    pub fn scan(table: &str, filter: Option<&str>, wanted: &[KeyColumn]) -> Lookup {
        let conditions = Vec::from_iter(filter.map(enclosed));
        Lookup::new(None, &[table.to_owned()], &conditions, wanted)
    }

    fn new(
        input: Option<Input>,
        from: &[String],
        conditions: &[String],
        wanted: &[KeyColumn],
    ) -> Lookup {
        let each = |item: &dyn Fn(usize, &KeyColumn) -> String| -> Vec<String> {
            wanted
                .iter()
                .enumerate()
                .map(|(at, column)| item(at, column))
                .collect()
        };
        let present = each(&|_, column| format!("{} IS NOT NULL", column.sql));
        let any = format!(
            "SELECT {} FROM {} WHERE {}",
            each(&|at, column| format!("{} AS pg2s_{at}", column.select())).join(", "),
            from.join(", "),
            [conditions, &present].concat().join(" AND ")
        );
        let cursor = input.as_ref().map_or(0, Input::parameters) + 1;
        let given = |at: usize| format!("(${cursor}::text[])[{}]", at + 1);
        let mut order = each(&|_, column| column.sql.clone());
        let mut last = each(&|at, column| format!("{}::{}", given(at), column.cast));
        // Or a page that ends on `1.0` would skip `1.00`.
        for (at, column) in wanted
            .iter()
            .enumerate()
            .filter(|(_, column)| column.counts_spelling)
        {
            order.push(column.spelling());
            last.push(given(at));
        }
        let (order, last) = (order.join(", "), last.join(", "));
        Lookup {
            input,
            forms: wanted.iter().map(|column| column.form).collect(),
            first: format!("{any} ORDER BY {order}"),
            next: format!("{any} AND ({order}) > ({last}) ORDER BY {order}"),
            any,
        }
    }
}

/// A version of a query that reads no row, but fails for its names, types or privileges.
pub fn for_no_rows(sql: &str) -> String {
    format!("SELECT * FROM {} probe LIMIT 0", enclosed(sql))
}

/// The user's SQL in parentheses; the line break ends any comment that it finishes with.
pub fn enclosed(sql: &str) -> String {
    format!("({sql}\n)")
}
