//! The commands, a file for each.

mod call;
mod cancel;
mod check;
mod completions;
mod count;
mod decide;
mod doctor;
mod exec;
mod fetch;
mod gate;
mod gc;
mod graph;
mod inbox;
mod init;
mod listening;
mod logs;
mod manual;
mod mcp;
mod messages;
mod rerun;
mod resume;
mod run;
mod runs;
mod schema;
mod sends;
mod serve;
mod show;
mod sitting;
mod test;
mod trace;
mod why;
mod worker;

use clap::{Parser, Subcommand};
use sekisho_engine::Run;
use sekisho_protocol::RunId;
use sekisho_runner::Store;

use crate::error::Result;

/// Runs multi-agent workflows, and checks everything that crosses an agent's boundary.
#[derive(Parser)]
#[command(name = "sekisho", version, max_term_width = 100)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Check(check::Args),
    Graph(graph::Args),
    Test(test::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
    Manual(manual::Args),

    Run(run::Args),
    Resume(resume::Args),
    Rerun(rerun::Args),
    Cancel(cancel::Args),
    Fetch(fetch::Args),
    Call(call::Args),

    Inbox(inbox::Args),
    Approve(decide::Approve),
    Reject(decide::Reject),
    Answer(decide::Answer),
    Resolve(decide::Resolve),

    Runs(runs::Args),
    Show(show::Args),
    Why(why::Args),
    Trace(trace::Args),
    Logs(logs::Args),
    Messages(messages::Args),
    Sends(sends::Args),

    Schema(schema::Args),

    Exec(exec::Args),
    Gate(gate::Args),
    Count(count::Args),
    Serve(serve::Args),
    Mcp(mcp::Args),
    Worker(worker::Args),
    Gc(gc::Args),
}

impl Cli {
    pub(crate) fn run(self) -> Result {
        match self.command {
            Command::Init(args) => args.run(),
            Command::Check(args) => args.run(),
            Command::Graph(args) => args.run(),
            Command::Completions(args) => args.run(),
            Command::Manual(args) => args.run(),
            Command::Test(args) => args.run(),
            Command::Doctor(args) => args.run(),
            Command::Run(args) => args.run(),
            Command::Resume(args) => args.run(),
            Command::Rerun(args) => args.run(),
            Command::Cancel(args) => args.run(),
            Command::Fetch(args) => args.run(),
            Command::Call(args) => args.run(),
            Command::Inbox(args) => args.run(),
            Command::Approve(args) => args.run(),
            Command::Reject(args) => args.run(),
            Command::Answer(args) => args.run(),
            Command::Resolve(args) => args.run(),
            Command::Runs(args) => args.run(),
            Command::Show(args) => args.run(),
            Command::Why(args) => args.run(),
            Command::Trace(args) => args.run(),
            Command::Logs(args) => args.run(),
            Command::Messages(args) => args.run(),
            Command::Sends(args) => args.run(),
            Command::Schema(args) => args.run(),
            Command::Exec(args) => args.run(),
            Command::Gate(args) => args.run(),
            Command::Count(args) => args.run(),
            Command::Serve(args) => args.run(),
            Command::Mcp(args) => args.run(),
            Command::Worker(args) => args.run(),
            Command::Gc(args) => args.run(),
        }
    }
}

#[derive(clap::Args)]
struct RunName {
    /// A run's id, the start of one, or `last`
    #[arg(value_name = "RUN")]
    run: String,
}

impl RunName {
    fn find(&self) -> Result<(Store, RunId)> {
        let store = open_store()?;
        let id = store.find(&self.run)?;
        Ok((store, id))
    }

    fn load(&self) -> Result<(Store, Run)> {
        let (store, id) = self.find()?;
        let run = store.load(id)?;
        Ok((store, run))
    }
}

/// For what a command reads and then exits with. Freeing a large run takes a good part of the time
/// that reading it did.
fn until_exit<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

fn open_store() -> Result<Store> {
    Ok(Store::open_usual()?)
}
