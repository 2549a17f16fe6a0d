use std::{
    env,
    fs::File,
    io::{self, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    num::NonZeroUsize,
    os::fd::AsFd,
    path::PathBuf,
    process::ExitCode,
};

use sekisho_runner::{Options, Store};
use sekisho_server::{Config, Guard, Service, TOKEN_VARIABLE, Token};
use tempfile::NamedTempFile;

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
        let (token, invitation) = match chosen {
            // The user knows it, so it is never printed.
            Some(token) => (token, None),
            None => {
                let token = Token::random();
                let invitation = Invitation::new(address, &token)?;
                (token, Some(invitation))
            }
        };
        let greeting = greeting(address, invitation.as_ref());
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

/// The link that signs a browser in.
enum Invitation {
    Printed(String),
    /// Standard error is a file, which jobs may be able to read, as with `nohup` in a workflow's
    /// folder. They cannot read the state folder.
    Kept(NamedTempFile),
}

impl Invitation {
    fn new(address: SocketAddr, token: &Token) -> Result<Self> {
        let ip = Some(address.ip()).filter(|ip| !ip.is_unspecified());
        let here = SocketAddr::new(ip.unwrap_or(Ipv4Addr::LOCALHOST.into()), address.port());
        let link = format!("http://{here}/?token={}", token.as_str());
        let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        if !stderr.metadata()?.is_file() {
            return Ok(Self::Printed(link));
        }
        let mut file = NamedTempFile::with_prefix_in("link-", Store::usual_folder()?)?;
        writeln!(file, "{link}")?;
        Ok(Self::Kept(file))
    }
}

fn greeting(address: SocketAddr, invitation: Option<&Invitation>) -> String {
    let mut lines = Vec::new();
    if !address.ip().is_loopback() {
        lines.push("other machines can reach this server, and it has no TLS of its own".to_owned());
    }
    lines.extend(invitation.map(|invitation| match invitation {
        Invitation::Printed(link) => format!("open {link}"),
        Invitation::Kept(file) => format!("open the link in {}", file.path().display()),
    }));
    lines.push(format!("listening on http://{address}"));
    lines.join("\n")
}

fn host_name(text: &str) -> std::result::Result<String, &'static str> {
    let is_name = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    let name = (is_name && !text.is_empty()).then(|| text.to_owned());
    name.ok_or("write the name alone, such as ops.example.com, with no scheme or port")
}
