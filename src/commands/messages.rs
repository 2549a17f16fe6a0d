use std::{
    io::{self, BufWriter, Write},
    process::ExitCode,
};

use sekisho_protocol::{Envelope, RunId};
use sekisho_runner::Store;
use sekisho_telemetry::{CloudEvent, Transcriber};
use serde::Serialize;

use super::RunName;
use crate::{
    error::Result,
    ui::{self, text},
};

const MAX_PAYLOAD_CHARACTERS: usize = 70;

/// Print a run's journal
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    run: RunName,
    /// How to print it
    #[arg(long, default_value = "table", ignore_case = true)]
    format: Format,
    /// Print each whole envelope as a line of JSON
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    /// An envelope a line, as it is stored
    Json,
    /// A CloudEvent a line
    Cloudevents,
    /// The run's trace, as lines of OTLP JSON
    Otlp,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let (store, id) = self.run.find()?;
        let mut stdout = BufWriter::new(io::stdout().lock());
        match if self.json { Format::Json } else { self.format } {
            Format::Table => {
                let rows = store
                    .messages(id, 0)
                    .map(|message| message.map(|message| row(Envelope::from(&message))));
                let rows = rows.collect::<std::result::Result<Vec<_>, _>>()?;
                ui::print_table(["SEQ", "CAUSE", "FROM", "TO", "TYPE", "SCHEMA", "PAYLOAD"], rows)?;
            }
            Format::Json => {
                for line in store.lines(id, 0) {
                    writeln!(stdout, "{}", text::inert_json(&line?))?;
                }
            }
            Format::Cloudevents => {
                for message in store.messages(id, 0) {
                    write_line(&mut stdout, CloudEvent::from(&message?))?;
                }
            }
            Format::Otlp => write_trace(&mut stdout, &store, id)?,
        }
        stdout.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn write_trace(to: &mut impl Write, store: &Store, id: RunId) -> Result<()> {
    // Asked first, since an owner commits its last message before it lets go.
    let has_live_owner = store.has_live_owner(id);
    let mut transcriber = Transcriber::default();
    for message in store.messages(id, 0) {
        transcriber.push(&message?).map_or(Ok(()), |request| write_line(to, request))?;
    }
    Ok(transcriber.finish(has_live_owner).map_or(Ok(()), |request| write_line(to, request))?)
}

fn write_line(to: &mut impl Write, value: impl Serialize) -> io::Result<()> {
    writeln!(to, "{}", text::inert_json(&serde_json::to_string(&value)?))
}

fn row(envelope: Envelope) -> [String; 7] {
    [
        envelope.seq.to_string(),
        envelope.causation_id.map(|cause| cause.seq.to_string()).unwrap_or_default(),
        envelope.sender,
        envelope.recipient,
        envelope.message_type.to_string(),
        format!("{}@{}", envelope.schema, envelope.schema_version),
        text::one_line(&envelope.payload.to_string(), MAX_PAYLOAD_CHARACTERS),
    ]
}
