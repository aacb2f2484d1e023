//! Models by name, from a hub of our own on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::{fs, io, thread};

use cuda_harness::{TestResult, cuda_test, output};
use serde_json::json;

use crate::common::tiny::{Tiny, write_json};
use crate::program::{Program, assert_fails};

/// Serves `folder` as the model `our/tiny`. Gives the address, and the names of the files that are asked for.
fn serve(folder: &Path) -> TestResult<(String, Receiver<String>)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = format!("http://{}", listener.local_addr()?);
    let (folder, (note, asked)) = (folder.to_owned(), channel());
    thread::spawn(move || {
        listener
            .incoming()
            .try_for_each(|it| respond(it?, &folder, &note))
    });
    Ok((address, asked))
}

fn respond(mut socket: TcpStream, folder: &Path, note: &Sender<String>) -> io::Result<()> {
    let lines = BufReader::new(&socket).lines().map_while(Result::ok);
    let lines = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let path = lines[0].split(' ').nth(1).unwrap();
    let name = path.strip_prefix("/our/tiny/resolve/");
    let name = name.and_then(|rest| Some(rest.split_once('/')?.1));
    let (status, body) = match name.map(|name| fs::read(folder.join(name))) {
        None => (401, vec![]),
        Some(Err(_)) => (404, vec![]),
        Some(Ok(bytes)) => (200, bytes),
    };
    let (name, len) = (name.unwrap_or_default(), body.len());
    _ = note.send(name.into());
    let (tag, commit) = (name.replace('.', "-"), "1".repeat(40));
    write!(socket, "HTTP/1.1 {status} -\r\nConnection: close\r\n")?;
    write!(socket, "ETag: \"{tag}\"\r\nX-Repo-Commit: {commit}\r\n")?;
    write!(socket, "Content-Length: {len}\r\n\r\n")?;
    socket.write_all(if lines[0].starts_with("GET") {
        &body
    } else {
        &[]
    })
}

#[cuda_test(timeout(90))]
fn a_model_is_downloaded_once_and_an_interrupted_download_goes_on() -> TestResult {
    let model = Program::new()?.model;
    let program = Program::with(Tiny { files: 2, ..model })?;
    let (hub, asked) = serve(program.folder.path())?;
    let command = || program.command("our/tiny", &hub);

    assert_fails(
        command()?.env("HF_HUB_OFFLINE", "1").arg("a"),
        &["HF_HUB_OFFLINE"],
    )?;
    assert_eq!(asked.try_iter().count(), 0);

    let name = "model-00002-of-00002.safetensors";
    let [shard, away] = [name, "away"].map(|name| program.folder.path().join(name));
    fs::rename(&shard, &away)?;
    assert_fails(command()?.arg("a"), &["`our/tiny`", "there is no", name])?;
    fs::rename(&away, &shard)?;
    asked.try_iter().for_each(drop);

    assert_eq!(output(command()?.arg("a"))?, program.expected("<a>"));
    let mut weights = asked.try_iter().filter(|it| it.ends_with(".safetensors"));
    assert!(weights.all(|it| it == name));
    assert_eq!(output(command()?.arg("a"))?, program.expected("<a>"));
    assert_eq!(asked.try_iter().count(), 0);
    Ok(())
}

#[cuda_test]
fn a_wrong_name_or_kind_of_model_is_refused_before_any_weights_come() -> TestResult {
    let program = Program::new()?;
    let (hub, asked) = serve(program.folder.path())?;
    assert_fails(
        program.command("our/tinny", &hub)?.arg("a"),
        &["check the name"],
    )?;
    write_json(
        program.folder.path(),
        "config.json",
        &json!({"model_type": "gpt2"}),
    )?;
    assert_fails(
        program.command("our/tiny", &hub)?.arg("a"),
        &["of type `gpt2`"],
    )?;
    assert!(!asked.try_iter().any(|it| it.ends_with(".safetensors")));
    Ok(())
}
