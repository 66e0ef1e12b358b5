//! Tells what `init` wrote, and what to do next.

use std::path::Path;

use super::IsWell;
use super::args::{DEFAULT_FILE, InitOptions};
use super::terminal::{plain, print};
use crate::commands::init::{self, Wanted};
use crate::sync::Deployment;

pub async fn init(deployment: &Deployment, options: &InitOptions, path: &Path) -> IsWell {
    let wanted = Wanted {
        table: &options.table,
        database: options.database.as_deref(),
        index: options.index.as_deref(),
        depth: options.depth,
        like: options.like.as_deref(),
        nested: options.nested,
    };
    let written = init::init(deployment, &wanted, path).await?;
    let (file, index) = (path.display(), &written.index);
    print(format!("Wrote {file}, for the index {index:?}."));
    let children = written.children.join(", ");
    let children = (!children.is_empty()).then(|| format!("children: {children}"));
    for remark in children.iter().chain(&written.remarks) {
        print(format!("  {}", plain(remark)));
    }
    let flag = match path == Path::new(DEFAULT_FILE) {
        true => String::new(),
        false => format!(" -c {file}"),
    };
    print(format!(
        "Next: `pg2search preview{flag}` shows its documents, and `pg2search run{flag}` indexes them."
    ));
    Ok(true)
}
