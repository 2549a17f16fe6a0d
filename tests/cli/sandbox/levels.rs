//! Choosing a level, and what `doctor` says of it.

use std::process::Command;

use serde_json::{Value, json};

use super::site::{Level, Ran, SYSTEM_PATH, Site, at, succeed, trying};
use crate::support::Started;

/// Runs a command line in a user namespace of its own, under which no other may be made.
fn without_user_namespaces(site: &Site, line: &[String]) -> Command {
    let forbid = r#"echo 0 > /proc/sys/user/max_user_namespaces; exec "$@""#;
    let mut command = site.command("unshare");
    command.args(["-Ur", "sh", "-ec", forbid, "sh"]).args(line);
    command
}

fn ran(command: &mut Command) -> Ran {
    Ran::of(Started::new(command))
}

fn recorded_level(site: &Site, level: &str) -> bool {
    let messages = succeed(site.command(site.binary()).args(["messages", "last", "--json"]));
    messages.contains(&format!(r#""sandbox":"{level}""#))
}

#[test]
fn auto_falls_back_says_so_and_records_it() {
    at(&[Level::Reduced], |site| {
        let (allowed, refused) = (["echo > $HOME/x"], ["echo > x"]);
        let line = site.workflow(json!({ "job": { "run": trying(&allowed, &refused) } }));

        let usual = ran(site.command(&line[0]).args(&line[1..]));
        assert!(!usual.stderr.contains("reduced") && recorded_level(site, "full"), "{usual:#?}");

        let fallen = ran(&mut without_user_namespaces(site, &line));
        site.check(&fallen, "job", &allowed, &refused);
        assert!(
            fallen.stderr.contains("`reduced`") && recorded_level(site, "reduced"),
            "{fallen:#?}"
        );

        let demanded = ran(without_user_namespaces(site, &line).args(["--sandbox", "full"]));
        assert_ne!(demanded.code, Some(0));
        assert!(demanded.stderr.contains("`full` sandbox is not available"), "{demanded:#?}");
    });
}

#[test]
fn reduced_refuses_a_job_that_needs_more() {
    at(&[Level::Reduced], |site| {
        site.write("flow/plain/file", "");
        let job = json!({ "workdir": "plain", "workspace": "write" });
        site.expect(job, &["echo x > file; chmod +x file"], &["echo x > ../file"]);

        site.write("flow/plain/.git/config", "");
        let ran = site.run(
            json!({ "job": { "workdir": "plain", "workspace": "write", "run": "touch ran" } }),
        );
        let reason = ran.sandbox_refusal("job", "sandbox_unavailable");
        assert!(reason.contains(".git") && reason.contains("needs the `full` sandbox"), "{reason}");
        assert!(!site.path("flow/plain/ran").exists());
    });
}

fn finding<'a>(report: &'a Ran, name: &str) -> &'a Value {
    let checks = report.json["checks"].as_array().unwrap_or_else(|| panic!("{report:#?}"));
    checks.iter().find(|check| check["name"] == name).unwrap()
}

#[test]
fn doctor_says_how_to_get_full() {
    at(&[Level::Full], |site| {
        let line = [&site.binary().display().to_string(), "doctor", "--json"].map(String::from);

        let healthy = ran(site.command(&line[0]).args(&line[1..]));
        assert_eq!((healthy.code, &healthy.json["sandbox"]), (Some(0), &json!("full")));
        assert_eq!(finding(&healthy, "full")["status"], "ok");

        let limited = ran(&mut without_user_namespaces(site, &line));
        assert_eq!((limited.code, &limited.json["sandbox"]), (Some(0), &json!("reduced")));
        assert!(finding(&limited, "full")["fix"].as_str().unwrap().contains("max_user_namespaces"));
    });
}

#[test]
fn doctor_finds_agents_and_keys_and_prints_no_key() {
    at(&[Level::Full], |site| {
        site.write("tools/bin/codex", "#!/bin/sh\necho codex-cli 1.2.3 $OPENAI_API_KEY");
        site.write("tools/bin/gemini", "#!/bin/sh\necho 'no module named x' >&2; exit 1");
        let path = format!("{}:{SYSTEM_PATH}", site.path("tools/bin").display());
        site.env = vec![("PATH", path), ("OPENAI_API_KEY", "sk-never-printed".into())];

        let report = ran(site.command(site.binary()).args(["doctor", "--json"]));
        assert_eq!(finding(&report, "codex")["detail"], "codex-cli 1.2.3");
        assert_eq!(finding(&report, "gemini")["status"], "broken");
        assert_eq!(finding(&report, "openai")["status"], "ok");
        assert_eq!(finding(&report, "openrouter")["status"], "missing");
        assert!(
            finding(&report, "openrouter")["fix"].as_str().unwrap().contains("OPENROUTER_API_KEY")
        );

        let text = succeed(site.command(site.binary()).arg("doctor"));
        assert!(text.contains("codex-cli 1.2.3") && text.contains("no module named x"), "{text}");
        assert!(!format!("{text}{report:?}").contains("sk-never-printed"));
    });
}
