//! Diagnostics as a terminal shows them.

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Renderer, Snippet};

use crate::{Diagnostic, Loaded, Severity};

/// A longer line (a whole JSON file, say) is named but not quoted.
const LONGEST_QUOTED_LINE: usize = 1_000;

impl Loaded {
    /// Every diagnostic with its source line. `folder_prefix` is the workflow's folder as the user
    /// named it, or empty.
    pub fn render(&self, folder_prefix: &str, color: bool) -> String {
        let renderer = if color { Renderer::styled() } else { Renderer::plain() };
        let separator =
            if folder_prefix.is_empty() || folder_prefix.ends_with('/') { "" } else { "/" };
        let mut output = String::new();
        for diagnostic in &self.diagnostics {
            let level = match diagnostic.severity {
                Severity::Error => Level::ERROR,
                Severity::Warning => Level::WARNING,
                Severity::Note => Level::NOTE,
            };
            let path = printable(&format!("{folder_prefix}{separator}{}", diagnostic.file));
            let group = level
                .primary_title(printable(&diagnostic.message))
                .id(diagnostic.code.to_string())
                .element(self.excerpt(diagnostic, path))
                .element(Level::HELP.with_name("fix").message(printable(&diagnostic.fix)));
            output += &renderer.render(&[group]);
            output += "\n\n";
        }
        output
    }

    fn excerpt(&self, diagnostic: &Diagnostic, path: String) -> Element<'static> {
        let Some(text) = self.definitions.get(&diagnostic.file) else {
            return Origin::path(path).into();
        };
        let rest = &text[diagnostic.line_start..];
        let line = rest[..rest.floor_char_boundary(LONGEST_QUOTED_LINE)].split('\n').next();
        let line =
            line.filter(|line| matches!(rest.as_bytes().get(line.len()), None | Some(b'\n')));
        let Some(line) = line.filter(|line| !line.is_empty()) else {
            return Origin::path(path).line(diagnostic.line).char_column(diagnostic.column).into();
        };
        // Replacing a character changes its length, so each end is measured after replacing.
        let offset = |at: usize| {
            printable(&line[..line.floor_char_boundary(at - diagnostic.line_start)]).len()
        };
        let marked = offset(diagnostic.bytes.start)..offset(diagnostic.bytes.end);
        Snippet::source(printable(line))
            .line_start(diagnostic.line)
            .path(path)
            .annotation(AnnotationKind::Primary.span(marked))
            .into()
    }
}

/// Replaces each character that a terminal would obey with one that it shows.
fn printable(text: &str) -> String {
    let picture = |c: char| match c {
        '\t' => c,
        '\0'..' ' => char::from_u32(0x2400 + u32::from(c)).unwrap_or(char::REPLACEMENT_CHARACTER),
        '\u{7f}'..='\u{9f}'
        | '\u{61c}'
        | '\u{200e}'
        | '\u{200f}'
        | '\u{202a}'..='\u{202e}'
        | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.chars().map(picture).collect()
}
