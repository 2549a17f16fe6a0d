//! The programs on `PATH` work in a job with no settings, and the credentials beside them stay closed.

use std::{env, fs, os::unix::fs::symlink, process::Command};

use serde_json::json;

use super::site::{CONFINED, Level, SYSTEM_PATH, Site, WITH_CONTROL, at, succeed};
use crate::support::installed;

fn put_on_path(site: &mut Site, folders: &[&str]) {
    let folders: Vec<_> =
        folders.iter().map(|folder| site.path(folder).display().to_string()).collect();
    site.env.push(("PATH", format!("{}:{SYSTEM_PATH}", folders.join(":"))));
}

/// The version managers are stand-ins with the real ones' layouts. The virtual environment is real.
#[test]
#[ignore = "needs python3"]
fn installations_in_the_home_folder_work_without_their_credentials() {
    at(WITH_CONTROL, |site| {
        let reading = |file: &str| format!("#!/bin/sh\ncat $(dirname $(realpath $0))/{file}");
        let node = "home/.nvm/versions/node/v22.0.0";
        site.write(&format!("{node}/bin/node"), reading("../include/node.h"));
        site.write(&format!("{node}/lib/node_modules/npm/bin/cli.js"), reading("../package.json"));
        symlink("../lib/node_modules/npm/bin/cli.js", site.path(node).join("bin/npm")).unwrap();
        site.write("home/.pyenv/shims/tool", "#!/bin/sh\ncat $PYENV_ROOT/version");
        site.write("home/.cargo/bin/rustup", "#!/bin/sh\ncat $RUSTUP_HOME/settings.toml");
        site.write("home/.local/share/agent/versions/1.0", "#!/bin/sh");
        fs::create_dir(site.path("home/.local/bin")).unwrap();
        symlink("../share/agent/versions/1.0", site.path("home/.local/bin/agent")).unwrap();
        succeed(site.command("python3").args(["-m", "venv", "--without-pip", "home/venv"]));
        let needed = [
            &format!("{node}/include/node.h"),
            &format!("{node}/lib/node_modules/npm/package.json"),
            "home/.pyenv/version",
            "home/.rustup/settings.toml",
        ];
        let credentials = [
            &format!("{node}/etc/npmrc"),
            "home/.pyenv/versions/3.12.0/pip.conf",
            "home/.cargo/credentials.toml",
            "home/.local/share/agent/auth.json",
            "home/venv/pip.conf",
            "home/.netrc",
        ];
        needed.iter().chain(&credentials).for_each(|file| site.write(file, "text"));
        let folders =
            ["home/venv/bin", "home/.pyenv/shims", "home/.cargo/bin", "home/.local/bin", "home"];
        put_on_path(site, &[&folders[..], &[&format!("{node}/bin")]].concat());

        let in_venv = "python -c 'import sys; assert sys.prefix != sys.base_prefix'";
        let reads = credentials.map(|file| format!("cat @/{file}"));
        let works = ["node", "npm", "tool", "rustup", "agent", in_venv];
        site.expect(json!({}), &works, &reads.each_ref().map(String::as_str));
    });
}

#[test]
#[ignore = "needs python3"]
fn this_machines_own_python_cargo_and_git_work() {
    at(CONFINED, |site| {
        // They may be in the home folder of whoever runs the tests.
        if site.user.is_some() {
            return;
        }
        let names =
            ["PATH", "HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "PYENV_ROOT", "PYENV_VERSION"];
        site.env =
            names.into_iter().filter_map(|name| Some((name, env::var(name).ok()?))).collect();
        let which = "python3 -c 'import ssl, sys; print(sys.executable)'";
        let python = succeed(site.command("sh").args(["-c", which]));
        site.expect(
            json!({}),
            &[
                &format!(r#"test "$({which})" = '{}'"#, python.trim()),
                "cd $TMPDIR; cargo new -q hello; cd hello; cargo run -q --offline",
                "cd $TMPDIR/hello; git add .; git -c user.name=n -c user.email=e@example.com commit -qm m",
            ],
            &[],
        );
    });
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_real_node_in_the_layout_of_nvm_works() {
    at(CONFINED, |site| {
        let folder = "home/.nvm/versions/node/v22.22.0/bin";
        fs::create_dir_all(site.path(folder)).unwrap();
        succeed(
            Command::new("cp")
                .arg(installed("SEKISHO_TEST_AGENTS").join("node"))
                .arg(site.path(folder)),
        );
        put_on_path(site, &[folder]);
        site.expect(json!({}), &["node -p process.execPath | grep nvm"], &[]);
    });
}

#[test]
#[ignore = "needs the agent CLIs"]
fn the_sandbox_of_codex_works_inside_full() {
    at(&[Level::Full], |site| {
        site.env.push((
            "PATH",
            format!("{}:{SYSTEM_PATH}", installed("SEKISHO_TEST_AGENTS").display()),
        ));
        let settings =
            "-c sandbox_mode=workspace-write -c sandbox_workspace_write.exclude_slash_tmp=true";
        let nested =
            |command: &str| format!("cd $SEKISHO_STAGING; codex sandbox {settings} -- {command}");
        site.expect(
            json!({}),
            &[&nested("touch made"), "touch $HOME/x"],
            &[&nested("touch $HOME/y")],
        );

        // Here the warden makes its removals and renames.
        let editing =
            format!("codex sandbox {settings} -- sh -ec 'touch a; mv a b; mkdir c; rm -r b c'");
        site.expect(
            json!({ "workspace": "write" }),
            &[&editing],
            &[&nested("rm $SEKISHO_WORKDIR/workflow.yaml")],
        );
    });
}
