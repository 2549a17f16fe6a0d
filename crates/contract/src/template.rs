//! Text with `${{ … }}` in it.

use std::{ops::Range, sync::Arc};

use sekisho_protocol::Value;

use crate::{EvalError, Expr, ExprError, expr::scan, text::written};

const OPEN: &str = "${{";
const CLOSE: &str = "}}";

#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    source: Arc<str>,
    /// Each expression, with the bytes between its braces.
    holes: Arc<[(Range<usize>, Expr)]>,
}

impl Template {
    /// An error's range counts bytes of `source`.
    pub fn parse(source: &str) -> Result<Self, ExprError> {
        let mut holes = Vec::new();
        let mut done = 0;
        while let Some(found) = source[done..].find(OPEN) {
            let start = done + found + OPEN.len();
            let end = closing(source, start).ok_or_else(|| ExprError {
                message: "this `${{` has no `}}`; to write it as text, use `${{ '${{' }}`".into(),
                range: start - OPEN.len()..start,
            })?;
            let offset = offset(source, &(start..end));
            let expr = Expr::parse(source[start..end].trim()).map_err(|error| ExprError {
                range: error.range.start + offset..error.range.end + offset,
                ..error
            })?;
            holes.push((start..end, expr));
            done = end + CLOSE.len();
        }
        Ok(Self { source: source.into(), holes: holes.into() })
    }

    /// Text that stays as it is, whatever it holds.
    pub fn literal(text: &str) -> Self {
        Self { source: text.into(), holes: Arc::new([]) }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Each expression, after the byte of the template at which its source starts.
    pub fn exprs_with_offsets(&self) -> impl Iterator<Item = (usize, &Expr)> {
        self.holes.iter().map(|(range, expr)| (offset(&self.source, range), expr))
    }

    /// Writes a scalar as its text, a file as its name and anything else as JSON. What a value
    /// holds is never expanded in its turn.
    pub fn render(&self, roots: &[(&str, Value)]) -> Result<String, EvalError> {
        let mut text = String::new();
        let mut done = 0;
        for (range, expr) in self.holes.iter() {
            text += &self.source[done..range.start - OPEN.len()];
            text += &written(&expr.eval(roots)?);
            done = range.end + CLOSE.len();
        }
        Ok(text + &self.source[done..])
    }
}

fn offset(source: &str, hole: &Range<usize>) -> usize {
    hole.end - source[hole.clone()].trim_start().len()
}

/// The first `}}` that is neither in a string nor the end of a map.
fn closing(source: &str, start: usize) -> Option<usize> {
    let mut open_maps = 0usize;
    scan::code(source, start).find_map(|(at, byte)| {
        match byte {
            b'}' if open_maps == 0 && source[at..].starts_with(CLOSE) => return Some(at),
            b'}' => open_maps = open_maps.saturating_sub(1),
            b'{' => open_maps += 1,
            _ => {}
        }
        None
    })
}
