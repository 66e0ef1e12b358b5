//! Starting the Python host of PGSync's plugins.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use serde::Deserialize;
use tokio::process::Command;

use super::process::{Process, START_ALLOWANCE};
use super::{Launch, PATIENCE};
use crate::problem::Problem;

/// Names the interpreter, for plugins that need a virtual environment.
const INTERPRETER: &str = "PG2SEARCH_PYTHON";

/// The host's first line.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Greeting {
    failures: Vec<String>,
    unknown: Vec<String>,
    known: Vec<String>,
    password: Option<String>,
    raised: Option<String>,
}

/// The password that PGSync's `Auth` plugin gives for `key`, such as `PG_PASSWORD`.
pub async fn auth_password(key: &str) -> Result<Option<String>, Problem> {
    ask_auth(key, Path::new(".")).await
}

pub(super) async fn ask_auth(key: &str, directory: &Path) -> Result<Option<String>, Problem> {
    let python_path = env::var_os("PYTHONPATH").unwrap_or_default();
    let mut roots = env::split_paths(&python_path).chain([PathBuf::new()]);
    if !roots.any(|root| mentions_auth(&directory.join(root).join("plugins"), 8)) {
        return Ok(None);
    }
    let (_, greeting) = start_host("auth", &[key.to_owned()], directory, PATIENCE).await?;
    if let Some(failure) = greeting.failures.first() {
        return Err(load_problem(failure));
    }
    // As in PGSync, a plugin that fails for a key leaves it to the other sources.
    if let Some(exception) = greeting.raised {
        tracing::warn!("the Auth plugin raised {exception} for {key}, so it gives no password");
    }
    Ok(greeting.password)
}

fn mentions_auth(folder: &Path, levels: usize) -> bool {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).any(|path| {
        if path.extension().is_some_and(|extension| extension == "py") {
            let code = fs::read(&path).unwrap_or_default();
            let holds = |word: &[u8; 6]| memchr::memmem::find(&code, word).is_some();
            holds(b"\"Auth\"") || holds(b"'Auth'")
        } else {
            levels > 0 && mentions_auth(&path, levels - 1)
        }
    })
}

/// Fails with at least one problem.
pub(super) async fn start_plugins(
    names: &[String],
    launch: &Launch,
) -> Result<Process, Vec<Problem>> {
    let (process, greeting) = start_host("transform", names, &launch.directory, launch.patience)
        .await
        .map_err(|problem| vec![problem])?;
    let mut problems: Vec<Problem> = greeting.failures.iter().map(|f| load_problem(f)).collect();
    // A module that failed to load may be where the missing names are.
    if problems.is_empty() {
        problems.extend(greeting.unknown.iter().map(|name| {
            Problem::error(format!("no plugin is named {name:?}"))
                .fix("give a subclass of pgsync.plugin.Plugin in the plugins package that name")
                .suggest(name, greeting.known.iter().map(String::as_str))
        }));
    }
    match problems.is_empty() {
        true => Ok(process),
        false => Err(problems),
    }
}

fn load_problem(failure: &str) -> Problem {
    Problem::error(failure).fix(format!(
        "the plugins package must be in the working directory or on PYTHONPATH, \
         and what it imports must be installed for python3, or the Python that {INTERPRETER} names"
    ))
}

async fn start_host(
    mode: &str,
    arguments: &[String],
    directory: &Path,
    patience: Duration,
) -> Result<(Process, Greeting), Problem> {
    let python = env::var_os(INTERPRETER).filter(|name| !name.is_empty());
    let python = python.unwrap_or_else(|| OsString::from("python3"));
    let mut command = Command::new(&python);
    // The source travels in the environment, which keeps it out of process listings.
    command
        .args([
            "-c",
            "import os; exec(os.environ.pop('PG2SEARCH_HOST'))",
            mode,
        ])
        .args(arguments)
        .env("PG2SEARCH_HOST", include_str!("host.py"))
        .current_dir(directory);
    let mut process = Process::spawn(command, true).map_err(|error| {
        Problem::error(format!(
            "plugins need Python, but {python:?} cannot be started: {error}"
        ))
        .fix(format!("install Python 3, or name it in {INTERPRETER}"))
    })?;
    let patience = patience * START_ALLOWANCE;
    let greeting = async {
        loop {
            let line = process.line(patience).await?;
            let json = line.strip_prefix(b"pg2search ");
            if let Some(greeting) = json.and_then(|json| serde_json::from_slice(json).ok()) {
                return Ok(greeting);
            }
        }
    };
    let greeting = greeting.await.map_err(|fault: super::Fault| {
        load_problem(&format!("Python {fault} while loading the plugins"))
    })?;
    Ok((process, greeting))
}
