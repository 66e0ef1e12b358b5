//! What our role in the search engine lacks, so that no load is begun that could not be finished.

use std::collections::BTreeSet;

use crate::mapping::Engine;
use crate::problem::Problem;
use crate::search::client::Error;
use crate::search::{Cluster, generation, privileges, template};

/// The privileges that are missing to load and follow `indices`.
pub async fn missing(cluster: &Cluster, indices: &[&str]) -> Result<Vec<Problem>, Error> {
    if indices.is_empty() || !cluster.client.has_credentials() {
        return Ok(Vec::new());
    }
    let role = match cluster.dialect.engine {
        Engine::Elasticsearch => "deploy/elasticsearch-role.json",
        Engine::OpenSearch => "deploy/opensearch-role.json",
    };
    let mut problems = Vec::new();
    let mut lacks = |actions: &[&str], scope: &str| {
        if !actions.is_empty() {
            let actions = actions.join(", ");
            let problem = format!("our role in the search engine lacks {actions} on {scope}");
            problems
                .push(Problem::error(problem).fix(format!("grant it; {role} has a whole role")));
        }
    };
    let hidden = generation::new_name("pg2search");
    lacks(
        &privileges::missing_on_cluster(cluster, &hidden).await?,
        "the cluster",
    );
    lacks(
        &privileges::missing_on_index(cluster, &hidden).await?,
        "\"pg2search-*\"",
    );
    for index in indices {
        let unused = generation::new_name(index);
        let actions = privileges::missing_on_index(cluster, &unused).await?;
        lacks(&actions, &format!("\"{}*\"", generation::stem(index)));
        if actions.is_empty() {
            for alias in aliases_at_swap(cluster, index).await? {
                if !privileges::may_add_alias(cluster, &unused, &alias).await? {
                    lacks(&["indices:admin/aliases"], &format!("the alias {alias:?}"));
                }
            }
        }
    }
    Ok(problems)
}

/// Every alias that a new generation of `index` would be given.
async fn aliases_at_swap(cluster: &Cluster, index: &str) -> Result<BTreeSet<String>, Error> {
    let mut aliases = BTreeSet::from([index.to_owned(), generation::next_alias(index)]);
    let (found, template) = tokio::join!(
        generation::find(cluster, index),
        template::of_index(cluster, index)
    );
    for old in unless_forbidden(found)? {
        aliases.extend(old.users_aliases(index).map(|(alias, _)| alias.clone()));
    }
    let template = unless_forbidden(template)?;
    aliases.extend(
        template["aliases"]
            .as_object()
            .into_iter()
            .flat_map(|all| all.keys().cloned()),
    );
    Ok(aliases)
}

/// The rest of the check makes the same requests, and reports their refusal.
fn unless_forbidden<T: Default>(answer: Result<T, Error>) -> Result<T, Error> {
    match answer {
        Err(error) if error.is_forbidden() => Ok(T::default()),
        answer => answer,
    }
}
