//! Answers prompts with a Llama-shaped model, and prints the text as it comes.

mod hub;
mod job;
mod printer;
mod template;
mod text;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::RangedU64ValueParser;
use cuda_llm::Checkpoint;

use self::job::Job;
use self::printer::Printer;
use self::text::Text;

/// Answers prompts with a Llama-shaped model, picking the likeliest token each time
#[derive(Parser)]
#[command(name = "llm", args_override_self = true)]
struct Options {
    /// Several are answered side by side, and printed in order
    #[arg(value_name = "PROMPT", required_unless_present = "follow")]
    prompts: Vec<String>,
    /// A folder, or a model's name on Hugging Face (HF_TOKEN and HF_HOME apply)
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// The most tokens of an answer
    #[arg(long, default_value_t = 256, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    tokens: usize,
    /// The GPUs to split the model over, such as 0,1
    #[arg(long, default_value = "0", value_delimiter = ',')]
    devices: Vec<usize>,
    /// Continue the prompt as it is, without the model's chat template
    #[arg(long)]
    raw: bool,
    /// Be one of the further ranks, and read the job from standard input
    #[arg(long, hide = true)]
    follow: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    // All ranks are on this machine, so NCCL need not listen on the network.
    if std::env::var_os("NCCL_SOCKET_IFNAME").is_none() {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var("NCCL_SOCKET_IFNAME", "lo") };
    }
    match if options.follow {
        job::follow()
    } else {
        answer(options)
    } {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn answer(options: Options) -> Result<()> {
    // Before the download, which can take long.
    let _context = job::check_machine(&options.devices)?;
    let folder = hub::find(&options.model)?;
    let (checkpoint, text) = (
        Checkpoint::open(&folder)?,
        Text::open(&folder, options.raw)?,
    );
    let mut prompts = Vec::new();
    for (prompt, number) in options.prompts.iter().zip(1..) {
        let tokens = text.encode(prompt)?;
        (checkpoint.config().check_prompt(&tokens))
            .with_context(|| format!("cannot answer prompt {number}"))?;
        prompts.push(tokens);
    }

    let mut printer = Printer::new(&text, &prompts, &checkpoint.config().stop_tokens);
    let job = Job {
        folder,
        devices: options.devices,
        prompts,
        most_tokens: options.tokens,
    };
    job.lead(&checkpoint, |output| printer.print(output))
}
