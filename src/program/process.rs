//! One running program, and the exchange of lines with it.

use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{fmt, io};

use serde::de::IgnoredAny;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

use crate::json::write_text;
use crate::transform::{Answer, Call, Rejection};

/// The engines take no larger request.
const MOST_LINE_BYTES: u64 = 100 << 20;
const PIPE_BYTES: usize = 64 << 10;
/// A program may load a model before its first answer.
pub const START_ALLOWANCE: u32 = 4;
/// How long a new program is watched for lines beyond its first answers.
const PROBATION: Duration = Duration::from_millis(50);

/// Why a process can no longer be used.
#[derive(Debug)]
pub enum Fault {
    Ended(Option<ExitStatus>),
    Silent(Duration),
    /// The start of a line that is no answer.
    Garbled(String),
    TooLong,
    Surplus,
}

/// Says nothing of what the program wrote, which may come from a row.
impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fault::Ended(Some(status)) => write!(out, "ended ({status})"),
            Fault::Ended(None) => write!(out, "closed its output"),
            Fault::Silent(time) => write!(out, "gave no answer in {time:?}"),
            Fault::Garbled(_) => write!(out, "wrote a line that is not a JSON object or null"),
            Fault::TooLong => write!(out, "wrote a line of over {} MiB", MOST_LINE_BYTES >> 20),
            Fault::Surplus => write!(out, "wrote more lines than it was sent"),
        }
    }
}

impl Fault {
    pub fn fix(&self) -> &'static str {
        match self {
            Fault::Ended(_) => {
                "it must run until its input ends; see what it wrote to standard error"
            }
            Fault::Silent(_) => "it must answer every line, and flush its output after each",
            Fault::Garbled(_) | Fault::TooLong | Fault::Surplus => {
                "it must answer each line with one line of JSON, and print all else to standard error"
            }
        }
    }
}

pub struct Process {
    input: BufWriter<ChildStdin>,
    output: Output,
    /// Whether it has answered a document.
    pub proven: bool,
    _warden: Option<Child>,
}

struct Output {
    child: Child,
    pipe: BufReader<ChildStdout>,
    /// The plugin host can also answer `[summary, detail]`.
    may_reject: bool,
}

impl Process {
    pub fn spawn(mut command: Command, may_reject: bool) -> io::Result<Process> {
        // A process group of its own keeps a terminal's Ctrl-C from the program while we drain.
        let warden = spawn_warden().ok();
        let group = warden.as_ref().and_then(Child::id).unwrap_or(0);
        let mut child = command
            .env("PYTHONUNBUFFERED", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(group.cast_signed())
            .kill_on_drop(true)
            .spawn()?;
        let input = child.stdin.take().expect("stdin is piped");
        let pipe = child.stdout.take().expect("stdout is piped");
        Ok(Process {
            input: BufWriter::with_capacity(PIPE_BYTES, input),
            output: Output {
                child,
                pipe: BufReader::with_capacity(PIPE_BYTES, pipe),
                may_reject,
            },
            proven: false,
            _warden: warden,
        })
    }

    /// One answer for each call, or none: after a fault, earlier lines may be out of step too.
    pub async fn exchange(
        &mut self,
        calls: &[Call],
        patience: Duration,
    ) -> Result<Vec<Answer>, Fault> {
        self.expect_quiet(Duration::ZERO).await?;
        let (output, proven) = (&mut self.output, self.proven);
        let receive = async {
            let mut answers = Vec::with_capacity(calls.len());
            while answers.len() < calls.len() {
                let starting = !proven && answers.is_empty();
                let allowance = if starting { START_ALLOWANCE } else { 1 };
                let line = output.line(patience * allowance).await?;
                answers.push(output.answer(line)?);
            }
            Ok(answers)
        };
        let mut sent = false;
        let send = async {
            // Why a pipe broke shows on the reading side.
            sent = send(&mut self.input, calls).await.is_ok();
            std::future::pending().await
        };
        let answers = tokio::select! {
            biased;
            never = send => never,
            answers = receive => answers?,
        };
        let watch = if proven { Duration::ZERO } else { PROBATION };
        match self.expect_quiet(watch).await {
            Err(Fault::Surplus) => return Err(Fault::Surplus),
            _ if !sent => return Err(Fault::Surplus),
            _ => self.proven = true,
        }
        Ok(answers)
    }

    /// Fails if the program writes or ends within `time`.
    pub async fn expect_quiet(&mut self, time: Duration) -> Result<(), Fault> {
        let ready = self.output.pipe.fill_buf();
        let ready = match time.is_zero() {
            true => futures_util::FutureExt::now_or_never(ready),
            false => timeout(time, ready).await.ok(),
        };
        match ready {
            None => Ok(()),
            Some(Ok([_, ..])) => Err(Fault::Surplus),
            Some(_) => Err(self.output.ended().await),
        }
    }

    pub async fn line(&mut self, patience: Duration) -> Result<Vec<u8>, Fault> {
        self.output.line(patience).await
    }
}

impl Output {
    async fn line(&mut self, patience: Duration) -> Result<Vec<u8>, Fault> {
        let mut line = Vec::new();
        let mut bounded = (&mut self.pipe).take(MOST_LINE_BYTES);
        match timeout(patience, bounded.read_until(b'\n', &mut line)).await {
            Err(_) => Err(Fault::Silent(patience)),
            Ok(_) if line.ends_with(b"\n") => Ok(line),
            Ok(_) if bounded.limit() == 0 => Err(Fault::TooLong),
            Ok(_) => Err(self.ended().await),
        }
    }

    fn answer(&self, line: Vec<u8>) -> Result<Answer, Fault> {
        let text = str::from_utf8(line.trim_ascii()).unwrap_or_default();
        if text == "null" {
            Ok(Answer::Dropped)
        } else if text.starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok() {
            Ok(Answer::Document(text.to_owned()))
        } else if self.may_reject
            && let Ok((summary, detail)) = serde_json::from_str(text)
        {
            Ok(Answer::Rejected(Rejection { summary, detail }))
        } else {
            let start = String::from_utf8_lossy(&line[..line.len().min(200)]);
            Err(Fault::Garbled(start.trim_end().to_owned()))
        }
    }

    async fn ended(&mut self) -> Fault {
        let status = timeout(Duration::from_secs(1), self.child.wait()).await;
        Fault::Ended(status.ok().and_then(Result::ok))
    }
}

async fn send(input: &mut BufWriter<ChildStdin>, calls: &[Call]) -> io::Result<()> {
    let mut head = Vec::new();
    for call in calls {
        head.clear();
        head.extend_from_slice(br#"{"_id":"#);
        write_text(&call.id, &mut head);
        head.extend_from_slice(br#","_index":"#);
        write_text(&call.index, &mut head);
        head.extend_from_slice(br#","doc":"#);
        for part in [&head[..], &call.document, b"}\n"] {
            input.write_all(part).await?;
        }
    }
    input.flush().await
}

/// Leads the program's process group, and kills the group when our end of its input closes.
///
/// That happens on drop and however we die, so neither a hung program nor its children outlive us.
fn spawn_warden() -> io::Result<Child> {
    Command::new("/bin/sh")
        .args(["-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
}
