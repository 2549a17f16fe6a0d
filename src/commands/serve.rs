use std::{
    env, io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    num::NonZeroUsize,
    path::PathBuf,
    process::ExitCode,
};

use sekisho_runner::Options;
use sekisho_server::{Config, Guard, Service, TOKEN_VARIABLE, Token};

use super::{
    check::checked,
    listening::{self, Signals},
    sitting::SandboxChoice,
};
use crate::{error::Result, ui};

/// Serve the web console and the HTTP API, and start workflows on their `schedule`
///
/// Clients give SEKISHO_SERVE_TOKEN as a bearer token; if it is not set, a random one is printed,
/// in a link that signs a browser in.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The workflows that may be started: files, or folders with a workflow.yaml
    #[arg(value_name = "WORKFLOW")]
    workflows: Vec<PathBuf>,
    /// Where to listen
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7878")]
    listen: String,
    /// A further name by which the server is reached, as behind a proxy; may be repeated
    #[arg(long = "allow-host", value_name = "NAME", value_parser = host_name)]
    hosts: Vec<String>,
    /// Where to publish
    #[arg(long, value_name = "DIR", default_value = "out")]
    out: PathBuf,
    /// How many runs may be going before another start is refused
    #[arg(long, value_name = "N", default_value = "32")]
    max_runs: NonZeroUsize,
    /// How many jobs of each run may run at once [default: 8, or the largest `parallel`]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    sandbox: SandboxChoice,
}

impl Args {
    pub(super) fn run(self) -> Result {
        self.workflows.iter().try_for_each(|path| checked(path, None).map(drop))?;
        let chosen = env::var_os(TOKEN_VARIABLE).filter(|token| !token.is_empty());
        let chosen =
            chosen.map(|token| Token::chosen(token.to_string_lossy().trim())).transpose()?;
        let (sandbox, slots) = (self.sandbox.level(), self.jobs.map(NonZeroUsize::get));
        let service = Service::open(Config {
            workflows: self.workflows,
            out: self.out,
            options: Options { sandbox, slots, ..Options::default() },
            max_runs: self.max_runs.get(),
            log: |line| ui::say(line),
        })?;
        let listener = listening::bind(&self.listen)?;

        let address = listener.local_addr()?;
        let is_chosen = chosen.is_some();
        let token = chosen.unwrap_or_else(Token::random);
        let greeting = greeting(address, (!is_chosen).then_some(&token));
        let guard = Guard::new(token, address.ip(), self.hosts);
        let runtime = tokio::runtime::Runtime::new()?;
        let served = runtime.block_on(serve(&service, guard, listener, &greeting));
        runtime.shutdown_background();
        served?;
        Ok(ExitCode::SUCCESS)
    }
}

async fn serve(
    service: &Service,
    guard: Guard,
    listener: TcpListener,
    greeting: &str,
) -> io::Result<()> {
    let mut signals = Signals::new()?;
    greeting.lines().for_each(ui::say);
    tokio::select! {
        served = sekisho_server::serve(service.clone(), guard, listener) => return served,
        () = signals.next() => {}
    }
    ui::say("stopping once no irreversible job is running; signal again to stop now");
    tokio::select! {
        () = service.stop() => {}
        () = signals.next() => {}
    }
    Ok(())
}

/// A token that the user chose is never printed.
fn greeting(address: SocketAddr, random: Option<&Token>) -> String {
    let mut lines = Vec::new();
    if !address.ip().is_loopback() {
        lines.push("other machines can reach this server, and it has no TLS of its own".to_owned());
    }
    if let Some(token) = random {
        let ip = Some(address.ip()).filter(|ip| !ip.is_unspecified());
        let here = SocketAddr::new(ip.unwrap_or(Ipv4Addr::LOCALHOST.into()), address.port());
        lines.push(format!("open http://{here}/?token={}", token.as_str()));
    }
    lines.push(format!("listening on http://{address}"));
    lines.join("\n")
}

fn host_name(text: &str) -> std::result::Result<String, &'static str> {
    let is_name = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    let name = (is_name && !text.is_empty()).then(|| text.to_owned());
    name.ok_or("write the name alone, such as ops.example.com, with no scheme or port")
}
