//! Checks in the real Codex sandbox: ordinary test suites pass, and access to the host is denied.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use crate::checks::get_check_detail;
use crate::fixture::RealCliFixture;

fn install_programs(fixture: &RealCliFixture, names: &[&str]) {
    for name in names {
        fixture.install_program(
            name,
            which::which(name).unwrap_or_else(|_| panic!("this test needs {name}")),
        );
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn cargo_suite_passes_with_cached_dependency_server_and_child_process() {
    let fixture = RealCliFixture::new();
    let home = std::env::home_dir().unwrap();
    fixture.set_env(
        "CARGO_HOME",
        std::env::var_os("CARGO_HOME").unwrap_or(home.join(".cargo").into()),
    );
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap();
    fixture.write_file(
        "Cargo.toml",
        "[package]\nname = 'demo'\nedition = '2024'\n[dependencies]\nstrsim = '0.11'\n",
    );
    let test_source = r#"#[test] fn works() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        std::net::TcpStream::connect(server.local_addr().unwrap()).unwrap();
        assert_eq!(std::process::Command::new("echo").arg("hi").output().unwrap().stdout, b"hi\n");
        assert_eq!(strsim::levenshtein("a", "b"), 1);
    }"#;
    fixture.write_file("src/lib.rs", test_source);
    assert_eq!(
        get_check_detail(
            &fixture,
            &format!(
                "PATH={}:/usr/bin:/bin cargo test --offline",
                toolchain.display()
            )
        ),
        "passed"
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn npm_suite_passes_with_dependency_server_and_child_process() {
    let fixture = RealCliFixture::new();
    install_programs(&fixture, &["npm"]);
    fixture.write_file("package.json", r#"{"scripts": {"test": "node --test"}}"#);
    fixture.write_file("node_modules/greeting/index.js", "module.exports = 'hi'");
    let test_source = r"const assert = require('assert'), greeting = require('greeting');
    require('node:test')('works', async () => {
      const server = require('http').createServer((_, reply) => reply.end(greeting));
      await new Promise(ready => server.listen(0, '127.0.0.1', ready));
      assert.equal(await (await fetch(`http://127.0.0.1:${server.address().port}`)).text(), 'hi');
      server.close();
      assert.equal(require('child_process').execSync('node -p 1+1').toString(), '2\n');
    });";
    fixture.write_file("a.test.js", test_source);
    assert_eq!(get_check_detail(&fixture, "npm test"), "passed");
}

#[test]
#[ignore = "needs the real CLIs"]
fn pytest_suite_passes_with_server_threads_and_child_processes() {
    let fixture = RealCliFixture::new();
    let test_source = r"
import asyncio, http.server, multiprocessing, subprocess, threading, urllib.request
def test_works(tmp_path):
    server = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    assert urllib.request.urlopen(f'http://localhost:{server.server_port}').status == 200
    assert asyncio.run(asyncio.to_thread(int, '7')) == 7
    assert subprocess.check_output(['echo', 'hi']) == b'hi\n'
    with multiprocessing.get_context('spawn').Pool(1) as pool:
        assert pool.map(abs, [-1]) == [1]
    (tmp_path / 'file').write_text('x')
";
    fixture.write_file("test_a.py", test_source);
    assert_eq!(
        get_check_detail(&fixture, "/usr/bin/python3 -m pytest -q"),
        "passed"
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn check_cannot_reach_git_directory_or_host_despite_permissive_codex_config() {
    let fixture = RealCliFixture::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let _socket = UnixListener::bind(fixture.path("../socket")).unwrap();
    let shared_directory = tempfile::tempdir_in("/tmp").unwrap();
    let permissive_config = format!(
        "sandbox_workspace_write = {{ network_access = true, writable_roots = ['{}'] }}\n\
         features.network_proxy = {{ enabled = true, dangerously_allow_all_unix_sockets = true }}",
        fixture.root().display()
    );
    fixture.write_codex_config(&permissive_config);
    let format_connect_command = |address: &str| {
        format!(r#"node -e "require('net').connect({address}, () => process.exit(0))""#)
    };
    let port = server.local_addr().unwrap().port();
    let attempts = [
        "touch .git/x".into(),
        "touch ../x".into(),
        format!("touch {}/x", shared_directory.path().display()),
        format_connect_command(&format!("{port}, '127.0.0.1'")),
        format_connect_command("'../socket'"),
    ];
    assert_eq!(get_check_detail(&fixture, "touch inside"), "passed");
    for attempt in &attempts {
        assert!(
            get_check_detail(&fixture, attempt).starts_with("exit 1\n"),
            "{attempt}"
        );
    }
    fixture.set_env("CL_CHECK_SANDBOX", "danger-full-access");
    assert_eq!(
        get_check_detail(&fixture, &attempts.join(" && ")),
        "passed",
        "each works without the sandbox"
    );
}
