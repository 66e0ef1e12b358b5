//! The documents of an index as one nested SQL query, written from the documented format.

use super::tables::ROWS;
use super::tree::{Child, Form, Id, Index, Join, Model, Node};

/// Stands for a value whose SQL fails. A document that has it anywhere is rejected.
const FAILURE: &str = "it fails";

/// The id of a root row.
pub fn id(model: &Model, index: &Index) -> String {
    if let Some(Id { prefix, columns }) = &index.id {
        return format!("('{prefix}' || {})", columns.join(" || '-' || "));
    }
    let mut key = model.tables[index.root.table].key_columns();
    key.sort();
    format!("concat_ws('|', {})", key.join(", "))
}

/// A query for `_id`, the document and the routing value.
pub fn documents(model: &Model, index: &Index) -> String {
    let (table, id) = (&model.tables[index.root.table], id(model, index));
    let mut query = format!(
        "SELECT id, doc FROM (
             SELECT {id} AS id, {} AS doc, n, count(*) OVER (PARTITION BY {id}) AS sharers FROM {} r0 WHERE {}) built
         WHERE id IS NOT NULL AND sharers = 1 AND doc::text NOT LIKE '%{FAILURE}%' AND {}",
        object(model, &index.root, 0),
        table.name,
        passes(model, &index.root, 0),
        if index.filtered { "n > 2" } else { "true" },
    );
    if let Some(label) = &index.exploded {
        query = format!(
            "SELECT id || '|' || position AS id, item || jsonb_build_object('shard', doc->'shard') AS doc
             FROM ({query}) whole, jsonb_array_elements(nullif(doc->'{label}', 'null')) WITH ORDINALITY items (item, position)"
        );
    }
    let routing = if index.routed {
        "doc->>'shard'"
    } else {
        "NULL::text"
    };
    format!("SELECT id, doc, {routing} AS routing FROM ({query}) documents")
}

/// The object for the row that has the alias `r<depth>`.
fn object(model: &Model, node: &Node, depth: usize) -> String {
    let columns = node
        .columns
        .iter()
        .map(|column| format!("'{column}', r{depth}.{column}"));
    let whole = node.fallible.then(|| {
        format!("'whole', CASE r{depth}.ratio WHEN 'NaN' THEN '\"{FAILURE}\"' ELSE to_jsonb(round(r{depth}.ratio)) END")
    });
    let notes = node
        .has_notes
        .then(|| format!("'notes', r{depth}.notes::text"));
    let children = node
        .children
        .iter()
        .map(|child| format!("'{}', ({})", child.label, field(model, child, depth + 1)));
    format!(
        "jsonb_build_object({})",
        columns
            .chain(whole)
            .chain(notes)
            .chain(children)
            .collect::<Vec<_>>()
            .join(", ")
    )
}

/// Whether the row that has the alias `r<depth>` meets its condition, and has its required children.
fn passes(model: &Model, node: &Node, depth: usize) -> String {
    let required = node.children.iter().filter(|child| child.required);
    let required =
        required.map(|child| format!(" AND EXISTS (SELECT {})", rows(model, child, depth + 1)));
    format!(
        "({}){}",
        node.condition.unwrap_or("true"),
        String::from_iter(required)
    )
}

/// `FROM` and `WHERE` for a child's rows. Those of a recursive child have their `steps` from the parent.
fn rows(model: &Model, child: &Child, depth: usize) -> String {
    let (row, above) = (format!("r{depth}"), format!("r{}", depth - 1));
    let table = &model.tables[child.node.table];
    let (from, passes) = (
        format!("FROM {} {row}", table.name),
        passes(model, &child.node, depth),
    );
    let key = of(&row, &table.key_columns());
    match &child.join {
        Join::Columns {
            parent, child: own, ..
        } if child.recursive => {
            let numbered = |name: &str, count: usize| {
                Vec::from_iter((0..count).map(|at| format!("{name}{at}"))).join(", ")
            };
            let (at, on) = (
                numbered("at", table.key().0.len()),
                numbered("via", parent.len()),
            );
            let (cells, own) = (format!("{key}, {}", of(&row, parent)), of(&row, own));
            format!(
                "{from} JOIN (WITH RECURSIVE walk{depth} ({at}, {on}, steps) AS (
                     SELECT {cells}, 1 {from} WHERE ({own}) = ({}) AND {passes}
                     UNION SELECT {cells}, steps + 1 {from}, walk{depth} WHERE ({own}) = ({on}) AND {passes} AND steps < {ROWS})
                   SELECT {at}, min(steps) AS steps FROM walk{depth} GROUP BY {at}) reached ON ({key}) = ({at})
                 WHERE ({key}) <> ({})",
                of(&above, parent),
                of(&above, &table.key_columns()),
            )
        }
        Join::Columns { parent, child, .. } => {
            format!(
                "{from} WHERE ({}) = ({}) AND {passes}",
                of(&row, child),
                of(&above, parent)
            )
        }
        Join::Array(column) => format!("{from} WHERE {key} = ANY ({above}.{column}) AND {passes}"),
        Join::Through(link) => format!(
            "{from}, LATERAL (SELECT FROM {} link WHERE ({}) = ({}) AND ({}) = ({}) AND ({})) links WHERE {passes}",
            model.tables[link.table].name,
            of("link", &link.up[0]),
            of(&above, &link.up[1]),
            of("link", &link.down[0]),
            of(&row, &link.down[1]),
            link.condition.unwrap_or("true"),
        ),
    }
}

fn field(model: &Model, child: &Child, depth: usize) -> String {
    let (row, rows) = (format!("r{depth}"), rows(model, child, depth));
    let key = of(&row, &model.tables[child.node.table].key_columns());
    let value = match child.scalar {
        true => format!("{row}.{}", child.node.columns[0]),
        false => object(model, &child.node, depth),
    };
    let nearest = if child.recursive { "steps, " } else { "" };
    match child.form {
        Form::One if !child.recursive => format!("SELECT {value} {rows} ORDER BY {key} LIMIT 1"),
        Form::One | Form::Many => {
            format!("SELECT jsonb_agg({value} ORDER BY {nearest}{key}) {rows}")
        }
        Form::Top => format!(
            "SELECT to_jsonb(nullif(ARRAY(SELECT {value} {rows} ORDER BY {nearest}{row}.n DESC, {key} LIMIT 2), '{{}}'))"
        ),
        Form::Aggregate => {
            format!("SELECT jsonb_build_object('count', count(*), 'total', sum(amount)) {rows}")
        }
    }
}

fn of(alias: &str, columns: &[String]) -> String {
    let qualified: Vec<_> = columns
        .iter()
        .map(|column| format!("{alias}.{column}"))
        .collect();
    qualified.join(", ")
}
