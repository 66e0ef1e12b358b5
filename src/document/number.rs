//! Binary numbers as the digits that PostgreSQL prints.

use std::borrow::Cow;
use std::fmt::LowerExp;
use std::str::FromStr;

use crate::json::Value;

pub fn integer(bytes: &[u8]) -> Option<i64> {
    match *bytes {
        [a, b] => Some(i16::from_be_bytes([a, b]).into()),
        [a, b, c, d] => Some(i32::from_be_bytes([a, b, c, d]).into()),
        _ => bytes.try_into().ok().map(i64::from_be_bytes),
    }
}

pub fn float(bytes: &[u8]) -> Option<Value<'static>> {
    Some(match bytes.try_into() {
        Ok(single) => digits(f32::from_be_bytes(single), f32::MANTISSA_DIGITS),
        Err(_) => digits(
            f64::from_be_bytes(bytes.try_into().ok()?),
            f64::MANTISSA_DIGITS,
        ),
    })
}

fn digits<F: ryu::Float + LowerExp + FromStr + PartialEq + Into<f64>>(
    number: F,
    mantissa_bits: u32,
) -> Value<'static> {
    let wide: f64 = number.into();
    let text = match wide {
        _ if !wide.is_finite() => return Value::Null,
        0.0 => return Value::Integer(0),
        _ if wide.abs() >= (1u64 << mantissa_bits) as f64 => unambiguous(number),
        _ => None,
    };
    Value::Number(Cow::Owned(text.unwrap_or_else(|| shortest(number))))
}

/// Ryu, like PostgreSQL and unlike `Display`, takes the even digit when two are equally near.
fn shortest(number: impl ryu::Float) -> String {
    let mut buffer = ryu::Buffer::new();
    let printed = buffer.format_finite(number);
    match printed
        .split_once("e-")
        .and_then(|(mantissa, exponent)| Some((mantissa, exponent.parse::<usize>().ok()?)))
    {
        Some((mantissa, exponent)) => {
            let (sign, digits) = mantissa.split_at(usize::from(mantissa.starts_with('-')));
            format!(
                "{sign}0.{}{}",
                "0".repeat(exponent - 1),
                digits.replace('.', "")
            )
        }
        None => printed.strip_suffix(".0").unwrap_or(printed).to_owned(),
    }
}

/// The shortest digits of a large float may lie exactly halfway to its neighbour. PostgreSQL then
/// prints more, so this takes the fewest that still read back the same when nudged either way.
fn unambiguous<F: Copy + LowerExp + FromStr + PartialEq>(number: F) -> Option<String> {
    const NUDGE: usize = 24;
    (0..17).find_map(|precision| {
        let printed = format!("{number:.precision$e}");
        let (sign, printed) = printed.split_at(usize::from(printed.starts_with('-')));
        let (mantissa, exponent) = printed.split_once('e')?;
        let digits: u64 = mantissa.replace('.', "").parse().ok()?;
        let zeros = exponent.parse::<usize>().ok()?.checked_sub(precision)?;
        let reads_back = |whole: u64, fraction: &str| {
            format!("{sign}{whole}.{fraction}e{zeros}").parse().ok() == Some(number)
        };
        let is_inside = reads_back(digits, &format!("{:0>NUDGE$}", 1))
            && reads_back(digits - 1, &"9".repeat(NUDGE));
        is_inside.then(|| format!("{sign}{digits}{}", "0".repeat(zeros)))
    })
}

/// On the wire: a count, the first group's weight, a sign, a scale, and groups of four digits.
pub fn numeric(bytes: &[u8]) -> Option<Value<'static>> {
    const POSITIVE: u16 = 0;
    const NEGATIVE: u16 = 0x4000;
    let word = |at: usize| {
        bytes
            .get(at * 2..)?
            .first_chunk()
            .map(|pair| u16::from_be_bytes(*pair))
    };
    let (weight, sign, scale) = (i32::from(word(1)? as i16), word(2)?, usize::from(word(3)?));
    let group = |power: i32| {
        usize::try_from(weight - power)
            .ok()
            .and_then(|at| word(4 + at))
            .unwrap_or(0)
    };
    let push_group = |text: &mut String, group: u16| {
        text.extend([1000, 100, 10, 1].map(|unit| char::from(b'0' + (group / unit % 10) as u8)))
    };
    let mut text = String::with_capacity(24);
    match sign {
        POSITIVE => {}
        NEGATIVE => text.push('-'),
        _ => return Some(Value::Null),
    }
    text.push_str(itoa::Buffer::new().format(group(weight.max(0))));
    (0..weight)
        .rev()
        .for_each(|power| push_group(&mut text, group(power)));
    if scale > 0 {
        text.push('.');
        let end = text.len() + scale;
        (1..=scale.div_ceil(4) as i32).for_each(|power| push_group(&mut text, group(-power)));
        text.truncate(end);
    }
    Some(Value::Number(Cow::Owned(text)))
}
