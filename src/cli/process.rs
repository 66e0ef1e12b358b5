//! Signals, and what systemd wants to hear.

use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::problem::Problem;
use crate::sync::Deployment;
use crate::sync::monitor::Role;
use crate::sync::supervisor::Reloader;

const INTERRUPTED: i32 = 130;

fn listen(kind: SignalKind) -> Result<Signal, Problem> {
    signal(kind).map_err(|error| Problem::error(format!("cannot listen for signals: {error}")))
}

/// The first SIGTERM or SIGINT asks for an orderly stop. A second SIGINT ends the process at once,
/// which loses nothing either.
pub fn stop_on_signal() -> Result<CancellationToken, Problem> {
    let (mut terminate, mut interrupt) = (
        listen(SignalKind::terminate())?,
        listen(SignalKind::interrupt())?,
    );
    let stop = CancellationToken::new();
    let asked = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        info!("stopping");
        let _ = sd_notify::notify(&[NotifyState::Stopping]);
        asked.cancel();
        interrupt.recv().await;
        std::process::exit(INTERRUPTED);
    });
    Ok(stop)
}

pub fn reload_on_signal(reloader: Reloader) -> Result<(), Problem> {
    let mut hang_up = listen(SignalKind::hangup())?;
    tokio::spawn(async move {
        while hang_up.recv().await.is_some() {
            reloader.reload().await;
        }
    });
    Ok(())
}

/// Reports readiness once every database is led or stood by for, and feeds the watchdog throughout.
pub async fn notify_systemd(deployment: Arc<Deployment>) {
    if std::env::var_os("NOTIFY_SOCKET").is_none() {
        return;
    }
    let ready = async {
        let has_started = || {
            let readings = deployment.monitor.read();
            !readings.is_empty()
                && readings
                    .values()
                    .all(|database| database.role != Role::Connecting)
        };
        while !has_started() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let _ = sd_notify::notify(&[NotifyState::Ready]);
    };
    let watchdog = async {
        while let Some(period) = sd_notify::watchdog_enabled() {
            let _ = sd_notify::notify(&[NotifyState::Watchdog]);
            tokio::time::sleep(period / 3).await;
        }
    };
    tokio::join!(ready, watchdog);
}
