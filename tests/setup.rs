//! `init`, `config check`, completions and the version.

use std::process::Command;

use crate::support::{Sandbox, succeeds};

fn with_secrets() -> Sandbox {
    let mut sandbox = Sandbox::new();
    let secrets = [
        ("KAFKA_PASSWORD", "k"),
        ("SMTP_PASSWORD", "s"),
        ("FIGURES_TOKEN", "f"),
        ("OPENAI_API_KEY", "o"),
        ("SLACK_WEBHOOK_URL", "http://127.0.0.1:9/hook"),
    ];
    sandbox.environment.extend(secrets.map(|(name, value)| (name, value.to_owned())));
    sandbox
}

#[test]
fn init_writes_a_file_that_is_valid_as_it_is_and_with_every_setting_on() {
    let sandbox = with_secrets();
    std::fs::remove_file(sandbox.path("tracelake.toml")).unwrap();

    sandbox.sh("init").exits(0).says("Wrote tracelake.toml");
    sandbox.sh("config check").exits(0).says("tracelake.toml is valid");

    let written = std::fs::read_to_string(sandbox.path("tracelake.toml")).unwrap();
    let all_on: Vec<_> = written.lines().map(|line| line.strip_prefix("# ").unwrap_or(line)).collect();
    assert!(all_on.contains(&"report = \"week\""));
    sandbox.write("all.toml", all_on.join("\n"));
    sandbox.sh("config check all.toml").exits(0);
    assert!(!sandbox.path("lake").exists());
}

#[test]
fn init_leaves_an_existing_file_alone() {
    let sandbox = Sandbox::new();
    sandbox.configure("# mine");

    sandbox.sh("init").exits(2).says("exists and was left as it is");

    assert_eq!(std::fs::read_to_string(sandbox.path("tracelake.toml")).unwrap(), "# mine");
    assert!(sandbox.sh("init -").exits(0).out.contains("# [serve]"));
}

#[test]
fn config_check_names_what_serve_would_refuse() {
    let schedule = "[[schedule]]\nname = 'weekly'\n";
    let sandbox = Sandbox::new();
    for (toml, problem) in [
        ("[tasks]\ntimeuot = '5m'", "timeuot"),
        ("[serve]\nlisten = '4318'", "HOST:PORT"),
        ("[kafka]\ntopics = ['spans']", "brokers"),
        ("[[price]]\nmodel = 'm'\ninput = 1", "needs both"),
        ("[[serve.job]]\nname = 'succes_rate'", "did you mean `success_rate`"),
        ("[[serve.job]]\nname = 'success_rate'\nby = ['relase']", "did you mean `release`"),
        ("[[alerts.rule]]\nname = 'r'\nsql = 'SELECT nonsense FROM tasks'\ncondition = 'nonsense > 1'", "nonsense"),
        (&format!("{schedule}cron = 'on Mondays'\nreport = 'week'"), "weekly"),
        (&format!("{schedule}cron = '0 8 * * *'\nreport = 'week'\nslack = '${{UNSET_HOOK}}'"), "UNSET_HOOK is not set"),
    ] {
        sandbox.configure(toml);
        sandbox.sh("config check").exits(2).says("in the configuration tracelake.toml").says(problem);
    }
    sandbox.sh("config check absent.toml").exits(2).says("absent.toml");
}

#[test]
fn a_configuration_saved_on_windows_is_read() {
    let sandbox = Sandbox::new();
    sandbox.configure("\u{feff}[tasks]\r\ntimeout = \"5m\"\r\n");

    sandbox.sh("config check").exits(0);
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::new();
    sandbox.write("complete.sh", sandbox.sh("completions bash").exits(0).out);
    let complete = |words: &str| {
        let script = format!(
            "source complete.sh; COMP_WORDS=(tracelake {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1));
             _tracelake tracelake \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        succeeds(Command::new("bash").args(["-c", &script]).current_dir(sandbox.path("")))
    };

    assert_eq!(complete("sq"), "sql\n");
    assert_eq!(complete("canary --cand"), "--candidate\n");
    assert_eq!(complete("report --la"), "--lake\n");
}

#[test]
fn the_version_is_the_package_s() {
    assert_eq!(Sandbox::new().sh("--version").exits(0).out, concat!("tracelake ", env!("CARGO_PKG_VERSION"), "\n"));
}

#[test]
#[cfg(not(feature = "cluster"))]
fn a_build_without_the_cluster_says_how_to_get_it() {
    let sandbox = Sandbox::new();
    for line in ["cluster scheduler", "job doctor --scheduler 127.0.0.1:9"] {
        sandbox.sh(line).exits(2).says("--features cluster");
    }
}
