//! What the terminal shows. Data goes to standard output, and all else to standard error.

pub(crate) mod closing;
pub(crate) mod progress;
pub(crate) mod question;
pub(crate) mod text;

use std::{
    fmt::Display,
    io::{self, BufWriter, Write},
};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use self::text::{inert, inert_json};

/// A line on standard error. A run must not stop because nobody reads that any more.
pub(crate) fn say(line: impl Display) {
    let _ = io::stderr().write_all(format!("{}\n", inert(&line.to_string())).as_bytes());
}

/// A line on standard output.
pub(crate) fn print(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", inert(&line.to_string()))
}

/// One line of JSON for each value.
pub(crate) fn print_json<T: Serialize>(values: impl IntoIterator<Item = T>) -> io::Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    for value in values {
        writeln!(stdout, "{}", inert_json(&serde_json::to_string(&value)?))?;
    }
    stdout.flush()
}

/// For a command whose exit code is its verdict, however little of its report was read.
pub(crate) fn unless_closed(printed: io::Result<()>) -> io::Result<()> {
    printed.or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}

pub(crate) fn print_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows = std::iter::once(header.map(str::to_owned)).chain(rows);
    let rows: Vec<_> = rows.map(|row| row.map(text::cell)).collect();
    let width = |cell: &String| if cell.is_ascii() { cell.len() } else { cell.width() };
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0));
    let (mut stdout, mut line) = (BufWriter::new(io::stdout().lock()), String::new());
    for row in &rows {
        line.clear();
        for (cell, column) in row.iter().zip(widths) {
            line.push_str(cell);
            line.extend(std::iter::repeat_n(' ', column - width(cell) + 1));
        }
        writeln!(stdout, "{}", line.trim_ascii_end())?;
    }
    stdout.flush()
}
