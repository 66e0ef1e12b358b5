//! Reaches one address of a server, with or without TLS.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream, lookup_host};

use super::trust;
use super::wire::{Security, Wire};
use crate::postgres::Error;
use crate::settings::Host;

/// With these, a peer that has vanished is noticed within half a minute.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(15))
    .with_interval(Duration::from_secs(5))
    .with_retries(3);
#[cfg(target_os = "linux")]
const UNACKNOWLEDGED_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encryption {
    Off,
    IfOffered,
    Required,
}

pub enum Peer {
    Unix(PathBuf),
    Tcp {
        address: SocketAddr,
        name: String,
        tls: Option<Arc<ClientConfig>>,
    },
}

impl Peer {
    pub async fn resolve(host: &Host, tls: Option<&Arc<ClientConfig>>) -> Result<Vec<Peer>, Error> {
        let peer = |address| Peer::Tcp {
            address,
            name: host.name.clone(),
            tls: tls.cloned(),
        };
        Ok(match (host.socket(), host.address) {
            (Some(path), _) => vec![Peer::Unix(path)],
            (None, Some(address)) => vec![peer((address, host.port).into())],
            (None, None) => lookup_host((host.name.as_str(), host.port))
                .await?
                .map(peer)
                .collect(),
        })
    }

    pub fn has_tls(&self) -> bool {
        matches!(self, Peer::Tcp { tls: Some(_), .. })
    }

    pub fn without_tls(mut self) -> Peer {
        if let Peer::Tcp { tls, .. } = &mut self {
            *tls = None;
        }
        self
    }

    /// A peer that has no TLS, such as a Unix socket, is reached without whatever is asked.
    pub async fn open(&self, encryption: Encryption) -> Result<Wire, Error> {
        let (address, name, tls) = match self {
            Peer::Unix(path) => {
                return Ok(Wire::new(UnixStream::connect(path).await?, Security::Plain));
            }
            Peer::Tcp { address, name, tls } => (*address, name, tls),
        };
        let mut socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
        #[cfg(target_os = "linux")]
        SockRef::from(&socket).set_tcp_user_timeout(Some(UNACKNOWLEDGED_LIMIT))?;
        let Some(tls) = tls.as_ref().filter(|_| encryption != Encryption::Off) else {
            return Ok(Wire::new(socket, Security::Plain));
        };

        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.write_all(&request).await?;
        // One byte and no more, so that nothing sent in the clear passes for encrypted.
        match socket.read_u8().await? {
            b'S' => {}
            b'N' if encryption == Encryption::IfOffered => {
                return Ok(Wire::new(socket, Security::Plain));
            }
            b'N' => {
                return Err(Error::lasting("the server does not offer TLS")
                    .or_fix("set ssl = on in the server, or lower sslmode"));
            }
            b'E' => return Err(Error::transient("the server cannot take a connection now")),
            _ => return Err(Error::unexpected()),
        }
        let name = ServerName::try_from(name.clone()).unwrap_or_else(|_| address.ip().into());
        let stream = tokio_rustls::TlsConnector::from(tls.clone())
            .connect(name, socket)
            .await?;
        let certificate = stream
            .get_ref()
            .1
            .peer_certificates()
            .and_then(<[_]>::first);
        let binding = certificate.and_then(trust::channel_binding);
        Ok(Wire::new(stream, Security::Tls { binding }))
    }
}
