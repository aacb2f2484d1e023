//! Running an engine, and judging what it gives.

use std::iter::zip;
use std::path::Path;

use cuda_driver::cublas::Blas;
use cuda_driver::nccl::Communicator;
use cuda_driver::{Context, Stream};
use cuda_harness::{TestResult, on_gpu, stand_ins};
use cuda_llm::{Checkpoint, Engine, Model};

use crate::common::reference;
use crate::common::tiny::Tiny;

/// Rounding to bf16 moves the logits of the generated models by less than this share of their size.
const TOLERANCE: f64 = 0.03;

pub fn own_stream() -> TestResult<Stream> {
    Ok(Context::primary(0)?.create_stream()?)
}

pub fn load(
    stream: Stream,
    folder: &Path,
    slots: usize,
    communicator: Option<Communicator>,
) -> TestResult<Engine> {
    let blas = match on_gpu() {
        true => Blas::new(stream.context())?,
        // SAFETY: the stand-in has cuBLAS's functions.
        false => unsafe { Blas::load_from(stream.context(), &stand_ins(stream.context())?) }?,
    };
    let model = Model::load(&stream, &Checkpoint::open(folder)?, blas, communicator)?;
    Ok(Engine::new(stream, model, slots)?)
}

pub fn engine(model: &Tiny, slots: usize) -> TestResult<Engine> {
    load(own_stream()?, model.save()?.path(), slots, None)
}

#[derive(Debug, Default, PartialEq)]
pub struct Answer {
    pub prompt: Vec<u32>,
    pub tokens: Vec<u32>,
    /// Those from which each token was picked.
    pub logits: Vec<Vec<f32>>,
}

/// Runs prompts with a limit on each answer. Gives the answers, and how many tokens each step gave.
pub fn run(
    engine: &mut Engine,
    requests: &[(Vec<u32>, usize)],
) -> TestResult<(Vec<Answer>, Vec<usize>)> {
    let (mut answers, mut numbers, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
    for (prompt, most) in requests {
        numbers.push(Some(engine.submit(prompt.clone(), *most)?));
        answers.push(Answer {
            prompt: prompt.clone(),
            ..Answer::default()
        });
    }
    while numbers.iter().any(Option::is_some) {
        let outputs = engine.step()?;
        assert!(!outputs.is_empty(), "a request was never finished");
        sizes.push(outputs.len());
        for (index, output) in outputs.into_iter().enumerate() {
            let place = numbers.iter().position(|it| *it == Some(output.request));
            let place = place.ok_or("a request went on after its last token")?;
            answers[place].tokens.push(output.token);
            answers[place].logits.push(engine.logits(index)?);
            numbers[place].take_if(|_| output.is_last);
        }
    }
    assert_eq!(engine.step()?, []);
    Ok((answers, sizes))
}

pub fn answer(engine: &mut Engine, prompt: Vec<u32>, most: usize) -> TestResult<Answer> {
    Ok(run(engine, &[(prompt, most)])?.0.remove(0))
}

impl Answer {
    /// All that the model has seen.
    pub fn inputs(&self) -> Vec<u32> {
        [&self.prompt, &self.tokens[..self.tokens.len() - 1]].concat()
    }

    /// Checks that each token had the largest logit, and that those are the reference's.
    #[track_caller]
    pub fn check(&self, model: &Tiny) {
        let expected = reference::logits(model, &self.inputs());
        let expected = &expected[self.prompt.len() - 1..];
        for (step, (actual, expected)) in zip(&self.logits, expected).enumerate() {
            let error = relative_error(actual, expected);
            assert!(
                error < TOLERANCE,
                "the logits of step {step} are off by {error}"
            );
            let picked = actual[self.tokens[step] as usize];
            assert!(actual.iter().all(|&logit| logit <= picked));
        }
    }
}

/// The length of the difference, against that of `expected`.
pub fn relative_error(actual: &[impl Copy + Into<f64>], expected: &[f64]) -> f64 {
    assert_eq!(actual.len(), expected.len());
    let squares = zip(actual, expected).map(|(&a, b)| (a.into() - b).powi(2));
    (squares.sum::<f64>() / expected.iter().map(|b| b * b).sum::<f64>()).sqrt()
}
