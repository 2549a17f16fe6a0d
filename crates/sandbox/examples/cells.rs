//! `cells LEVEL COUNT COMMAND...` runs a command in COUNT cells, one after another, in the current
//! folder, and prints what each one cost.

use std::{env, error::Error, io, os::fd::AsFd, time::Instant};

use sekisho_sandbox::{Command, LAUNCHER_ARGUMENT, Level, Options, Policy, Sandbox, launcher_main};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match &arguments[..] {
        [first] if first == LAUNCHER_ARGUMENT => launcher_main(),
        [level, count, argv @ ..] => {
            let levels = [Level::Full, Level::Reduced, Level::None];
            let level = levels.into_iter().find(|known| known.to_string() == *level);
            run(level, count.parse()?, argv)
        }
        _ => Err("usage: cells auto|full|reduced|none COUNT COMMAND...".into()),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn run(level: Option<Level>, count: u32, argv: &[String]) -> Result<(), Box<dyn Error>> {
    let (scratch, workdir) = (tempfile::tempdir()?, env::current_dir()?);
    let options = Options { level, cells: scratch.path().join("cells") };
    let policy = Policy { workdir: Some(workdir.clone()), ..Policy::default() };

    let start = Instant::now();
    let sandbox = Sandbox::start(options).await?;
    eprintln!("started at `{}` in {:.2?}", sandbox.level(), start.elapsed());

    let (start, mut exit) = (Instant::now(), None);
    for _ in 0..count {
        let mut cell = sandbox.open(&policy).await?;
        cell.spawn(Command {
            argv: argv.iter().map(Into::into).collect(),
            env: Vec::new(),
            cwd: workdir.clone(),
            stdin: None,
            stdout: io::stdout().as_fd().try_clone_to_owned()?,
            stderr: io::stderr().as_fd().try_clone_to_owned()?,
        })
        .await?;
        exit = Some(cell.wait().await?);
    }
    eprintln!("{:.2?} for each cell; the last gave {exit:?}", start.elapsed() / count.max(1));

    let start = Instant::now();
    sandbox.shutdown().await;
    eprintln!("shut down in {:.2?}", start.elapsed());
    Ok(())
}
