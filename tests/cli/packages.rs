//! The tarball and the .deb, made from the binary under test and unpacked far from the checkout.

use std::process::Command;

use crate::support::{Project, Started, binary, repository};

fn output(command: &mut Command) -> String {
    let command = command.stdout(std::process::Stdio::piped());
    Started::new(command).finish().exits(0).stdout
}

#[test]
#[ignore = "needs dpkg-deb and binutils"]
fn each_package_does_the_main_job_where_it_is_unpacked() {
    let site = Project::new("").file("tarball/.keep", "");
    let mut build = Command::new(repository().join("packaging/build"));
    let made = output(build.arg("--binary").arg(binary()).arg("--out").arg(site.path("my dist")));
    let (tarball, deb) = made.trim_end().split_once('\n').unwrap();

    let unpack = ["-xf", tarball, "--strip-components=1", "-C"];
    output(Command::new("tar").args(unpack).arg(site.path("tarball")));
    output(Command::new("dpkg-deb").args(["--extract", deb]).arg(site.path("deb")));

    let depends = output(Command::new("dpkg-deb").args(["--field", deb, "Depends"]));
    assert!(depends.starts_with("libc6 (>= 2."), "{depends}");
    for prefix in ["tarball", "deb/usr"] {
        let project = Project::new("").binary(site.path(prefix).join("bin/sekisho"));
        project.sekisho(&["init", "mine"]).exits(0);
        project.sekisho(&["run", "mine"]).exits(0);
        assert!(project.read("out/latest/report/report.txt").starts_with("2 notes"));
        let digest = site.path(prefix).join("share/doc/sekisho/examples/digest");
        project.sekisho(&["check", digest.to_str().unwrap()]).exits(0);

        assert!(site.path(prefix).join("share/man/man1/sekisho-run.1.gz").exists());
        for (file, text) in [
            ("bash-completion/completions/sekisho", "resume"),
            ("fish/vendor_completions.d/sekisho.fish", "resume"),
            ("zsh/vendor-completions/_sekisho", "resume"),
            ("apparmor/extra-profiles/sekisho", "userns"),
            ("doc/sekisho/copyright", "The Sekisho authors"),
            ("doc/sekisho/THIRD-PARTY", "models.dev"),
            ("doc/sekisho/THIRD-PARTY", "Tokio Contributors"),
        ] {
            assert!(site.read(&format!("{prefix}/share/{file}")).contains(text), "{file}");
        }
    }
}
