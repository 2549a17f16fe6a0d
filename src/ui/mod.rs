//! What the terminal shows. Data goes to standard output, and all else to standard error.

pub(crate) mod closing;
pub(crate) mod progress;
pub(crate) mod question;
pub(crate) mod text;

use std::{
    fmt::Display,
    io::{self, BufWriter, Write},
};

use comfy_table::{Table, presets};
use serde::Serialize;

use self::text::inert;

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
        serde_json::to_writer(&mut stdout, &value)?;
        stdout.write_all(b"\n")?;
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
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| text::one_line(&cell, usize::MAX))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 1)));
    print(table.trim_fmt())
}
