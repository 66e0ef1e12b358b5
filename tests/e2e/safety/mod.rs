//! People's mistakes and odd rows, under default settings.

mod exact_filters;
mod file_mistakes;
mod odd_values;
mod outages;
mod redirects;
mod secret_columns;
mod truthful_verify;
