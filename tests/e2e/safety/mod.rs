//! People's mistakes and odd rows, under default settings.

mod containment;
mod exact_filters;
mod file_mistakes;
mod holding;
mod odd_values;
mod outages;
mod ownership;
mod redirects;
mod renames;
mod secret_columns;
mod truthful_verify;
