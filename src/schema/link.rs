//! A table that links a child to its parent.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(from = "Written")]
pub struct Link {
    pub table: String,
    pub filter: Option<String>,
    /// From the link's columns to the parent's; empty if a foreign key says it.
    pub parent: IndexMap<String, String>,
    /// The same for the child.
    pub child: IndexMap<String, String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
enum Written {
    /// The link table, as `table` or `schema.table`.
    Named(String),
    /// A link table, with a condition or the columns that it joins by.
    Described {
        /// The link table, as `table` or `schema.table`.
        table: String,
        /// An SQL condition on the link table's columns. Other rows link nothing.
        #[serde(rename = "where")]
        filter: Option<String>,
        /// Columns of the link table, each with the column of the parent that it equals.
        #[serde(default)]
        parent: IndexMap<String, String>,
        /// Columns of the link table, each with the column of the child that it equals.
        #[serde(default)]
        child: IndexMap<String, String>,
    },
}

impl From<Written> for Link {
    fn from(written: Written) -> Link {
        match written {
            Written::Named(table) => Link {
                table,
                ..Link::default()
            },
            Written::Described {
                table,
                filter,
                parent,
                child,
            } => Link {
                table,
                filter,
                parent,
                child,
            },
        }
    }
}
