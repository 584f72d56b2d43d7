//! Scheduled reports and jobs, from the cron line to the receiver.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};
use tracelake_model::Time;
use tracelake_notify::ScheduleLog;
use tracelake_store::{Lake, system_clock};

use crate::inbox::Inbox;
use crate::support::{Helper, Sandbox, assert_close, now_seconds, python};

const DAY: u64 = 86_400;

/// A lake whose daily report last ran three days ago, with a task that cost $1, $2 and $3 on the days since.
fn after_downtime(targets: &str) -> Sandbox {
    let midnight = now_seconds() / DAY * DAY;
    let task =
        |usd: u64| json!({ "agent": "<!channel>", "cost_usd": usd, "start_time": midnight - (4 - usd) * DAY + 60 });
    let sandbox = Sandbox::with(&[1, 2, 3].map(task));
    sandbox.configure(&format!("[[schedule]]\nname = 'daily'\ncron = '0 0 * * *'\nreport = 'day'\n{targets}"));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let lake = Lake::open(sandbox.path("lake").to_str().unwrap(), system_clock()).await.unwrap();
        ScheduleLog::new(&lake, "daily").position(Time((midnight - 3 * DAY) as i64 * 1_000_000)).await.unwrap();
    });
    sandbox
}

#[test]
fn missed_reports_are_made_up_in_order_and_wait_for_a_receiver_that_is_down() {
    let (webhook, slack) = (Inbox::new(), Inbox::new());
    webhook.state.lock().unwrap().is_down = true;
    let sandbox = after_downtime(&format!("webhook = '{}'\nslack = '{}'", webhook.url, slack.url));
    let server = sandbox.serve("");
    server.wait_until("Slack", || slack.messages().len() >= 3 && webhook.state.lock().unwrap().refused > 0);
    assert!(
        slack.messages()[2]["text"]
            .as_str()
            .unwrap()
            .contains("Agents spent $3.00 on 1 task, up 50.0% from $2.00 the day before.")
    );
    assert!(!server.log().contains("hook-secret"));
    assert_eq!(server.terminate(), Some(0));

    webhook.state.lock().unwrap().is_down = false;
    let server = sandbox.serve("");
    server.wait_until("the webhook", || webhook.messages().len() >= 3);
    assert_close(
        webhook.messages()[..3].to_vec(),
        json!([1, 2, 3].map(|usd| json!({ "schedule": "daily", "result": { "total_usd": usd } }))),
    );
    // One more is due if midnight has passed meanwhile.
    assert_eq!(slack.messages().len() as u64, sandbox.count("results"));
}

#[test]
fn two_servers_and_restarts_neither_skip_nor_repeat_a_run() {
    let (sandbox, inbox) =
        (Sandbox::with(&[json!({ "agent": "a", "success": true, "start_time": now_seconds() - 60 })]), Inbox::new());
    sandbox.configure(&format!("[[schedule]]\nname = 's'\ncron = '*/2 * * * * *'\njob = 'success_rate'\nby = ['agent']\nsince = '1h'\nwebhook = '{}'", inbox.url));
    let mut servers = vec![sandbox.serve(""), sandbox.serve("")];
    for _ in 0..3 {
        let so_far = inbox.messages().len();
        servers[0].wait_until("more runs", || inbox.messages().len() >= so_far + 2);
        assert_eq!(servers.remove(0).terminate(), Some(0));
        servers.push(sandbox.serve(""));
    }
    let messages = inbox.messages();
    let due = |message: &Value| tracelake_query::parse_moment(message["due_at"].as_str().unwrap(), Time(0)).unwrap().0;
    assert!(messages.windows(2).all(|pair| due(&pair[1]) - due(&pair[0]) == 2_000_000), "{messages:?}");
    assert_eq!(
        (&messages[0]["result"]["columns"][0], &messages[0]["result"]["rows"][0][0]),
        (&json!("agent"), &json!("a"))
    );
    assert_eq!(sandbox.count("(SELECT due_at FROM results GROUP BY due_at HAVING count(*) > 1)"), 0);
}

#[test]
#[ignore = "needs Python with aiosmtpd"]
fn a_real_smtp_server_gets_each_report_once_with_its_attachments() {
    let mut smtp = Helper(python("smtp_server.py", &[]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let (sender, lines) = std::sync::mpsc::channel();
    let output = BufReader::new(smtp.0.stdout.take().unwrap());
    std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    let next_line = || lines.recv_timeout(std::time::Duration::from_secs(120)).unwrap();
    let sandbox = after_downtime(&format!(
        "email = ['nobody@example.com', 'Lead <lead@example.com>']
        [smtp]\nurl = 'smtp://127.0.0.1:{}'\nusername = 'reports'\npassword = 'p@ss word'\nfrom = 'tracelake@example.com'",
        next_line()
    ));
    let server = sandbox.serve("");
    for usd in 1..=3 {
        let mail: Value = serde_json::from_str(&next_line()).unwrap();
        assert!(
            mail["to"] == json!(["lead@example.com"])
                && mail["subject"].as_str().unwrap().starts_with("daily: Agent spend, "),
            "{mail}"
        );
        let part = |name: &str| mail["parts"][name].as_str().unwrap();
        assert!(
            ["text/plain", "text/html", "report.html"]
                .iter()
                .all(|name| part(name).contains(&format!("Agents spent ${usd}.00")))
        );
        assert!(
            part("report.html").contains("&lt;!channel&gt;")
                && part("report.csv").contains(&format!("total_usd,{usd}.0"))
        );
    }
    server.wait_for_log("no such user");
    assert!(server.log().contains("try again later") && !server.log().contains("p@ss"));
}

#[test]
fn a_schedule_that_could_never_run_stops_the_start() {
    let sandbox = Sandbox::new();
    for (schedule, advice) in [
        ("cron = 'mondays'\nreport = 'week'", "is not a cron line"),
        ("cron = '0 0 31 2 *'\nreport = 'week'", "never comes"),
        ("cron = '@daily'", "either `report`"),
        ("cron = '@daily'\njob = 'compare'", "needs --param baseline"),
        ("cron = '@daily'\nreport = 'day'\nemail = ['a@example.com']", "needs an [smtp] section"),
    ] {
        sandbox.configure(&format!("[[schedule]]\nname = 's'\n{schedule}"));
        sandbox.sh("serve --listen 127.0.0.1:0").exits(2).says(advice);
    }
}
