//! Why work stopped, and whether waiting can mend it.

use std::fmt;

use crate::postgres::reader::ReadError;
use crate::problem::Problem;
use crate::{postgres, search};

#[derive(Clone, Debug)]
pub enum Error {
    Postgres(postgres::Error),
    Search(search::client::Error),
    /// Only a person can mend these.
    Problems(Vec<Problem>),
    /// What the session was planned on has changed. A new session mends it.
    Outdated(String),
}

impl Error {
    pub fn is_transient(&self) -> bool {
        match self {
            Error::Postgres(error) => error.is_transient(),
            Error::Search(error) => error.is_transient(),
            Error::Problems(_) => false,
            Error::Outdated(_) => true,
        }
    }

    pub fn into_problems(self) -> Vec<Problem> {
        match self {
            Error::Postgres(error) => vec![error.to_problem()],
            Error::Search(error) => vec![error.to_problem()],
            Error::Problems(problems) => problems,
            Error::Outdated(why) => vec![Problem::error(why).fix("try again")],
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problems = self.clone().into_problems();
        let errors: Vec<String> = problems
            .iter()
            .filter(|problem| problem.is_error())
            .map(Problem::to_string)
            .collect();
        match self {
            Error::Outdated(why) => out.write_str(why),
            _ => out.write_str(&errors.join(". ")),
        }
    }
}

impl std::error::Error for Error {}

impl From<postgres::Error> for Error {
    fn from(error: postgres::Error) -> Error {
        Error::Postgres(error)
    }
}

impl From<search::client::Error> for Error {
    fn from(error: search::client::Error) -> Error {
        // Somebody changed an index or an alias between our looking and our acting.
        match error.kind() {
            "aliases_not_found_exception" | "index_not_found_exception" => {
                Error::Outdated(error.to_string())
            }
            _ => Error::Search(error),
        }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Error {
        Error::Problems(vec![problem])
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Error {
        match error {
            ReadError::Outdated(error) => Error::Outdated(error.to_string()),
            ReadError::Data(error) | ReadError::Postgres(error) => Error::Postgres(error),
            ReadError::OverBudget => Problem::error("a page of keys is over 2 GB")
                .fix("use shorter keys")
                .into(),
        }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Error {
        Problem::error(format!("an internal task failed: {error}"))
            .fix("report this as a bug")
            .into()
    }
}
