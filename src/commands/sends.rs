use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use sekisho_insight::{Exchange, Sent, Turn};
use sekisho_protocol::Decision;

use super::RunName;
use crate::{
    error::{Failure, Result},
    ui::{self, text},
};

/// List what a run sent to models, or tried to
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    run: RunName,
    /// Print the prompt and the reply of that send, for reading
    #[arg(long, value_name = "SEND", group = "one")]
    show: Option<usize>,
    /// Print the exact body of that send's request
    #[arg(long, value_name = "SEND", group = "one", conflicts_with = "json")]
    request: Option<usize>,
    /// Print the exact body of its reply
    #[arg(long, value_name = "SEND", group = "one", conflicts_with = "json")]
    reply: Option<usize>,
    /// Print a line of JSON for each send
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let (store, run) = self.run.load()?;
        let sends = || sekisho_insight::sends(&run);
        if let Some(position) = self.show.or(self.request).or(self.reply) {
            self.print_one(sekisho_insight::exchange(&store, &run, position)?)?;
        } else if self.json {
            ui::print_json(sends())?;
        } else if run.sends.is_empty() {
            ui::say("this run sent nothing to a model");
        } else {
            let header = [
                "SEND",
                "JOB",
                "MODEL",
                "OUTCOME",
                "ESTIMATE",
                "LIMIT",
                "RESERVE",
                "IN",
                "OUT",
                "COST",
                "SIZE LIMIT FROM",
            ];
            ui::print_table(header, sends().map(row))?;
            for (job, reason) in sends().filter_map(|it| Some((it.job, it.send.reason?))) {
                ui::print(format_args!("{job}: {reason}"))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    fn print_one(&self, exchange: Exchange) -> Result<()> {
        if self.json {
            return Ok(ui::print_json([exchange])?);
        }
        let Exchange { sent: Sent { position, job, send, .. }, request, reply, prompt, answer } =
            exchange;
        let request = request.ok_or_else(|| {
            Failure::Failed(format!(
                "the bodies of send {position} are not stored: `keep_prompts` was off, it was made \
                 only just now, or its Runner stopped first"
            ))
        })?;
        let body = match (self.request, self.reply, reply) {
            (Some(_), ..) => request,
            (_, Some(_), Some(reply)) => reply,
            (_, Some(_), None) => {
                return Err(Failure::Failed(format!(
                    "send {position} has no reply: it is {}",
                    send.outcome
                )));
            }
            (.., reply) => {
                ui::print(format_args!(
                    "send {position}, from {job} to {}: {}",
                    send.model_name(),
                    send.outcome
                ))?;
                send.reason.iter().try_for_each(ui::print)?;
                print_turns("prompt", &prompt, Some(request))?;
                return Ok(print_turns("reply", &answer, reply)?);
            }
        };
        // Anything but a terminal gets the very bytes.
        match io::stdout().is_terminal() {
            true => Ok(ui::print(body)?),
            false => {
                Ok(io::stdout().write_all(body.as_bytes()).and_then(|()| io::stdout().flush())?)
            }
        }
    }
}

/// A body in which no turn could be made out is printed as it is.
fn print_turns(side: &str, turns: &[Turn], body: Option<String>) -> io::Result<()> {
    let whole =
        body.filter(|_| turns.is_empty()).map(|text| Turn { role: "body".to_owned(), text });
    turns.iter().chain(&whole).try_for_each(|Turn { role, text }| {
        ui::print(format_args!(
            "\n{side}, {}:\n{}",
            text::one_line(role, 40),
            text::indented(text, 4)
        ))
    })
}

fn row(Sent { position, job, send, .. }: Sent) -> [String; 11] {
    let count = |tokens: Option<u64>| tokens.map_or("-".to_owned(), |tokens| tokens.to_string());
    let mark = if send.cost_estimated { "~" } else { "" };
    [
        position.to_string(),
        job.to_string(),
        send.model.clone(),
        if send.decision == Decision::Refused {
            send.decision.to_string()
        } else {
            send.outcome.to_string()
        },
        format!("{}+{}", send.estimate, send.margin),
        send.limit.to_string(),
        send.reserve.to_string(),
        count(send.input_tokens),
        count(send.output_tokens),
        send.cost.map_or("-".to_owned(), |cost| format!("{mark}{cost:.6}")),
        send.limit_from.clone(),
    ]
}
