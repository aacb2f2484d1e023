//! Models in folders.

use std::fs;

use cuda_harness::{TestResult, cuda_test, output};
use serde_json::json;

use crate::common::tiny::Tiny;
use crate::program::{Program, TEMPLATE, assert_fails, id};

#[cuda_test]
fn a_prompt_goes_through_the_chat_template_unless_it_is_raw() -> TestResult {
    let program = Program::new()?;
    let printed = output(program.local()?.arg(" hello日本 "))?;
    assert_eq!(printed, program.expected("<hello日本>"));
    let printed = output(program.local()?.args(["--raw", "water"]))?;
    assert_eq!(printed, program.expected("water"));
    Ok(())
}

#[cuda_test]
fn a_template_in_its_own_file_comes_first_however_it_was_saved() -> TestResult {
    let program = Program::new()?;
    let template = format!("\u{feff}z{TEMPLATE}").replace('\n', "\r\n");
    fs::write(program.folder.path().join("chat_template.jinja"), template)?;
    assert_eq!(
        output(program.local()?.arg("water"))?,
        program.expected("z<water>")
    );
    Ok(())
}

#[cuda_test(timeout(90))]
fn answers_are_printed_in_order_from_one_rank_or_two() -> TestResult {
    let (program, prompts) = (Program::new()?, ["hello日本", "a", "water"]);
    let expected = prompts.map(|prompt| program.expected(&format!("<{prompt}>")));
    for devices in ["--devices=0", "--devices=0,0"] {
        let printed = output(program.local()?.arg(devices).args(prompts))?;
        assert_eq!(printed, expected.join("\n"));
    }
    Ok(())
}

#[cuda_test]
fn a_stop_token_is_not_printed() -> TestResult {
    let mut program = Program::new()?;
    let free = Vec::from_iter(program.expected("water").chars());
    assert_ne!(free[0], free[1]);
    program.model.config["eos_token_id"] = json!(id(free[1]));
    let program = Program::with(program.model)?;
    let printed = output(program.local()?.args(["--raw", "water"]))?;
    assert_eq!(printed, format!("{}\n", free[0]));
    Ok(())
}

#[cuda_test(timeout(90))]
fn a_mistake_is_named_before_anything_is_printed() -> TestResult {
    let program = Program::new()?;
    let long = "a".repeat(600);
    for (arguments, why) in [
        (["a", &long], "prompt 2: the prompt has 602 tokens"),
        (["--raw", ""], "prompt 1: the prompt is empty"),
        (["--devices=99", "a"], "99"),
        (["--devices=0,0,0,0", "a"], "over 4 ranks"),
    ] {
        assert_fails(program.local()?.args(arguments), &[why])?;
    }
    let mut command = program.command(program.folder.path().join("nothing"), "no hub")?;
    assert_fails(command.arg("a"), &["neither a folder nor a model's name"])?;

    let tokenizer = program.folder.path().join("tokenizer.json");
    fs::write(&tokenizer, "{}")?;
    assert_fails(program.local()?.arg("a"), &["cannot use", "tokenizer.json"])?;
    fs::remove_file(&tokenizer)?;
    assert_fails(
        program.local()?.arg("a"),
        &["cannot read", "tokenizer.json"],
    )?;

    let mismatched = Program::with(Tiny::new(json!({"vocab_size": 8})))?;
    assert_fails(mismatched.local()?.arg("z"), &["another model's"])
}
