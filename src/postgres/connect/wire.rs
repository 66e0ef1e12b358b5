//! PostgreSQL's messages on a socket, and simple queries.

use std::io;

use bytes::{Buf, BytesMut};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{DataRowBody, ErrorResponseBody, Message};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_postgres::error::SqlState;

use crate::postgres::Error;

/// A tag and a length.
pub const HEADER: usize = 5;
const READ_SIZE: usize = 128 * 1024;

pub trait Socket: AsyncRead + AsyncWrite + Unpin + Send + Sync + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + Sync + 'static> Socket for S {}

pub enum Security {
    Plain,
    /// With the hash that ties a login to the server's certificate, where one is defined.
    Tls {
        binding: Option<Vec<u8>>,
    },
}

/// Bytes that were read, to be taken as whole messages.
#[derive(Default)]
pub struct Inbox(pub BytesMut);

impl Inbox {
    /// The size of the first message, once its header is in.
    pub fn size(&self) -> Option<usize> {
        let mut length = self.0.get(1..HEADER)?;
        Some((length.get_u32() as usize + 1).max(HEADER))
    }

    /// The tag of the first message, once all of it is in.
    pub fn ready(&self) -> Option<u8> {
        (self.size()? <= self.0.len()).then(|| self.0[0])
    }

    /// The first message with its header, once all of it is in.
    pub fn take(&mut self) -> Option<BytesMut> {
        let size = self.size().filter(|size| *size <= self.0.len())?;
        let message = self.0.split_to(size);
        if size > READ_SIZE {
            // Otherwise the room made for one huge row would be kept for good.
            self.0 = BytesMut::from(&self.0[..]);
        }
        Some(message)
    }

    /// Reads more. Cancel-safe.
    pub async fn fill(&mut self, socket: &mut (impl AsyncRead + Unpin)) -> Result<(), Error> {
        if self.0.capacity() - self.0.len() < READ_SIZE / 8 {
            self.0.reserve(READ_SIZE);
        }
        match socket.read_buf(&mut self.0).await? {
            0 => Err(Error::closed()),
            _ => Ok(()),
        }
    }
}

pub struct Wire {
    pub socket: Box<dyn Socket>,
    pub inbox: Inbox,
    pub security: Security,
}

impl Wire {
    pub fn new(socket: impl Socket, security: Security) -> Wire {
        Wire {
            socket: Box::new(socket),
            inbox: Inbox::default(),
            security,
        }
    }

    pub fn is_encrypted(&self) -> bool {
        matches!(self.security, Security::Tls { .. })
    }

    pub async fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> Result<(), Error> {
        let mut message = BytesMut::new();
        write(&mut message).map_err(|error| Error::lasting(format!("cannot send: {error}")))?;
        self.socket.write_all(&message).await?;
        Ok(self.socket.flush().await?)
    }

    /// The next message with its header, undecoded.
    pub async fn frame(&mut self) -> Result<BytesMut, Error> {
        loop {
            match self.inbox.take() {
                Some(frame) => return Ok(frame),
                None => self.inbox.fill(&mut self.socket).await?,
            }
        }
    }

    /// The next message of a login. These are short, so a long one is another protocol's.
    pub async fn login_message(&mut self) -> Result<Message, Error> {
        loop {
            while self.inbox.size().is_none() {
                self.inbox.fill(&mut self.socket).await?;
            }
            if self.inbox.size() > Some(READ_SIZE) {
                return Err(Error::unexpected());
            }
            match decode(self.frame().await?)? {
                Message::NoticeResponse(_) => {}
                message => return Ok(message),
            }
        }
    }

    /// The rows of all the statements in `sql`.
    pub async fn query(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>, Error> {
        self.send(|out| frontend::query(sql, out)).await?;
        let mut rows = Vec::new();
        loop {
            match decode(self.frame().await?) {
                Ok(Message::DataRow(row)) => {
                    rows.push(texts(&row).map_err(|_| Error::unexpected())?)
                }
                Ok(Message::ReadyForQuery(_)) => return Ok(rows),
                Ok(_) => {}
                Err(error) => {
                    // Leaves the connection ready for the next query, if it lives.
                    while self.frame().await.is_ok_and(|frame| frame[0] != b'Z') {}
                    return Err(error);
                }
            }
        }
    }
}

/// Decodes a whole message; one that reports an error becomes that error.
pub fn decode(mut frame: BytesMut) -> Result<Message, Error> {
    match Message::parse(&mut frame) {
        Ok(Some(Message::ErrorResponse(body))) => Err(reported(&body)),
        Ok(Some(message)) => Ok(message),
        _ => Err(Error::unexpected()),
    }
}

fn reported(body: &ErrorResponseBody) -> Error {
    let field = |tag| {
        let field = body
            .fields()
            .find(|field| Ok(field.type_() == tag))
            .ok()??;
        Some(String::from_utf8_lossy(field.value_bytes()).into_owned())
    };
    Error::reported(
        SqlState::from_code(&field(b'C').unwrap_or_default()),
        &field(b'M').unwrap_or_default(),
        field(b'D').as_deref(),
        field(b'H').as_deref(),
    )
}

fn texts(row: &DataRowBody) -> io::Result<Vec<Option<String>>> {
    let text = |range| String::from_utf8_lossy(&row.buffer()[range]).into_owned();
    row.ranges().map(|range| Ok(range.map(text))).collect()
}
