//! A network between the product and a server, which a test can break.

use std::sync::{Arc, Mutex};

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::RUNTIME;

pub struct TcpProxy {
    url: Url,
    network: Arc<Mutex<Network>>,
    listener: JoinHandle<()>,
}

/// What a new connection meets. The tokens end or silence all connections made since the last fault.
#[derive(Clone, Default)]
struct Network {
    target: String,
    refusing: bool,
    cut: CancellationToken,
    silenced: CancellationToken,
}

impl TcpProxy {
    /// A proxy before the server that a URL names.
    pub fn before(server_url: &str) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let mut url = Url::parse(server_url).unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port()))
            .unwrap();
        let network = Arc::new(Mutex::new(Network {
            target: address(server_url),
            ..Network::default()
        }));
        let shared = network.clone();
        let listener = RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let network = shared.lock().unwrap().clone();
                if !network.refusing {
                    tokio::spawn(
                        network
                            .cut
                            .clone()
                            .run_until_cancelled_owned(relay(client, network)),
                    );
                }
            }
        });
        Self {
            url,
            network,
            listener,
        }
    }

    /// The server's URL, by way of the proxy.
    pub fn url(&self) -> String {
        self.url.to_string()
    }

    /// Closes every open connection. New ones work.
    pub fn cut(&self) {
        std::mem::take(&mut self.network.lock().unwrap().cut).cancel();
    }

    /// Closes every connection, open or new, until [`Self::restore`].
    pub fn refuse(&self) {
        self.network.lock().unwrap().refusing = true;
        self.cut();
    }

    /// Silences the open connections for good without closing either end, and new ones too until
    /// [`Self::restore`].
    pub fn black_hole(&self) {
        self.network.lock().unwrap().silenced.cancel();
    }

    /// Lets new connections through again.
    pub fn restore(&self) {
        let mut network = self.network.lock().unwrap();
        network.refusing = false;
        if network.silenced.is_cancelled() {
            network.silenced = CancellationToken::new();
        }
    }

    /// Closes every open connection and sends new ones to another server, as a failover does.
    pub fn redirect(&self, server_url: &str) {
        self.network.lock().unwrap().target = address(server_url);
        self.restore();
        self.cut();
    }
}

impl Drop for TcpProxy {
    fn drop(&mut self) {
        self.listener.abort();
        self.cut();
    }
}

fn address(url: &str) -> String {
    let url = Url::parse(url).unwrap();
    format!(
        "{}:{}",
        url.host_str().unwrap(),
        url.port_or_known_default().unwrap_or(5432)
    )
}

async fn relay(mut client: TcpStream, network: Network) -> std::io::Result<()> {
    let mut server = TcpStream::connect(&network.target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::select! {
        biased;
        () = network.silenced.cancelled() => std::future::pending().await,
        copied = tokio::io::copy_bidirectional(&mut client, &mut server) => copied.map(drop),
    }
}
