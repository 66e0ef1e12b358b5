//! The documents of an index as one nested SQL query, written from the documented format.

use super::tree::{Child, Form, Index, Join, Model, Node};

/// Stands for a value whose SQL fails. A document that has it anywhere is rejected.
const FAILURE: &str = "it fails";

/// The id of a root row.
pub fn id(model: &Model, index: &Index) -> String {
    let mut key = model.tables[index.root.table].key_columns();
    key.sort();
    format!("concat_ws('|', {})", key.join(", "))
}

/// A query for `_id`, the document and the routing value.
pub fn documents(model: &Model, index: &Index) -> String {
    let table = &model.tables[index.root.table];
    let mut query = format!(
        "SELECT * FROM (SELECT {} AS id, {} AS doc FROM {} r0 WHERE ({}) AND {}) built
         WHERE doc::text NOT LIKE '%{FAILURE}%'",
        id(model, index),
        object(model, &index.root, 0),
        table.name,
        index.root.condition.unwrap_or("true"),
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
    let children = node.children.iter().map(|child| {
        format!(
            "'{}', ({})",
            child.label,
            field(model, node, child, depth + 1)
        )
    });
    format!(
        "jsonb_build_object({})",
        columns
            .chain(whole)
            .chain(children)
            .collect::<Vec<_>>()
            .join(", ")
    )
}

fn field(model: &Model, parent: &Node, child: &Child, depth: usize) -> String {
    let (row, above) = (format!("r{depth}"), format!("r{}", depth - 1));
    let table = &model.tables[child.node.table];
    let key = of(&row, &table.key_columns());
    let joined = match &child.join {
        Join::Columns { parent, child, .. } => {
            format!("WHERE ({}) = ({})", of(&row, child), of(&above, parent))
        }
        Join::Array(column) => format!("WHERE {key} = ANY ({above}.{column})"),
        Join::Through(through) => {
            let parent = &model.tables[parent.table];
            format!(
                "JOIN {} link ON ({}) = ({key}) WHERE ({}) = ({})",
                model.tables[*through].name,
                of("link", &table.key().columns("down")),
                of("link", &parent.key().columns("up")),
                of(&above, &parent.key_columns()),
            )
        }
    };
    let rows = format!(
        "FROM {} {row} {joined} AND ({})",
        table.name,
        child.node.condition.unwrap_or("true")
    );
    let value = match child.scalar {
        true => format!("{row}.{}", child.node.columns[0]),
        false => object(model, &child.node, depth),
    };
    match child.form {
        Form::One => format!("SELECT {value} {rows} ORDER BY {key} LIMIT 1"),
        Form::Many => format!("SELECT jsonb_agg({value} ORDER BY {key}) {rows}"),
        Form::Top => format!(
            "SELECT to_jsonb(nullif(ARRAY(SELECT {value} {rows} ORDER BY {row}.n DESC, {key} LIMIT 2), '{{}}'))"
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
