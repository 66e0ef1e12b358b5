//! Bounds the share of a server's time that some repeated work takes.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

pub struct TimeBudget {
    /// Work earns a rest, so that it takes one part of the time in so many.
    parts: u32,
    /// How much unused time is saved up.
    savings: Duration,
    longest_rest: Duration,
    /// Up to when the work so far has used up the budget.
    spent_until: Mutex<Instant>,
}

impl TimeBudget {
    pub fn new(parts: u32, savings: Duration, longest_rest: Duration) -> TimeBudget {
        let now = Instant::now();
        TimeBudget {
            parts,
            savings,
            longest_rest,
            spent_until: Mutex::new(now.checked_sub(savings * parts).unwrap_or(now)),
        }
    }

    /// When more work may start, unless it may now.
    pub fn rests_until(&self) -> Option<Instant> {
        let spent_until = *self.spent_until.lock().unwrap();
        Some(spent_until).filter(|until| *until > Instant::now())
    }

    pub async fn rested(&self) {
        while let Some(until) = self.rests_until() {
            tokio::time::sleep_until(until).await;
        }
    }

    pub fn spend(&self, time: Duration) {
        self.spend_until(Instant::now(), time);
    }

    /// Long work after a long pause is paid for by all of that pause, not only by the savings.
    fn spend_until(&self, now: Instant, time: Duration) -> Instant {
        let mut spent_until = self.spent_until.lock().unwrap();
        let fully_saved = now.checked_sub(self.savings * self.parts).unwrap_or(now);
        *spent_until =
            (*spent_until + time * self.parts).clamp(fully_saved, now + self.longest_rest);
        *spent_until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_takes_its_share_once_the_savings_are_gone() {
        let second = Duration::from_secs(1);
        let budget = TimeBudget::new(10, second / 10, 5 * second);
        let started = Instant::now() + second;
        let (mut now, mut runs) = (started, 0);
        while now < started + 10 * second {
            let ended = now + second / 100;
            now = budget.spend_until(ended, second / 100).max(ended);
            runs += 1;
        }
        assert!((105..=115).contains(&runs), "{runs}");

        assert_eq!(budget.spend_until(now, 60 * second), now + 5 * second);
        now += 60 * second;
        assert!(budget.spend_until(now, 2 * second) < now);
    }
}
