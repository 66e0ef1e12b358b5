//! Dates and timestamps as `to_jsonb` prints them. PostgreSQL's years run from 4713 BC into the
//! millions, beyond what the date crates cover.

const MICROSECONDS_A_DAY: i64 = 86_400_000_000;

/// From days since 2000-01-01. Infinity gives `None`.
pub fn date(days: i32) -> Option<String> {
    (days != i32::MIN && days != i32::MAX).then(|| dated(days.into(), |_| ()))
}

/// From microseconds since 2000-01-01. Infinity gives `None`.
pub fn timestamp(microseconds: i64, zone: &str) -> Option<String> {
    let of_day = microseconds.rem_euclid(MICROSECONDS_A_DAY);
    let (seconds, fraction) = (of_day / 1_000_000, of_day % 1_000_000);
    let time = |text: &mut String| {
        for (separator, number) in [
            ('T', seconds / 3600),
            (':', seconds / 60 % 60),
            (':', seconds % 60),
        ] {
            text.push(separator);
            push_padded(text, number, 2);
        }
        if fraction > 0 {
            text.push('.');
            push_padded(text, fraction, 6);
            text.truncate(text.trim_end_matches('0').len());
        }
        text.push_str(zone);
    };
    (microseconds != i64::MIN && microseconds != i64::MAX)
        .then(|| dated(microseconds.div_euclid(MICROSECONDS_A_DAY), time))
}

fn dated(days: i64, push_time: impl FnOnce(&mut String)) -> String {
    let (year, month, day) = civil(days);
    let mut text = String::with_capacity(32);
    push_padded(&mut text, if year > 0 { year } else { 1 - year }, 4);
    for number in [month, day] {
        text.push('-');
        push_padded(&mut text, number, 2);
    }
    push_time(&mut text);
    if year <= 0 {
        text.push_str(" BC");
    }
    text
}

/// Counts from 2000-03-01, so that each 400-year cycle and each year ends with its leap day.
fn civil(days_since_2000: i64) -> (i64, i64, i64) {
    const CYCLE: i64 = 146_097;
    let days = days_since_2000 - 60;
    let (cycle, day_of_cycle) = (days.div_euclid(CYCLE), days.rem_euclid(CYCLE));
    let year = (day_of_cycle - day_of_cycle / 1460 + day_of_cycle / 36_524
        - day_of_cycle / (CYCLE - 1))
        / 365;
    let day_of_year = day_of_cycle - (365 * year + year / 4 - year / 100);
    let months_since_march = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * months_since_march + 2) / 5 + 1;
    let month = (months_since_march + 2) % 12 + 1;
    (
        2000 + cycle * 400 + year + i64::from(month <= 2),
        month,
        day,
    )
}

fn push_padded(text: &mut String, number: i64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    text.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
    text.push_str(digits);
}
