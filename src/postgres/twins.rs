//! Spares the server the questions that it has answered for another tenant with the same tables.

use std::collections::HashMap;

use postgres_protocol::escape::escape_identifier;

use crate::plan::catalog::{Catalog, Questions};
use crate::schema::Entry;

#[derive(Default)]
pub struct Twins {
    /// By the tenant's tables, and the statement less its schema.
    asked: HashMap<(String, String), String>,
    /// Each statement that waits for the answer to another.
    waiting: Vec<(String, String)>,
    /// A refusal may be one tenant's alone, so after one each asks for itself.
    has_refusal: bool,
}

impl Twins {
    /// Takes out the questions of `entry` that another tenant is asking.
    pub fn share(&mut self, entry: &Entry, catalog: &Catalog, questions: &mut Questions) {
        let Some(tenancy) = entry
            .tenancy
            .as_ref()
            .filter(|_| !self.has_refusal && !questions.is_empty())
        else {
            return;
        };
        let shape = format!("{} {}", entry.place, shape(catalog, &tenancy.schema));
        let prefix = format!("{}.", escape_identifier(&tenancy.schema));
        questions.statements.retain(|sql| {
            let alike = (shape.clone(), sql.replace(&prefix, "\0"));
            let first = self.asked.entry(alike).or_insert_with(|| sql.clone());
            let is_first = first == sql;
            self.waiting
                .extend((!is_first).then(|| (sql.clone(), first.clone())));
            is_first
        });
    }

    pub fn pass_on_answers(&mut self, catalog: &mut Catalog) {
        self.asked.clear();
        for (sql, first) in self.waiting.drain(..) {
            match catalog.statements.get(&first).cloned() {
                Some(answer @ Ok(_)) => drop(catalog.statements.insert(sql, answer)),
                _ => self.has_refusal = true,
            }
        }
    }
}

/// All about a schema's tables that decides whether the server takes a statement, and its types.
fn shape(catalog: &Catalog, schema: &str) -> String {
    let own = catalog.relations.values().filter(|it| it.schema == schema);
    let described = own.map(|it| {
        let columns = it
            .columns
            .iter()
            .map(|it| (&it.name, it.type_oid, it.modifier, &it.loose_collation));
        let view = it.is_view().then_some(it.oid);
        format!(
            "{:?}",
            (
                &it.name,
                view,
                it.readable,
                it.rows_hidden,
                Vec::from_iter(columns)
            )
        )
    });
    let mut described = Vec::from_iter(described);
    described.sort_unstable();
    described.concat()
}
