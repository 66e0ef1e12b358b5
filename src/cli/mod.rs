//! The program: reads its arguments and settings, runs one command, and shows the result.

mod args;
mod init;
mod listener;
mod metrics;
mod preview;
mod process;
mod progress;
mod report;
mod terminal;
mod usage;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::CommandFactory;
use futures_util::future::try_join_all;

use crate::commands::check::{self, Purpose};
use crate::commands::run::{self, Daemon};
use crate::commands::{
    SchemaFile, SchemaLocation, bootstrap, contents, promote, status, teardown, verify,
};
use crate::problem::Problem;
use crate::schema::Source;
use crate::search::Cluster;
use crate::search::state::Work;
use crate::settings::{self, Secret, Settings};
use crate::sync::session::survey::Assignment;
use crate::sync::{Deployment, Error, patiently};
use args::{Arguments, Command};
use terminal::{print, print_json, print_problems};

const BAD_USAGE: u8 = 2;
/// Long enough for a hiccup, and short enough that a wrong address is told at once.
const PREFLIGHT_PATIENCE: Duration = Duration::from_secs(2);
const LISTED_REJECTIONS: usize = 100;

/// Whether the command found all well. It has already said what it found.
type Verdict = Result<bool, Error>;

pub fn main() -> ExitCode {
    let no_source = Source {
        name: String::new(),
        text: String::new(),
    };
    let fail = |problems: &[Problem], code: ExitCode| {
        print_problems(&no_source, problems);
        code
    };
    let from_dotenv = settings::load_dotenv();
    let mut arguments = usage::parse();
    if let Some(problem) = usage::lacking_mode(&arguments) {
        return fail(&[problem], BAD_USAGE.into());
    }
    match arguments.command {
        Some(Command::JsonSchema) => print_json(&crate::transform::schema_file_json_schema()),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "pg2search", &mut script);
            print(String::from_utf8_lossy(&script).trim_end());
        }
        _ => {
            let loaded = from_dotenv.map_err(|problem| vec![problem]);
            let settings = match loaded.and_then(|names| Settings::load(&arguments.flags, &names)) {
                Ok(settings) => settings,
                Err(problems) => {
                    terminal::start_logging(usage::log_format(&arguments), false);
                    let is_about_a_flag = |problem: &Problem| problem.message.starts_with("--");
                    let code = if problems.iter().any(is_about_a_flag) {
                        BAD_USAGE
                    } else {
                        1
                    };
                    return fail(&problems, code.into());
                }
            };
            terminal::start_logging(settings.log_format, arguments.verbose);
            return match tokio::runtime::Runtime::new() {
                Ok(runtime) => {
                    let code = runtime.block_on(execute(&mut arguments, settings));
                    runtime.shutdown_background();
                    code
                }
                Err(error) => fail(
                    &[Problem::error(format!("cannot start: {error}"))],
                    ExitCode::FAILURE,
                ),
            };
        }
    }
    ExitCode::SUCCESS
}

async fn execute(arguments: &mut Arguments, settings: Settings) -> ExitCode {
    let mut source = Source {
        name: String::new(),
        text: String::new(),
    };
    match dispatch(arguments, settings, &mut source).await {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            print_problems(&source, &error.into_problems());
            ExitCode::FAILURE
        }
    }
}

/// Leaves the schema's text in `source`, so that problems can be shown in their places.
async fn dispatch(
    arguments: &mut Arguments,
    mut settings: Settings,
    source: &mut Source,
) -> Verdict {
    if let Some(Command::Health) = arguments.command {
        return listener::probe(settings.listen)
            .await
            .map(|()| true)
            .map_err(Error::from);
    }
    for (variable, password) in [
        ("PG_PASSWORD", &mut settings.postgres.password),
        ("ELASTICSEARCH_PASSWORD", &mut settings.search.password),
    ] {
        if let Some(supplied) = crate::program::auth_password(variable).await? {
            *password = Some(Secret::new(supplied));
        }
    }
    let deployment = &Deployment::new(settings)?;
    let location = &arguments.schema_url.clone().map_or(
        SchemaLocation::Path(arguments.config.clone()),
        SchemaLocation::Url,
    );
    if let Some(Command::Teardown {
        database: Some(database),
    }) = &arguments.command
    {
        teardown::teardown(deployment, database, None)
            .await?
            .iter()
            .for_each(print);
        return Ok(true);
    }
    if let Some(Command::Studio { http_port }) = arguments.command {
        return run_studio(deployment, location, http_port.unwrap_or(0)).await;
    }
    if let Some(Command::Init(options)) = &arguments.command {
        return init::init(deployment, options, &arguments.config).await;
    }
    *source = match (location.read().await, &arguments.command) {
        (Err(problem), Some(Command::Check { json: true, .. })) => {
            report::check(source, &check::Findings::of(problem), true);
            return Ok(false);
        }
        (Err(problem), Some(Command::Teardown { .. })) => {
            let fix = "name the schema file with -c, or the database with --database";
            return Err(problem.fix(fix).into());
        }
        (read, _) => read?,
    };
    let file = &SchemaFile::parse(source.clone());
    let default = Command::Run {
        once: !arguments.pgsync.daemon,
        watch: false,
        hold: false,
    };
    match arguments.command.take().unwrap_or(default) {
        _ if arguments.pgsync.analyze => analyze(deployment, file).await,
        Command::Run {
            once: true, hold, ..
        } => run_once(deployment, file, hold).await,
        Command::Run {
            once: false,
            watch,
            hold,
        } => run_daemon(deployment, location, file, watch, hold).await,
        Command::Bootstrap {
            teardown: false,
            index,
            take_over,
            hold,
        } => run_bootstrap(deployment, file, &index, take_over, hold).await,
        Command::Promote { index } => {
            let held = promote::held(deployment, file, &index).await?;
            perform(deployment, &held, Work::Promote, false).await
        }
        Command::Bootstrap { teardown: true, .. } | Command::Teardown { .. } => {
            run_teardown(deployment, file).await
        }
        Command::Check {
            sql: true, role, ..
        } => {
            print(crate::commands::setup_script(deployment, file, role.as_deref()).await?);
            Ok(true)
        }
        Command::Check { json, .. } => {
            let findings =
                check::check(deployment, file, &file.assignments(), Purpose::Report).await;
            report::check(&file.source, &findings, json);
            Ok(!findings.has_errors())
        }
        Command::Preview(options) => preview::preview(deployment, file, &options).await,
        Command::Verify {
            index,
            repair,
            json,
        } => run_verify(deployment, file, &index, repair, json).await,
        Command::Status { json, rejected } => {
            let status = status::status(deployment, file, rejected.into()).await?;
            if json {
                print_json(&status)
            } else {
                report::status(&status)
            }
            print_problems(&file.source, &status.problems);
            Ok(status.is_well())
        }
        Command::Health
        | Command::Studio { .. }
        | Command::Init(_)
        | Command::JsonSchema
        | Command::Completions { .. } => {
            unreachable!("these need no schema file")
        }
    }
}

/// Shows the warnings, and fails on errors.
async fn preflight(
    deployment: &Deployment,
    file: &SchemaFile,
    purpose: Purpose,
) -> Result<(), Error> {
    print_problems(
        &file.source,
        &check::before_start(deployment, file, purpose, PREFLIGHT_PATIENCE).await?,
    );
    Ok(())
}

async fn run_once(deployment: &Arc<Deployment>, file: &SchemaFile, hold: bool) -> Verdict {
    preflight(deployment, file, Purpose::Follow { hold }).await?;
    progress::shown_while(
        deployment,
        run::once(deployment, file, hold, &process::stop_on_signal()?),
    )
    .await?;
    Ok(true)
}

async fn run_daemon(
    deployment: &Arc<Deployment>,
    location: &SchemaLocation,
    file: &SchemaFile,
    watch: bool,
    hold: bool,
) -> Verdict {
    let daemon = Daemon::new(deployment, location, hold, &process::stop_on_signal()?);
    process::reload_on_signal(daemon.reloader())?;
    if let Some(address) = deployment.settings.listen {
        listener::start(address, deployment.clone()).await?;
    }
    if watch {
        tokio::spawn(run::watch(
            location.clone(),
            file.source.clone(),
            daemon.reloader(),
        ));
    }
    tokio::spawn(process::notify_systemd(deployment.clone()));
    progress::shown_while(deployment, daemon.run(file)).await?;
    Ok(true)
}

async fn run_bootstrap(
    deployment: &Arc<Deployment>,
    file: &SchemaFile,
    indices: &[String],
    take_over: bool,
    hold: bool,
) -> Verdict {
    preflight(deployment, file, Purpose::Bootstrap { take_over, hold }).await?;
    let work = if take_over {
        Work::TakeOver
    } else {
        Work::Rebuild
    };
    perform(deployment, &file.select(indices)?, work, hold).await?;
    if hold {
        let indices = status::status(deployment, file, 0)
            .await?
            .indices
            .into_iter();
        let held = indices.filter(|index| index.state == status::State::Held);
        held.filter_map(|index| index.reason).for_each(print);
    }
    Ok(true)
}

/// Has the work done, and tells what each index then holds.
async fn perform(
    deployment: &Arc<Deployment>,
    selected: &[(Assignment, Vec<String>)],
    work: Work,
    hold: bool,
) -> Verdict {
    let stop = process::stop_on_signal()?;
    progress::shown_while(
        deployment,
        bootstrap::perform(deployment, selected, work, hold, &stop),
    )
    .await?;
    let cluster = patiently(|| Cluster::connect(&deployment.client)).await?;
    for (assignment, indices) in selected {
        let each = indices.iter().map(|index| {
            patiently(|| contents::contents(&cluster, assignment, index, LISTED_REJECTIONS))
        });
        for (index, contents) in indices.iter().zip(try_join_all(each).await?) {
            report::contents(index, &contents);
        }
    }
    Ok(true)
}

/// Removing needs only the databases' names, so other mistakes in the file do not stop it.
async fn run_teardown(deployment: &Deployment, file: &SchemaFile) -> Verdict {
    let mut problems = Vec::new();
    for assignment in file.with_entries()?.assignments() {
        match teardown::teardown(deployment, &assignment.database, Some(&assignment)).await {
            Ok(done) => done.iter().for_each(print),
            Err(error) => problems.extend(error.into_problems()),
        }
    }
    if file.lacks_entries() {
        problems.extend(file.problems.iter().cloned());
        problems.push(
            Problem::error("an entry cannot be read, so its database may still have a slot")
                .fix("correct it, or name its database with --database"),
        );
    }
    print_problems(&file.source, &problems);
    Ok(problems.is_empty())
}

async fn run_studio(deployment: &Arc<Deployment>, location: &SchemaLocation, port: u16) -> Verdict {
    let SchemaLocation::Path(path) = location else {
        let problem = Problem::error("the studio edits a file, and cannot save to a URL");
        return Err(problem
            .fix("download the schema, and name it with -c")
            .into());
    };
    let announce = |address: &str| {
        tracing::info!(
            "editing {}: open this address in a browser, and press Ctrl+C here to stop",
            path.display()
        );
        print(address);
    };
    crate::studio::serve(deployment, path, port, process::stop_on_signal()?, announce).await?;
    Ok(true)
}

async fn run_verify(
    deployment: &Arc<Deployment>,
    file: &SchemaFile,
    indices: &[String],
    repair: bool,
    json: bool,
) -> Verdict {
    let (mut found, mut remaining) = (Vec::new(), Vec::new());
    for (assignment, indices) in file.sound()?.select(indices)? {
        let drifts = verify::verify(deployment, &assignment, &indices).await?;
        let drifted: Vec<String> = drifts
            .iter()
            .filter(|drift| drift.is_drifted())
            .map(|drift| drift.index.clone())
            .collect();
        if repair && !drifted.is_empty() {
            // A repair with an edited file applies the edit.
            preflight(deployment, file, Purpose::Follow { hold: false }).await?;
            let (selected, stop) = (
                [(assignment.clone(), drifted.clone())],
                tokio_util::sync::CancellationToken::new(),
            );
            progress::shown_while(
                deployment,
                bootstrap::perform(deployment, &selected, Work::Repair, false, &stop),
            )
            .await?;
            remaining.extend(verify::verify(deployment, &assignment, &drifted).await?);
        }
        found.extend(drifts);
    }
    let is_drifted = if repair { &remaining } else { &found }
        .iter()
        .any(verify::Drift::is_drifted);
    report::verify(&found, repair.then_some(&remaining), is_drifted, json);
    Ok(!is_drifted)
}

async fn analyze(deployment: &Deployment, file: &SchemaFile) -> Verdict {
    let mut advice = Vec::new();
    for entry in &file.sound()?.entries {
        let problems = crate::commands::preview::Preview::open(deployment, entry, None)
            .await?
            .problems;
        advice.extend(problems.into_iter().filter(|problem| {
            problem
                .fix
                .as_ref()
                .is_some_and(|fix| fix.starts_with("CREATE INDEX"))
        }));
    }
    if advice.is_empty() {
        print("every join column has an index");
    }
    advice.iter().for_each(|problem| {
        print(format!(
            "-- {}\n{}",
            problem.message,
            problem.fix.as_deref().unwrap_or_default()
        ))
    });
    Ok(true)
}
