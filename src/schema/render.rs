//! Problems as a person reads them: cause, file, line, excerpt and fix.

use std::fmt;

use miette::{
    Diagnostic, GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteError,
    MietteSpanContents, SourceCode, SourceSpan, SpanContents,
};

use super::{Location, Source};
use crate::problem::{Problem, Severity};

/// Characters shown before and after the start of a place, so that a one-line file stays readable.
const BEFORE: usize = 40;
const AFTER: usize = 60;

impl Source {
    pub fn render(&self, problems: &[Problem], colour: bool) -> String {
        let mut theme = match colour {
            true => GraphicalTheme::unicode(),
            false => GraphicalTheme::unicode_nocolor(),
        };
        theme.characters.error = "error:".into();
        theme.characters.warning = "warning:".into();
        theme.characters.advice = "note:".into();
        // Unwrapped, a name can be searched for and the SQL of a fix can be pasted.
        let handler = GraphicalReportHandler::new_themed(theme)
            .with_wrap_lines(false)
            .with_links(false);
        let locate = self.locator();
        let reports = problems.iter().map(|problem| {
            let excerpt = (problem.place.as_ref())
                .and_then(&locate)
                .map(|location| Excerpt::new(self, location));
            let mut text = String::new();
            match handler.render_report(&mut text, &Report { problem, excerpt }) {
                Ok(()) => format!("{}\n", text.trim_matches('\n')),
                Err(fmt::Error) => format!("{}\n", printable_lines(&problem.to_string())),
            }
        });
        reports.collect::<Vec<_>>().join("\n")
    }
}

/// Keeps a terminal from obeying what it should show.
fn printable(character: char) -> char {
    match character {
        '\t' | '\r' => ' ',
        '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    }
}

fn printable_lines(text: &str) -> String {
    let lines = text
        .lines()
        .map(|line| line.chars().map(printable).collect());
    lines.collect::<Vec<String>>().join("\n")
}

/// The part of one line around a place.
#[derive(Debug)]
struct Excerpt {
    name: String,
    location: Location,
    text: String,
    marked: SourceSpan,
}

impl Excerpt {
    fn new(source: &Source, location: Location) -> Excerpt {
        let (before, after) = source.text.split_at(location.span.start);
        let before = before.rsplit('\n').next().unwrap_or_default();
        let after = after.lines().next().unwrap_or_default();
        let from = before.char_indices().nth_back(BEFORE).map_or(0, |at| at.0);
        let to = after.char_indices().nth(AFTER).map(|at| at.0);
        let shown = &after[..to.unwrap_or(after.len())];
        let (marked, rest) = shown.split_at(shown.floor_char_boundary(location.span.len()));

        let mut text = String::from(if from > 0 { "…" } else { "" });
        text.extend(before[from..].chars().map(printable));
        let start = text.len();
        text.extend(marked.chars().map(printable));
        let marked = (start..text.len()).into();
        text.extend(rest.chars().map(printable));
        text.push_str(if to.is_some() { "…\n" } else { "\n" });
        Excerpt {
            name: printable_lines(&source.name),
            location,
            text,
            marked,
        }
    }
}

impl SourceCode for Excerpt {
    fn read_span<'a>(
        &'a self,
        _: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        Ok(Box::new(MietteSpanContents::new_named(
            self.name.clone(),
            self.text.as_bytes(),
            (0..self.text.len()).into(),
            self.location.line - 1,
            self.location.column - 1,
            1,
        )))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{}", printable_lines(&problem.message))]
struct Report<'a> {
    problem: &'a Problem,
    excerpt: Option<Excerpt>,
}

impl Diagnostic for Report<'_> {
    fn severity(&self) -> Option<miette::Severity> {
        Some(match self.problem.severity {
            Severity::Note => miette::Severity::Advice,
            Severity::Warning => miette::Severity::Warning,
            Severity::Error => miette::Severity::Error,
        })
    }

    fn help<'a>(&'a self) -> Option<Box<dyn fmt::Display + 'a>> {
        Some(Box::new(printable_lines(self.problem.fix.as_ref()?)))
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(self.excerpt.as_ref()?)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let label = LabeledSpan::underline(self.excerpt.as_ref()?.marked);
        Some(Box::new(std::iter::once(label)))
    }
}
