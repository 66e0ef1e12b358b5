//! Standard output for results, and standard error for logs, problems and progress bars.

use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr, stdout};
use std::sync::{LazyLock, OnceLock};

use indicatif::MultiProgress;
use serde::Serialize;
use tracing_subscriber::EnvFilter;

use crate::problem::{Problem, Severity};
use crate::schema::Source;
use crate::settings::LogFormat;

pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static FORMAT: OnceLock<LogFormat> = OnceLock::new();

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub fn logs_as_json() -> bool {
    matches!(FORMAT.get(), Some(LogFormat::Json))
}

/// Writes log lines above the progress bars.
struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        // Losing the reader of our logs is no reason to stop syncing.
        let _ = BARS.suspend(|| stderr().write_all(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn start_logging(format: LogFormat, verbose: bool) {
    FORMAT.get_or_init(|| format);
    // Only our own events: the libraries' debug output quotes requests and credentials.
    let filter = EnvFilter::new(if verbose {
        "pg2search=debug"
    } else {
        "pg2search=info"
    });
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(|| LogWriter);
    match format {
        LogFormat::Json => logs.json().flatten_event(true).init(),
        LogFormat::Text => logs.with_ansi(has_colour(&stderr())).init(),
    }
}

/// Ends the program if the output cannot be written, and quietly if its reader has merely gone.
pub fn written(result: std::io::Result<()>) {
    match result {
        Ok(()) => {}
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => std::process::exit(0),
        Err(error) => {
            let _ = writeln!(stderr(), "cannot write the output: {error}");
            std::process::exit(1);
        }
    }
}

pub fn print(line: impl Display) {
    match writeln!(stdout(), "{line}") {
        // The exit code still has to tell the result.
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {}
        other => written(other),
    }
}

pub fn print_json(value: &impl Serialize) {
    print(serde_json::to_string_pretty(value).expect("reports are plain data"));
}

pub fn print_problems(source: &Source, problems: &[Problem]) {
    if !logs_as_json() {
        let _ = LogWriter.write(source.render(problems, has_colour(&stderr())).as_bytes());
        return;
    }
    let locate = source.locator();
    for problem in problems {
        let line = problem.place.as_ref().and_then(&locate).map(|at| at.line);
        let file = line.map(|_| source.name.as_str());
        match problem.severity {
            Severity::Error => tracing::error!(file, line, "{problem}"),
            Severity::Warning => tracing::warn!(file, line, "{problem}"),
            Severity::Note => tracing::info!(file, line, "{problem}"),
        }
    }
}

/// Text from a row or a server, made safe to show on one line of a terminal.
pub fn plain(text: &str) -> String {
    text.chars()
        .map(|letter| {
            if letter.is_control() {
                letter.escape_default().to_string()
            } else {
                letter.to_string()
            }
        })
        .collect()
}
