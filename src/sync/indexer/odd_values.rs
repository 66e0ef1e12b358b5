//! Writes documents so that a value which does not fit a dynamic field costs only itself.

use std::collections::HashSet;

use super::writer::Writer;
use crate::search::bulk::{Failure, Operation};
use crate::search::client::Error;
use crate::transform::Rejection;

/// A round takes all the documents at once. Another is needed only if it added fields.
const MOST_ROUNDS: usize = 10;

/// By position among the operations.
#[derive(Default)]
pub struct Answers {
    pub failures: Vec<(usize, Failure)>,
    /// Documents that were taken without some values.
    pub losses: Vec<(usize, Rejection)>,
}

struct Attempt {
    at: usize,
    json: String,
    loss: Option<Rejection>,
    failure: Option<Failure>,
}

pub async fn send(writer: &Writer, operations: &[Operation<'_>]) -> Result<Answers, Error> {
    let generation = &writer.generation;
    if !generation.has_dynamic_fields {
        let failures = writer.send(operations).await?;
        return Ok(Answers {
            failures,
            ..Answers::default()
        });
    }
    let documents = operations.iter().enumerate();
    let documents = documents.filter_map(|(at, operation)| Some((at, operation.source?)));
    let too_deep = generation
        .screen(&writer.cluster, documents.collect())
        .await?;
    let held_back: HashSet<usize> = too_deep.iter().copied().collect();
    let (positions, safe): (Vec<usize>, Vec<Operation>) = operations
        .iter()
        .copied()
        .enumerate()
        .filter(|(at, _)| !held_back.contains(at))
        .unzip();
    let failures = writer.send(&safe).await?.into_iter();
    let unsent = too_deep.into_iter().map(|at| {
        let why = "a path in it is past index.mapping.depth.limit";
        (at, Failure::Rejected(Rejection::plain(why)))
    });
    let (refused, failures): (Vec<_>, Vec<_>) = failures
        .map(|(at, failure)| (positions[at], failure))
        .chain(unsent)
        .partition(|(_, failure)| {
            matches!(failure, Failure::Rejected(_)) && generation.may_leave_out_values()
        });
    let mut answers = Answers {
        failures,
        ..Answers::default()
    };
    let attempts = refused.into_iter().map(|(at, failure)| Attempt {
        at,
        json: String::new(),
        loss: None,
        failure: Some(failure),
    });
    let mut attempts: Vec<Attempt> = attempts.collect();
    if !attempts.is_empty() {
        send_fitted(writer, operations, &mut attempts).await?;
    }
    for Attempt {
        at, loss, failure, ..
    } in attempts
    {
        match failure {
            Some(failure) => answers.failures.push((at, failure)),
            None => answers.losses.extend(loss.map(|loss| (at, loss))),
        }
    }
    Ok(answers)
}

/// Ends with each document as it fits the final mapping, which is what a comparison expects. So
/// `[1, "a"]` first goes as `[1]`, which makes the field, and then whole.
///
/// A document in which nothing is odd goes again too: it may have lost a race to make a field.
async fn send_fitted(
    writer: &Writer,
    operations: &[Operation<'_>],
    attempts: &mut [Attempt],
) -> Result<(), Error> {
    let mut fields_before = None;
    for _ in 0..MOST_ROUNDS {
        let mut layout = writer.generation.layout(&writer.cluster).await?;
        if !layout.is_lenient() {
            break;
        }
        let fields = layout.fields;
        let has_grown = fields_before.replace(fields) != Some(fields);
        // One that is refused for good must not use up the room for new fields.
        attempts.sort_by_key(|attempt| (attempt.failure.is_some(), attempt.at));
        let mut due = Vec::new();
        for attempt in attempts.iter_mut() {
            let fitted = layout.fit(operations[attempt.at].source.unwrap_or_default());
            attempt.loss = fitted.loss();
            if fitted.json != attempt.json || (attempt.failure.is_some() && has_grown) {
                (attempt.json, attempt.failure) = (fitted.json, None);
                due.push(attempt);
            }
        }
        let again = due.iter().map(|attempt| Operation {
            source: Some(attempt.json.as_bytes()),
            ..operations[attempt.at]
        });
        let failures = writer.send(&again.collect::<Vec<_>>()).await?;
        for (at, failure) in failures {
            due[at].failure = Some(failure);
        }
        if due.is_empty() || layout.fields == fields {
            break;
        }
    }
    Ok(())
}
