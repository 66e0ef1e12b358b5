//! A connection for queries: a session of ours, driven by tokio-postgres.

use std::io;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::AbortHandle;
use tokio_postgres::{Client, NoTls};
use tokio_util::sync::CancellationToken;

use super::login::Backend;
use super::socket::{Encryption, Peer};
use super::wire::Socket;
use super::{Established, within};
use crate::postgres::Error;

const CANCEL_PATIENCE: Duration = Duration::from_secs(2);

/// Dropping it closes the socket at once, even with queries outstanding.
pub struct Connection {
    client: Client,
    driver: AbortHandle,
    ended: CancellationToken,
    backend: Backend,
    peer: Peer,
}

impl Connection {
    pub(super) async fn adopt(session: Established) -> Result<Connection, Error> {
        let Established {
            wire,
            backend,
            peer,
        } = session;
        let mut unread = BytesMut::from(WELCOME);
        unread.extend_from_slice(&wire.inbox.0);
        let socket = LoggedIn {
            socket: wire.socket,
            unread,
            welcomed: false,
        };
        let mut config = tokio_postgres::Config::new();
        config
            .user("")
            .ssl_mode(tokio_postgres::config::SslMode::Disable);
        let (client, driver) = config.connect_raw(socket, NoTls).await?;
        let ended = CancellationToken::new();
        let on_end = ended.clone().drop_guard();
        let driver = tokio::spawn(async move {
            let _on_end = on_end;
            if let Err(error) = driver.await {
                tracing::debug!("a connection to PostgreSQL ended: {}", Error::from(error));
            }
        });
        let driver = driver.abort_handle();
        Ok(Connection {
            client,
            driver,
            ended,
            backend,
            peer,
        })
    }

    pub fn backend_pid(&self) -> i32 {
        self.backend.pid
    }

    /// Resolves as soon as the socket ends.
    pub async fn closed(&self) {
        self.ended.cancelled().await;
    }

    /// Asks the server to stop the running query, and waits briefly until it has the request.
    pub async fn cancel(&self) {
        let request = async {
            let mut wire = self.peer.open(Encryption::Required).await?;
            wire.send(|out| {
                frontend::cancel_request(self.backend.pid, self.backend.cancel_key, out);
                Ok(())
            })
            .await?;
            // The only answer is that it hangs up.
            let _ = wire.frame().await;
            Ok(())
        };
        if let Err(error) = within(CANCEL_PATIENCE, request).await {
            tracing::debug!("cannot cancel a query: {error}");
        }
    }
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl DerefMut for Connection {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.client
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

/// AuthenticationOk and ReadyForQuery.
const WELCOME: &[u8] = b"R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I";

/// tokio-postgres insists on logging in itself. This drops its start-up message and welcomes it
/// as a server would, then passes everything through.
struct LoggedIn {
    socket: Box<dyn Socket>,
    unread: BytesMut,
    welcomed: bool,
}

impl AsyncRead for LoggedIn {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.socket).poll_read(context, out);
        }
        self.welcomed = true;
        let count = self.unread.len().min(out.remaining());
        out.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for LoggedIn {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.welcomed {
            Pin::new(&mut self.socket).poll_write(context, bytes)
        } else {
            Poll::Ready(Ok(bytes.len()))
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
