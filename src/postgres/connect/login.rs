//! Starts a session: trust, password, md5 or SCRAM, the last bound to the TLS channel.

use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::{md5_hash, sasl};
use postgres_protocol::message::backend::{AuthenticationSaslBody, Message};
use postgres_protocol::message::frontend;

use super::wire::{Security, Wire};
use crate::postgres::Error;
use crate::settings::{ChannelBinding, Endpoint, Secret};

pub struct Login<'a> {
    pub endpoint: &'a Endpoint,
    pub password: Option<&'a Secret>,
    pub database: &'a str,
    pub replication: bool,
}

/// The server process at the other end.
#[derive(Clone, Copy, Default)]
pub struct Backend {
    pub pid: i32,
    pub cancel_key: i32,
    pub version: u32,
}

impl Login<'_> {
    pub async fn perform(&self, wire: &mut Wire) -> Result<Backend, Error> {
        let endpoint = self.endpoint;
        let mut parameters = vec![
            ("user", endpoint.user.as_str()),
            ("database", self.database),
            ("application_name", &endpoint.application_name),
            ("client_encoding", "UTF8"),
        ];
        parameters.extend(endpoint.options.as_deref().map(|it| ("options", it)));
        parameters.extend(self.replication.then_some(("replication", "database")));
        wire.send(|out| frontend::startup_message(parameters, out))
            .await?;
        self.authenticate(wire).await?;

        let mut backend = Backend::default();
        loop {
            match wire.login_message().await? {
                Message::BackendKeyData(key) => {
                    (backend.pid, backend.cancel_key) = (key.process_id(), key.secret_key());
                }
                Message::ParameterStatus(status) => {
                    if let (Ok("server_version"), Ok(version)) = (status.name(), status.value()) {
                        let major = version.split(|c: char| !c.is_ascii_digit()).next();
                        backend.version = major.and_then(|it| it.parse().ok()).unwrap_or(0);
                    }
                }
                Message::ReadyForQuery(_) => return Ok(backend),
                _ => return Err(Error::unexpected()),
            }
        }
    }

    async fn authenticate(&self, wire: &mut Wire) -> Result<(), Error> {
        let request = wire.login_message().await?;
        if !matches!(request, Message::AuthenticationSasl(_)) {
            self.allow_unbound()?;
        }
        match request {
            Message::AuthenticationOk => return Ok(()),
            Message::AuthenticationSasl(offer) => self.scram(wire, &offer).await?,
            Message::AuthenticationCleartextPassword => {
                let password = self.password()?;
                wire.send(|out| frontend::password_message(password, out))
                    .await?;
            }
            Message::AuthenticationMd5Password(body) => {
                let hash = md5_hash(self.endpoint.user.as_bytes(), self.password()?, body.salt());
                wire.send(|out| frontend::password_message(hash.as_bytes(), out))
                    .await?;
            }
            _ => return Err(unsupported_method()),
        }
        match wire.login_message().await? {
            Message::AuthenticationOk => Ok(()),
            _ => Err(Error::unexpected()),
        }
    }

    async fn scram(&self, wire: &mut Wire, offer: &AuthenticationSaslBody) -> Result<(), Error> {
        let offered = |name| offer.mechanisms().any(|it| Ok(it == name)).unwrap_or(false);
        let hash = match &wire.security {
            Security::Tls { binding }
                if self.endpoint.channel_binding != ChannelBinding::Disable =>
            {
                binding.clone()
            }
            _ => None,
        };
        let (mechanism, binding) = match hash {
            Some(hash) if offered(sasl::SCRAM_SHA_256_PLUS) => (
                sasl::SCRAM_SHA_256_PLUS,
                sasl::ChannelBinding::tls_server_end_point(hash),
            ),
            _ if !offered(sasl::SCRAM_SHA_256) => return Err(unsupported_method()),
            Some(_) => (sasl::SCRAM_SHA_256, sasl::ChannelBinding::unrequested()),
            None => (sasl::SCRAM_SHA_256, sasl::ChannelBinding::unsupported()),
        };
        if mechanism != sasl::SCRAM_SHA_256_PLUS {
            self.allow_unbound()?;
        }
        let unproven =
            |error| Error::lasting(format!("the server failed its part of SCRAM: {error}"));
        let mut scram = sasl::ScramSha256::new(self.password()?, binding);
        wire.send(|out| frontend::sasl_initial_response(mechanism, scram.message(), out))
            .await?;
        let Message::AuthenticationSaslContinue(challenge) = wire.login_message().await? else {
            return Err(Error::unexpected());
        };
        scram.update(challenge.data()).map_err(unproven)?;
        wire.send(|out| frontend::sasl_response(scram.message(), out))
            .await?;
        let Message::AuthenticationSaslFinal(proof) = wire.login_message().await? else {
            return Err(Error::unexpected());
        };
        scram.finish(proof.data()).map_err(unproven)
    }

    fn allow_unbound(&self) -> Result<(), Error> {
        if self.endpoint.channel_binding == ChannelBinding::Require {
            return Err(Error::lasting(
                "channel_binding is require, but the server does not offer it",
            )
            .or_fix("use TLS and scram-sha-256 in pg_hba.conf, or set channel_binding=prefer"));
        }
        Ok(())
    }

    fn password(&self) -> Result<&[u8], Error> {
        let password = self.password.ok_or_else(|| {
            Error::lasting("the server wants a password, and none is set").or_fix(
                "give it in PG_URL, PG_PASSWORD or PG_PASSWORD_FILE, or in a ~/.pgpass of mode 0600",
            )
        })?;
        Ok(password.expose().as_bytes())
    }
}

fn unsupported_method() -> Error {
    Error::lasting("the server wants a way of logging in that is not supported")
        .or_fix("use scram-sha-256, md5, password, cert or peer for this user in pg_hba.conf")
}
