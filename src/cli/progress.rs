//! Shows how loads are going: bars in a terminal, a log line now and then anywhere else.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{
    HumanCount, HumanDuration, ProgressBar, ProgressFinish, ProgressState, ProgressStyle,
};
use tracing::info;

use super::terminal::{BARS, logs_as_json};
use crate::sync::Deployment;

const REDRAW: Duration = Duration::from_millis(200);
const IDLE: Duration = Duration::from_secs(1);
const LOG_INTERVAL: Duration = Duration::from_secs(5);

pub async fn shown_while<T>(deployment: &Deployment, work: impl Future<Output = T>) -> T {
    tokio::select! {
        result = work => result,
        never = show(deployment) => never,
    }
}

async fn show<T>(deployment: &Deployment) -> T {
    let has_bars = std::io::stderr().is_terminal() && !logs_as_json();
    let (mut bars, mut logged_at) = (BTreeMap::<String, ProgressBar>::new(), Instant::now());
    loop {
        let indices = deployment
            .monitor
            .read()
            .into_values()
            .flat_map(|readings| readings.indices);
        let loads: BTreeMap<String, (u64, u64)> = indices
            .filter_map(|(name, index)| Some((name, index.load?)))
            .collect();
        bars.retain(|index, _| loads.contains_key(index));
        for (index, (done, total)) in &loads {
            let bar = bars
                .entry(index.clone())
                .or_insert_with(|| new_bar(index, *done, has_bars));
            bar.set_length(*total);
            bar.set_position(*done);
        }
        if bars.is_empty() || has_bars {
            logged_at = Instant::now();
        } else if logged_at.elapsed() >= LOG_INTERVAL {
            logged_at = Instant::now();
            for (index, bar) in &bars {
                let (done, total) = (
                    HumanCount(bar.position()),
                    HumanCount(bar.length().unwrap_or(0)),
                );
                info!(
                    index,
                    "loaded {done} of about {total} rows, {}/s, {} left",
                    HumanCount(bar.per_sec() as u64),
                    HumanDuration(bar.eta())
                );
            }
        }
        tokio::time::sleep(if has_bars { REDRAW } else { IDLE }).await;
    }
}

fn new_bar(index: &str, done: u64, is_drawn: bool) -> ProgressBar {
    let rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        _ = write!(out, "{}", HumanCount(state.per_sec() as u64))
    };
    let style = ProgressStyle::with_template(
        "{prefix} {wide_bar} {human_pos}/{human_len} rows, {rate}/s, {eta} left",
    );
    let bar = if is_drawn {
        BARS.add(ProgressBar::no_length())
    } else {
        ProgressBar::hidden()
    };
    let bar = bar
        .with_style(style.expect("the template is valid").with_key("rate", rate))
        .with_prefix(index.to_owned());
    bar.set_position(done);
    bar.reset_eta();
    bar.with_finish(ProgressFinish::AndClear)
}
