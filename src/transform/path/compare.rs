//! Comparisons in filters. Numbers compare exactly, however many digits they have.

use std::cmp::Ordering;

use super::Operator;
use crate::json::{MAX_DEPTH, Peek, Value};
use crate::transform::Rejection;

/// `None` is a query without a match, which equals only another such.
pub fn holds(
    left: Option<&Value>,
    operator: Operator,
    right: Option<&Value>,
) -> Result<bool, Rejection> {
    let order = match (left, right) {
        (Some(left), Some(right)) => order(left, right, 0)?,
        (None, None) => Some(Ordering::Equal),
        _ => None,
    };
    Ok(match operator {
        Operator::Equal => order.is_some_and(Ordering::is_eq),
        Operator::Unequal => !order.is_some_and(Ordering::is_eq),
        Operator::Less => order.is_some_and(Ordering::is_lt),
        Operator::AtMost => order.is_some_and(Ordering::is_le),
        Operator::Greater => order.is_some_and(Ordering::is_gt),
        Operator::AtLeast => order.is_some_and(Ordering::is_ge),
    })
}

/// Only numbers and strings have an order; other values are equal or have none.
fn order(left: &Value, right: &Value, depth: usize) -> Result<Option<Ordering>, Rejection> {
    let digits = itoa::Buffer::new;
    Ok(match (left.peek(), right.peek()) {
        (Peek::Integer(left), Peek::Integer(right)) => Some(left.cmp(&right)),
        (Peek::Integer(left), Peek::Number(right)) => Some(numbers(digits().format(left), right)),
        (Peek::Number(left), Peek::Integer(right)) => Some(numbers(left, digits().format(right))),
        (Peek::Number(left), Peek::Number(right)) => Some(numbers(left, right)),
        (Peek::Text(left), Peek::Text(right)) => Some(left.cmp(&right)),
        (Peek::Array, Peek::Array) | (Peek::Object, Peek::Object) => {
            same_members(left, right, depth)?.then_some(Ordering::Equal)
        }
        (left, right) => (left == right).then_some(Ordering::Equal),
    })
}

fn same_members(left: &Value, right: &Value, depth: usize) -> Result<bool, Rejection> {
    if depth == MAX_DEPTH {
        return Err(Rejection::too_deep());
    }
    let (mut left, mut right) = (left.borrowed(), right.borrowed());
    if let (Some(left), Some(right)) = (left.fields_mut(), right.fields_mut()) {
        left.sort_by(|one, other| one.0.cmp(&other.0));
        right.sort_by(|one, other| one.0.cmp(&other.0));
        if !(left.iter().map(|field| &field.0)).eq(right.iter().map(|field| &field.0)) {
            return Ok(false);
        }
    }
    let (mut left, mut right) = (left.members(), right.members());
    loop {
        match (left.next(), right.next()) {
            (Some(one), Some(other))
                if order(&one, &other, depth + 1)? == Some(Ordering::Equal) => {}
            (one, other) => return Ok(one.is_none() && other.is_none()),
        }
    }
}

fn numbers(left: &str, right: &str) -> Ordering {
    // Rounding keeps order, so only numbers that round alike need their digits read.
    if let (Ok(left), Ok(right)) = (left.parse::<f64>(), right.parse::<f64>())
        && left != right
    {
        return left.total_cmp(&right);
    }
    if left == right {
        return Ordering::Equal;
    }
    match (signed_size(left), signed_size(right)) {
        ((-1, left), (-1, right)) => right.cmp(&left),
        (left, right) => left.cmp(&right),
    }
}

/// The sign, the power of ten of the first digit, and the digits without outer zeros.
fn signed_size(number: &str) -> (i8, (i64, String)) {
    let unsigned = number.trim_start_matches('-');
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let significant = digits.trim_start_matches('0');
    if significant.is_empty() {
        return (0, (0, String::new()));
    }
    let exponent = exponent.parse::<f64>().unwrap_or_default() as i64;
    let power = exponent.saturating_add(significant.len() as i64 - fraction.len() as i64);
    let sign = if number.starts_with('-') { -1 } else { 1 };
    (sign, (power, significant.trim_end_matches('0').to_owned()))
}
