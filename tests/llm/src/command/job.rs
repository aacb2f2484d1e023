//! Runs the prompts, with a process for each device.
//!
//! The user's process is the first rank. It starts this program again for each of the others, and sends it the job.

use std::io::{Write, stdin};
use std::path::PathBuf;
use std::process::{ChildStdin, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context as _, Result};
use cuda_driver::cublas::Blas;
use cuda_driver::nccl::{Id, Nccl};
use cuda_driver::{Context, Device};
use cuda_llm::{Checkpoint, Engine, Model, Output};
use serde::{Deserialize, Serialize};

/// How many prompts are answered at a time.
const MOST_SLOTS: usize = 8;

#[derive(Deserialize, Serialize)]
pub struct Job {
    pub folder: PathBuf,
    pub devices: Vec<usize>,
    pub prompts: Vec<Vec<u32>>,
    pub most_tokens: usize,
}

impl Job {
    pub fn lead(
        &self,
        checkpoint: &Checkpoint,
        report: impl FnMut(Output) -> Result<()>,
    ) -> Result<()> {
        let context = Context::primary(self.devices[0])?;
        if self.devices.len() == 1 {
            return self.run(&context, checkpoint, None, report);
        }
        checkpoint.config().check_ranks(self.devices.len())?;
        let id = Nccl::load(&context)?.new_id()?;
        let others = (1..self.devices.len()).map(|rank| self.start(rank, id));
        let others = others.collect::<Result<Vec<_>>>()?;
        self.run(&context, checkpoint, Some((id, 0)), report)?;
        for (watcher, _pipe) in others {
            watcher.join().expect("the watcher does not panic");
        }
        Ok(())
    }

    /// Gives a thread that ends with the rank, and the pipe whose closing ends the rank.
    fn start(&self, rank: usize, id: Id) -> Result<(JoinHandle<()>, ChildStdin)> {
        let mut command = Command::new(std::env::current_exe()?);
        // NCCL refuses two ranks on one GPU, unless they claim to be on different hosts.
        if self.devices[..rank].contains(&self.devices[rank]) {
            command.env("NCCL_HOSTID", format!("rank {rank}"));
        }
        let child = command.arg("--follow").stdin(Stdio::piped()).spawn();
        let mut child = child.with_context(|| format!("cannot start rank {rank}"))?;
        let mut pipe = child.stdin.take().expect("it was asked for");
        let message = serde_json::to_string(&(self, rank, &id.to_bytes()[..]))?;
        writeln!(pipe, "{message}")?;

        // NCCL would wait ten minutes for a rank that has failed before it joined.
        let watcher = thread::spawn(move || {
            if !child.wait().is_ok_and(|status| status.success()) {
                // The cause may be a failure of this rank, which then gets to report that.
                thread::sleep(Duration::from_secs(5));
                eprintln!("error: rank {rank} has failed");
                quit();
            }
        });
        Ok((watcher, pipe))
    }

    fn run(
        &self,
        context: &Context,
        checkpoint: &Checkpoint,
        place: Option<(Id, usize)>,
        mut report: impl FnMut(Output) -> Result<()>,
    ) -> Result<()> {
        let join = |(id, rank)| Nccl::load(context)?.join(id, rank, self.devices.len());
        let (stream, communicator) = (context.create_stream()?, place.map(join).transpose()?);
        let model = Model::load(&stream, checkpoint, Blas::new(context)?, communicator)?;
        let mut engine = Engine::new(stream, model, self.prompts.len().min(MOST_SLOTS))?;
        for prompt in &self.prompts {
            engine.submit(prompt.clone(), self.most_tokens)?;
        }
        loop {
            let outputs = engine.step()?;
            if outputs.is_empty() {
                return engine.close();
            }
            outputs.into_iter().try_for_each(&mut report)?;
        }
    }
}

/// Fails if a GPU or a library is missing. Gives the first rank's context, which is slow to open again.
pub fn check_machine(devices: &[usize]) -> Result<Context> {
    (devices.iter()).try_for_each(|&device| Device::get(device).map(drop))?;
    let context = Context::primary(devices[0])?;
    Blas::new(&context).context("cuBLAS is needed (`pip install nvidia-cublas`)")?;
    if devices.len() > 1 {
        Nccl::load(&context).context("NCCL is needed (`pip install nvidia-nccl-cu13`)")?;
    }
    Ok(context)
}

/// The whole life of a further rank.
pub fn follow() -> Result<()> {
    let message = stdin().lines().next().context("no job was sent")??;
    let (job, rank, id): (Job, usize, Vec<u8>) = serde_json::from_str(&message)?;
    // The pipe closes when the first rank ends, however it does.
    thread::spawn(|| {
        stdin().lines().next();
        quit()
    });
    let place = Some((Id::from_bytes(id.as_slice().try_into()?), rank));
    let run = || {
        let context = Context::primary(job.devices[rank])?;
        job.run(&context, &Checkpoint::open(&job.folder)?, place, |_| Ok(()))
    };
    run().with_context(|| format!("in rank {rank}"))
}

/// Ends the process at once. Exit handlers could wait for a kernel of NCCL's, which is waiting for a rank that has gone.
fn quit() -> ! {
    // SAFETY: it runs none of our code.
    unsafe { libc::_exit(1) }
}
