//! Reads the stream. Nothing is read ahead of the caller beyond one buffer, so a slow caller
//! holds the server back and costs no memory.

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::ReadHalf;
use tokio::task::AbortHandle;
use tokio::time::Interval;

use super::abridge::{Abridger, MOST_KEPT};
use super::feedback::{self, Feedback};
use crate::postgres::connect::wire::{self, HEADER, Inbox, Socket, Wire};
use crate::postgres::{Error, Lsn};

/// Heartbeats, each of which asks for a reply, that may pass with nothing to read: 30 seconds.
const MOST_SILENT_BEATS: u32 = 6;
const CLOSE_PATIENCE: Duration = Duration::from_secs(3);
const DRAIN_PAUSE: Duration = Duration::from_millis(2);

const COPY_DATA: u8 = b'd';
const COPY_DONE: u8 = b'c';
const COMMAND_COMPLETE: u8 = b'C';
/// A kind, two positions and a time.
const DATA_HEADER: usize = 25;
/// A kind, a position, a time and a flag.
const KEEPALIVE_SIZE: usize = 18;

#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    /// One pgoutput message.
    Data(Bytes),
    /// Every transaction that committed before this position has been sent.
    Keepalive(Lsn),
}

/// Dropping it closes the socket.
pub struct Stream {
    socket: ReadHalf<Box<dyn Socket>>,
    inbox: Inbox,
    /// Present within a huge message, of which the inbox has some later part.
    abridger: Option<Abridger>,
    feedback: Feedback,
    reporter: AbortHandle,
    beats: Interval,
    silent_beats: u32,
}

impl Stream {
    pub(super) fn new(wire: Wire) -> Stream {
        let (socket, outgoing) = tokio::io::split(wire.socket);
        let (feedback, status) = Feedback::new();
        Stream {
            socket,
            inbox: wire.inbox,
            abridger: None,
            feedback,
            // When it cannot write, reading fails too, and that is reported.
            reporter: tokio::spawn(feedback::report(outgoing, status)).abort_handle(),
            beats: feedback::heartbeat(),
            silent_beats: 0,
        }
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Result<Event, Error> {
        loop {
            let Some(frame) = self.take()? else {
                self.fill().await?;
                continue;
            };
            match frame[0] {
                COPY_DATA => return event(frame),
                COPY_DONE | COMMAND_COMPLETE => {
                    return Err(Error::transient("PostgreSQL ended the replication stream"));
                }
                _ => drop(wire::decode(frame)?),
            }
        }
    }

    /// The next message with its header, once all of it is in.
    fn take(&mut self) -> Result<Option<BytesMut>, Error> {
        if self.abridger.is_none()
            && let Some(size) = self.inbox.size().filter(|size| *size > MOST_KEPT)
            && self.inbox.0[0] == COPY_DATA
        {
            self.abridger = Abridger::start(&mut self.inbox.0, HEADER + DATA_HEADER, size);
        }
        let Some(abridger) = &mut self.abridger else {
            return Ok(self.inbox.take());
        };
        let frame = abridger.take(&mut self.inbox.0)?;
        self.abridger.take_if(|_| frame.is_some());
        Ok(frame)
    }

    async fn fill(&mut self) -> Result<(), Error> {
        while self.silent_beats < MOST_SILENT_BEATS {
            tokio::select! {
                biased;
                filled = self.inbox.fill(&mut self.socket) => {
                    self.silent_beats = 0;
                    self.beats.reset();
                    return filled;
                }
                _ = self.beats.tick() => self.silent_beats += 1,
            }
        }
        Err(Error::silent())
    }

    /// Whether [`Stream::next`] has an event to give without waiting.
    pub fn buffered(&self) -> bool {
        self.abridger.is_none() && self.inbox.ready() == Some(COPY_DATA)
    }

    pub fn feedback(&self) -> Feedback {
        self.feedback.clone()
    }

    /// Delivers the last confirmation, and waits briefly for the server to hang up, which it does
    /// after taking that and releasing the slot.
    pub async fn close(mut self) {
        self.feedback.finish();
        let drain = async {
            while self.inbox.fill(&mut self.socket).await.is_ok() {
                self.inbox.0.clear();
                // Within a large transaction the server listens only when it cannot send.
                tokio::time::sleep(DRAIN_PAUSE).await;
            }
        };
        let _ = tokio::time::timeout(CLOSE_PATIENCE, drain).await;
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.reporter.abort();
    }
}

fn event(mut frame: BytesMut) -> Result<Event, Error> {
    frame.advance(HEADER);
    match frame.first() {
        Some(b'w') if frame.len() >= DATA_HEADER => {
            frame.advance(DATA_HEADER);
            Ok(Event::Data(frame.freeze()))
        }
        Some(b'k') if frame.len() >= KEEPALIVE_SIZE => {
            Ok(Event::Keepalive(Lsn((&frame[1..]).get_u64())))
        }
        _ => Err(Error::unexpected()),
    }
}
