//! Tells the server how far we are, from a task of its own, so that an unread stream stays alive.

use std::io;
use std::time::Duration;

use bytes::{BufMut, BytesMut};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::{Instant, Interval, MissedTickBehavior};

use crate::postgres::Lsn;
use crate::postgres::pgoutput::postgres_epoch;

/// A quarter of the session's `wal_sender_timeout`. The server asks for a status only after half
/// of it, so its requests need no answer of their own.
const HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default)]
pub(super) struct Status {
    confirmed: Lsn,
    closing: bool,
}

#[derive(Clone)]
pub struct Feedback(watch::Sender<Status>);

impl Feedback {
    pub(super) fn new() -> (Feedback, watch::Receiver<Status>) {
        let (sender, receiver) = watch::channel(Status::default());
        (Feedback(sender), receiver)
    }

    /// Lets the server forget everything up to `position`. Never moves backwards.
    pub fn confirm(&self, position: Lsn) {
        self.0.send_if_modified(|status| {
            let advances = position > status.confirmed;
            status.confirmed = status.confirmed.max(position);
            advances
        });
    }

    /// Sends the last position, and ends the session.
    pub(super) fn finish(&self) {
        self.0.send_modify(|status| status.closing = true);
    }
}

/// Beats that do not pile up: a process that was paused sees one.
pub(super) fn heartbeat() -> Interval {
    let mut beats = tokio::time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
    beats
}

pub(super) async fn report(
    mut socket: impl AsyncWrite + Unpin,
    mut status: watch::Receiver<Status>,
) -> io::Result<()> {
    let mut beats = heartbeat();
    let mut message = BytesMut::new();
    loop {
        let wants_reply = tokio::select! {
            _ = beats.tick() => true,
            Ok(()) = status.changed() => false,
        };
        let Status { confirmed, closing } = *status.borrow_and_update();
        frontend::CopyData::new(&status_update(confirmed, wants_reply)[..])?.write(&mut message);
        if closing {
            frontend::terminate(&mut message);
        }
        socket.write_all_buf(&mut message).await?;
        socket.flush().await?;
        if closing {
            return Ok(());
        }
    }
}

fn status_update(confirmed: Lsn, wants_reply: bool) -> Vec<u8> {
    let mut update = vec![b'r'];
    for _written_flushed_applied in 0..3 {
        update.put_u64(confirmed.0);
    }
    update.put_u64(postgres_epoch().elapsed().unwrap_or_default().as_micros() as u64);
    update.put_u8(wants_reply.into());
    update
}
