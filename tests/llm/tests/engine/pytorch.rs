//! The engine and the reference against `transformers`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_harness::{TestResult, cuda_test, missing, on_gpu, output, skip, workspace_root};

use crate::common::reference;
use crate::common::tiny::variants;
use crate::rig::{Answer, answer, load, own_stream, relative_error};

/// The logits after each token, in `float32` and in `bfloat16`.
fn pytorchs_logits(folder: &Path, tokens: &[u32]) -> TestResult<[Vec<Vec<f64>>; 2]> {
    let python = || Command::new(env::var_os("PYTHON").unwrap_or("python3".into()));
    if output(python().args(["-c", "import torch, transformers"])).is_err() {
        return missing("PyTorch and transformers");
    }
    let script = workspace_root().join("tests/llm/tests/engine/logits.py");
    let tokens = tokens.iter().map(u32::to_string);
    let printed = output(python().arg(script).arg(folder).args(tokens))?;
    Ok(serde_json::from_str(&printed)?)
}

/// Checks that we are as close to `float32` as PyTorch's `bfloat16` is, and gives the former.
fn compare(folder: &Path, prompt: Vec<u32>, most: usize) -> TestResult<(Answer, Vec<Vec<f64>>)> {
    let answer = answer(&mut load(own_stream()?, folder, 1, None)?, prompt, most)?;
    let [exact, rounded] = pytorchs_logits(folder, &answer.inputs())?;
    let [expected, theirs] = [&exact, &rounded].map(|it| it[answer.prompt.len() - 1..].concat());
    let ours = relative_error(&answer.logits.concat(), &expected);
    let theirs = relative_error(&theirs, &expected);
    println!(
        "{:?}: we are off by {ours:.5}, and bfloat16 by {theirs:.5}",
        answer.tokens
    );
    assert!(ours <= theirs);
    Ok((answer, exact))
}

#[cuda_test(long, timeout(600))]
fn generated_models_and_the_reference_agree_with_pytorch() -> TestResult {
    for model in variants() {
        let (answer, exact) = compare(model.save()?.path(), model.prompt(20), 12)?;
        let reference = reference::logits(&model, &answer.inputs());
        assert!(relative_error(&reference.concat(), &exact.concat()) < 1e-5);
    }
    Ok(())
}

#[cuda_test(long, timeout(7200))]
fn a_real_model_agrees_with_pytorch() -> TestResult {
    let Some(folder) = env::var_os("CUDA_DRIVER_TEST_MODEL").map(PathBuf::from) else {
        return skip("needs a model's folder in CUDA_DRIVER_TEST_MODEL");
    };
    // "The capital of France is" to SmolLM2. The simulator takes minutes for so little.
    let words = [504, 3575, 282, 4649, 314];
    let (repeats, most) = if on_gpu() { (8, 100) } else { (1, 3) };
    compare(&folder, words.repeat(repeats), most).map(drop)
}
