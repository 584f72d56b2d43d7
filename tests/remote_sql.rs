//! SQL over HTTP and the Postgres protocol.

use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Answer, Sandbox, Server, from_environment, python, read_json, repository, succeeds};

const ENDLESS: &str = "SELECT count(*) FROM range(1000000000000) WHERE value % 7 = 9";

fn lake() -> Sandbox {
    let task = |(agent, usd): (&str, f64)| json!({ "agent": agent, "cost_usd": usd, "success": usd > 1.0, "start_time": "2026-11-02T09:00:00Z", "tenant": "acme", "limits": { "seats": 5 } });
    Sandbox::with(&[("a", 1.0), ("a", 2.0), ("=b'; --", 4.0)].map(task))
}

fn ask(server: &Server, request: Value) -> Answer {
    server.send("POST /api/v1/sql", &[], request.to_string().as_bytes())
}

#[track_caller]
fn refuses(server: &Server, sql: &str, status: u16, words: &str) {
    let answer = ask(server, json!({ "sql": sql }));
    assert!(
        answer.status == status && answer.text().contains(words),
        "{:.80}: {} {}",
        sql,
        answer.status,
        answer.text()
    );
}

#[test]
fn a_query_gives_rows_in_each_format_and_reaches_any_attribute() {
    let sandbox = lake();
    let server = sandbox.serve("");
    let sql = "SELECT agent, sum(cost_usd) AS usd, max(attributes -> 'limits' ->> 'seats') AS seats FROM tasks WHERE attributes ->> 'tenant' = 'acme' GROUP BY agent ORDER BY usd";
    let rows = json!([{ "agent": "a", "usd": 3.0, "seats": "5" }, { "agent": "=b'; --", "usd": 4.0, "seats": "5" }]);
    assert_eq!(ask(&server, json!({ "sql": sql })).json(), rows);
    assert_eq!(
        ask(&server, json!({ "sql": sql, "format": "csv" })).text(),
        "agent,usd,seats\na,3.0,5\n'=b'; --,4.0,5\n"
    );
    assert_eq!(ask(&server, json!({ "sql": sql, "until": "2026-11-01" })).json(), json!([]));

    let everything = "SELECT *, attributes -> 'tenant' AS tenant FROM tasks";
    sandbox.write("served.parquet", ask(&server, json!({ "sql": everything, "format": "parquet" })).body);
    sandbox.run(&["sql", everything, "--output", "written.parquet"]).exits(0).says("Wrote 3 rows");
    for name in ["served.parquet", "written.parquet"] {
        let mut reader = parquet::arrow::arrow_reader::ParquetRecordBatchReader::try_new(
            bytes::Bytes::from(std::fs::read(sandbox.path(name)).unwrap()),
            10,
        )
        .unwrap();
        assert_eq!(
            tracelake_query::records::json_rows(&reader.next().unwrap().unwrap()).unwrap()[2].last().unwrap(),
            "acme"
        );
    }
    sandbox.run(&["sql", "SELECT CAST(agent AS INT) FROM tasks", "--output", "written.csv"]).exits(1);
    assert!(!sandbox.path("written.csv").exists(), "a failed query left a file");
    assert_eq!(server.send("GET /api/v1/jobs/cost_distribution?by=agent", &[], b"").json()[1]["total_usd"], 3.0);
    assert_eq!(
        sandbox.count(
            "columns WHERE table_name = 'tasks' AND column_name = 'cost_usd' AND description LIKE 'US dollars%'"
        ),
        1
    );
}

#[test]
fn nothing_but_the_lakes_tables_can_be_read_and_nothing_written() {
    let sandbox = lake();
    sandbox.write("private.csv", "word\nhidden\n");
    sandbox.write("private.sql", "SELECT 'hidden'");
    let server = sandbox.serve("");
    for sql in [
        "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'private.csv'",
        "COPY (SELECT 1) TO 'out.csv'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO 'out.csv'",
        "SELECT 1 AS n INTO t",
        "CREATE VIEW v AS SELECT 1",
        "DROP TABLE tasks",
        "INSERT INTO scores (name) VALUES ('success')",
        "DELETE FROM tasks",
        "SET datafusion.runtime.memory_limit = '99G'",
    ] {
        refuses(&server, sql, 400, "only reads");
    }
    refuses(&server, "SELECT * FROM 'private.csv'", 400, "not found");
    refuses(&server, "SELECT 1; SELECT 2", 400, "single");
    assert_eq!(server.get("/api/v1/jobs/private.sql").0, 404);
    assert!(!sandbox.path("out.csv").exists());
}

#[test]
fn a_query_past_a_limit_fails_clearly_and_the_next_one_runs() {
    let sandbox = lake();
    sandbox.configure("[serve.sql]\ntimeout = '100s'\nmemory_mib = 256\nmax_rows = 1000");
    let server = sandbox.serve("");
    refuses(&server, "SELECT * FROM range(1001)", 422, "limit of 1000 rows");
    refuses(&server, "SELECT length(repeat('x', 1000000000))", 422, "memory limit of 256 MiB");
    refuses(
        &server,
        "SELECT count(*) FROM (SELECT DISTINCT value, repeat('x', 2000) || value FROM range(100000000))",
        422,
        "memory limit of 256 MiB",
    );
    refuses(&server, &format!("SELECT {}1{}", "(".repeat(500), ")".repeat(500)), 422, "nested");
    refuses(&server, &format!("SELECT 1{}", " + 1".repeat(100_000)), 422, "longer than the limit");
    assert_eq!(ask(&server, json!({ "sql": "SELECT count(*) AS n FROM tasks" })).json(), json!([{ "n": 3 }]));
    assert_eq!(server.terminate(), Some(0));

    sandbox.configure("[serve.sql]\ntimeout = '2s'");
    refuses(&sandbox.serve(""), ENDLESS, 422, "time limit of 2s");
}

#[test]
fn hanging_up_cancels_a_query_and_ingest_goes_on_beside_it() {
    let sandbox = lake();
    sandbox.configure("[serve.sql]\ntimeout = '1h'\nconcurrent = 1");
    let server = sandbox.serve("");
    let (mut connection, body) =
        (std::net::TcpStream::connect(&server.address).unwrap(), json!({ "sql": ENDLESS }).to_string());
    write!(connection, "POST /api/v1/sql HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}", body.len())
        .unwrap();
    server.wait_until("a worker", || server.children() == 1);
    assert_eq!(server.send("POST /api/v1/records", &[], br#"{"success": true}"#).status, 200);
    server.wait_until("the task", || sandbox.count("tasks") == 4);
    drop(connection);
    server.wait_until("the worker's end", || server.children() == 0);
    assert_eq!(ask(&server, json!({ "sql": "SELECT 1 AS n" })).json(), json!([{ "n": 1 }]));
}

fn postgres(sandbox: &Sandbox) -> (Server, String) {
    // Unoptimised and beside other tests, a query of the catalogue can take most of the usual limit.
    sandbox.configure("[serve.sql]\ntimeout = '5m'");
    let server = sandbox.serve_with(
        &[("TRACELAKE_READ_TOKEN", "reader"), ("TRACELAKE_WRITE_TOKEN", "writer")],
        "--postgres 127.0.0.1:0",
    );
    let address = server.log().split("SQL on ").nth(1).unwrap().lines().next().unwrap().to_owned();
    (server, address)
}

#[test]
#[ignore = "needs psql"]
fn psql_signs_in_lists_tables_and_queries() {
    let sandbox = lake();
    let (_server, address) = postgres(&sandbox);
    let psql = |password: &str, command: &str| {
        let output = Command::new("psql")
            .args(["-XAtw", &address, "-c", command])
            .env("PGPASSWORD", password)
            .env("PGUSER", "anyone")
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_eq!(
        psql(
            "reader",
            "SELECT agent, sum(cost_usd) FROM tasks WHERE attributes->>'tenant' = 'acme' GROUP BY 1 ORDER BY 2"
        ),
        "a|3.0\n=b'; --|4.0\n"
    );
    assert!(psql("reader", "\\dt").contains("public|tasks|table"), "{}", psql("reader", "\\dt"));
    // It takes several queries, which must agree on the table's number.
    for described in [(); 5].map(|()| psql("reader", "\\d tasks")) {
        assert!(
            described.starts_with("trace_id|text") && described.contains("subagent_cost_usd|double precision"),
            "{described}"
        );
    }
    assert!(psql("reader", "DELETE FROM tasks").contains("only reads"));
    assert!(psql("writer", "SELECT 1").contains("password authentication failed"));
}

#[test]
#[ignore = "needs Python with psycopg"]
fn psycopg_binds_parameters_and_cancels() {
    let sandbox = lake();
    let (_server, address) = postgres(&sandbox);
    succeeds(&mut python("query_postgres.py", &[&address, ENDLESS]));
}

#[test]
#[ignore = "needs Python with SQLAlchemy, pandas and asyncpg"]
fn pythons_pools_connect_with_their_defaults() {
    let sandbox = lake();
    let (_server, address) = postgres(&sandbox);
    succeeds(&mut python("query_with_pools.py", &[&address]));
}

#[test]
#[ignore = "needs Java and the JDBC driver"]
fn jdbc_lists_tables_and_columns() {
    let sandbox = lake();
    let (_server, address) = postgres(&sandbox);
    let mut java = Command::new("java");
    java.args(["-cp", &from_environment("TRACELAKE_TEST_JDBC")]).arg(repository().join("tests/clients/QueryJdbc.java"));
    let printed = succeeds(java.arg(address));
    for line in ["schema public", "table tasks", "column cost_usd float8", "sum 3.0"] {
        assert!(printed.lines().any(|found| found == line), "{line} is not in {printed}");
    }
}

/// Grafana itself is not run, so its macros are expanded here as its manual describes them.
#[test]
#[ignore = "needs psql"]
fn grafana_finds_columns_and_its_panels_have_rows() {
    let sandbox = lake();
    let (_server, address) = postgres(&sandbox);
    let rows = |sql: &str| {
        let flags = ["--no-psqlrc", "--tuples-only", "--no-align", "--command", sql, &address];
        succeeds(Command::new("psql").args(flags).env("PGPASSWORD", "reader"))
    };
    let on_the_path = "quote_ident(table_schema) IN (SELECT CASE WHEN trim(s[i]) = '\"$user\"' THEN user ELSE trim(s[i]) END
        FROM generate_series(array_lower(string_to_array(current_setting('search_path'),','),1),
            array_upper(string_to_array(current_setting('search_path'),','),1)) as i, string_to_array(current_setting('search_path'),',') s)";
    let tables = rows(&format!(
        "SELECT CASE WHEN {on_the_path} THEN quote_ident(table_name) ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS \"table\"
        FROM information_schema.tables WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog')
        ORDER BY CASE WHEN {on_the_path} THEN 0 ELSE 1 END, 1"
    ));
    assert!(tables.lines().any(|table| table == "tasks"), "{tables}");
    let columns = rows(&format!(
        "SELECT quote_ident(column_name) AS \"column\", data_type AS \"type\" FROM information_schema.columns
        WHERE CASE WHEN array_length(parse_ident('tasks'),1) = 2
            THEN quote_ident(table_schema) = (parse_ident('tasks'))[1] AND quote_ident(table_name) = (parse_ident('tasks'))[2]
            ELSE quote_ident(table_name) = 'tasks' AND {on_the_path} END"
    ));
    assert!(columns.contains("cost_usd|"), "{columns}");

    let dashboard = read_json(repository().join("deploy/grafana/lake.json"));
    let panels = dashboard["panels"].as_array().unwrap().iter().map(|panel| {
        let sql = panel["targets"][0]["rawSql"].as_str().unwrap();
        let sql = sql.replace(
            "$__timeFilter(start_time)",
            "start_time BETWEEN '2026-11-02T00:00:00Z' AND '2026-11-03T00:00:00Z'",
        );
        rows(&sql.replace(
            "$__timeGroupAlias(start_time, $__interval)",
            "floor(extract(epoch from start_time)/60)*60 AS \"time\"",
        ))
    });
    for (rows, expected) in panels.zip(["1793610000.0|a|3.0", "1793610000.0|none|3.0", "|7.0", "|t|4.0"]) {
        assert!(rows.lines().any(|row| row.ends_with(expected)), "{expected} is not in {rows}");
    }
}
