//! Stand-ins for what guards an engine in production: TLS, and Amazon's check of signatures.

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::{digest, hmac};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::support::*;

pub struct TlsFront {
    pub url: String,
    _serving: DropGuard,
}

impl TlsFront {
    /// Presents the certificate `name`, and may insist on one from the client, signed by `ca`.
    #[allow(deprecated, reason = "ring is the only provider here")]
    pub fn before(plain_url: &str, files: &Certificates, name: &str, mutual: bool) -> TlsFront {
        let certificate =
            |name| CertificateDer::from_pem_slice(&files.read(&format!("{name}.crt"))).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(certificate("ca")).unwrap();
        let clients = match mutual {
            true => WebPkiClientVerifier::builder(roots.into()).build().unwrap(),
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let key = PrivateKeyDer::from_pem_slice(&files.read(&format!("{name}.key"))).unwrap();
        let config = rustls::ServerConfig::builder().with_client_cert_verifier(clients);
        let config = config
            .with_single_cert(vec![certificate(name)], key)
            .unwrap();
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));

        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let target = plain_url.trim_start_matches("http://").to_owned();
        let serving = CancellationToken::new();
        RUNTIME.spawn(serving.clone().run_until_cancelled_owned(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(acceptor.accept(client), target.clone()));
            }
        }));
        TlsFront {
            url,
            _serving: serving.drop_guard(),
        }
    }
}

async fn relay(handshake: tokio_rustls::Accept<TcpStream>, target: String) -> std::io::Result<()> {
    match handshake.into_fallible().await {
        Ok(mut client) => {
            tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(target).await?)
                .await?;
        }
        // Closing with bytes unread would reset the connection, and lose the alert.
        Err((_, mut client)) => {
            client.shutdown().await?;
            tokio::io::copy(&mut client, &mut tokio::io::sink()).await?;
        }
    }
    Ok(())
}

/// Checks a Signature Version 4 from its specification, and gives the credential's scope.
pub fn signed_scope(request: &Request, secret_key: &str) -> Option<String> {
    const PATH: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~')
        .remove(b'/');
    let header = |name: &str| request.headers.get(name)?.to_str().ok();
    let sha256 = |bytes: &[u8]| hex::encode(digest::digest(&digest::SHA256, bytes));
    let mut fields = header("authorization")?
        .strip_prefix("AWS4-HMAC-SHA256 ")?
        .split(", ");
    let mut field = |name| fields.next()?.strip_prefix(name);
    let (credential, signed, signature) = (
        field("Credential=")?,
        field("SignedHeaders=")?,
        field("Signature=")?,
    );
    let (_, scope) = credential.split_once('/')?;

    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let mut query: Vec<&str> = query.split('&').collect();
    query.sort();
    let lines = signed
        .split(';')
        .map(|name| Some(format!("{name}:{}\n", header(name)?)));
    let (headers, payload) = (lines.collect::<Option<String>>()?, sha256(&request.body));
    let (method, path, query) = (
        &request.method,
        utf8_percent_encode(path, PATH),
        query.join("&"),
    );
    let canonical =
        sha256(format!("{method}\n{path}\n{query}\n{headers}\n{signed}\n{payload}").as_bytes());
    let text = format!(
        "AWS4-HMAC-SHA256\n{}\n{scope}\n{canonical}",
        header("x-amz-date")?
    );
    let expected = scope.split('/').chain([&*text]).fold(
        format!("AWS4{secret_key}").into_bytes(),
        |key, part| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes())
                .as_ref()
                .to_vec()
        },
    );
    let valid = hex::encode(expected) == signature
        && header("x-amz-content-sha256")? == payload
        && signed.contains("host");
    valid.then(|| scope[9..].to_owned())
}
