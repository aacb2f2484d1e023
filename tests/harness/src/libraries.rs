//! What tests of cuBLAS and NCCL need.

use std::ffi::{CStr, c_char, c_void};
use std::io::{BufRead, BufReader, Write, stdin};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use cuda_driver::Context;

use crate::{TestResult, library};

/// Keeps NCCL off the network, and quiet.
pub const NCCL_ON_LOOPBACK: [(&str, &str); 4] = [
    ("NCCL_SOCKET_IFNAME", "lo"),
    ("NCCL_IB_DISABLE", "1"),
    ("NCCL_RAS_ENABLE", "0"),
    ("NCCL_DEBUG", ""),
];

#[cuda_driver::functions(StandIn, library = "a library that does not exist")]
unsafe extern "C" {
    fn stand_in_use_driver(lookup: unsafe extern "C" fn(*const c_char) -> *const c_void);
}

/// The path of the library that plays cuBLAS and NCCL, which then uses this process's simulator.
///
/// # Errors
///
/// If the test's package does not depend on `cuda-stand-ins`.
pub fn stand_ins(context: &Context) -> TestResult<[PathBuf; 1]> {
    unsafe extern "C" fn lookup(name: *const c_char) -> *const c_void {
        // SAFETY: the stand-in gives a C string.
        cuda_sim::lookup(unsafe { CStr::from_ptr(name) })
    }
    let path = [library("cuda_stand_ins")?];
    // SAFETY: it is our own library, and the simulator gives the driver's functions.
    unsafe { StandIn::load_from(context, &path)?.stand_in_use_driver(lookup) }?;
    Ok(path)
}

/// Starts two ranks, which each call [`meet`]. Gives them with the first one's further lines.
///
/// NCCL refuses two ranks on one GPU, so each claims to be another host.
///
/// # Errors
///
/// If one cannot be started, or the first ends early.
pub fn start_ranks(
    command: impl Fn() -> Command,
) -> TestResult<([Child; 2], impl Iterator<Item = String>)> {
    let spawn = |rank: &str| {
        command()
            .envs(NCCL_ON_LOOPBACK)
            .env("NCCL_HOSTID", rank)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
    };
    let mut ranks = [spawn("0")?, spawn("1")?];
    let printed = BufReader::new(ranks[0].stdout.take().ok_or("no pipe")?);
    let mut lines = printed.lines().map_while(Result::ok);
    let id = lines
        .find(|line| line.starts_with("id "))
        .ok_or("the first rank gave no id")?;
    writeln!(ranks[1].stdin.as_ref().ok_or("no pipe")?, "{id}")?;
    Ok((ranks, lines))
}

/// In a process of [`start_ranks`], gives its rank and the id that the first one makes with `new_id`.
///
/// # Errors
///
/// If `new_id` fails, or this is no such process.
pub fn meet(
    new_id: impl FnOnce() -> cuda_driver::Result<[u8; 128]>,
) -> TestResult<(usize, [u8; 128])> {
    if std::env::var("NCCL_HOSTID")? == "0" {
        let id = new_id()?;
        println!("id {}", id.map(|byte| byte.to_string()).join(" "));
        return Ok((0, id));
    }
    let line = stdin().lines().next().ok_or("no id")??;
    let bytes = line.split(' ').skip(1).map(str::parse);
    let bytes: Vec<u8> = bytes.collect::<Result<_, _>>()?;
    Ok((1, bytes.as_slice().try_into()?))
}
