use std::{
    io::{self, BufWriter, Write},
    process::ExitCode,
};

use sekisho_protocol::Envelope;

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
    /// Print each whole envelope as a line of JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let (store, id) = self.run.find()?;
        if self.json {
            let mut stdout = BufWriter::new(io::stdout().lock());
            for line in store.lines(id, 0) {
                writeln!(stdout, "{}", line?)?;
            }
            stdout.flush()?;
        } else {
            let rows = store
                .messages(id, 0)
                .map(|message| message.map(|message| row(Envelope::from(&message))));
            let rows = rows.collect::<std::result::Result<Vec<_>, _>>()?;
            ui::print_table(["SEQ", "CAUSE", "FROM", "TO", "TYPE", "SCHEMA", "PAYLOAD"], rows)?;
        }
        Ok(ExitCode::SUCCESS)
    }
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
