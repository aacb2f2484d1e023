//! Prints answers in the order of their prompts. The first unfinished one is shown as it comes, and later ones wait.

use std::io::{self, Write};

use anyhow::{Context, Result};
use cuda_llm::Output;

use crate::text::{Decoder, Text};

pub struct Printer<'a> {
    answers: Vec<Answer<'a>>,
    /// The number of answers that are printed in full.
    printed: usize,
    stop_tokens: &'a [u32],
}

struct Answer<'a> {
    decoder: Decoder<'a>,
    unprinted: String,
    is_finished: bool,
}

impl<'a> Printer<'a> {
    pub fn new(text: &'a Text, prompts: &[Vec<u32>], stop_tokens: &'a [u32]) -> Self {
        let answers = prompts.iter().enumerate().map(|(index, prompt)| Answer {
            decoder: text.decoder(prompt),
            unprinted: if index > 0 { "\n" } else { "" }.into(),
            is_finished: false,
        });
        Self {
            answers: answers.collect(),
            printed: 0,
            stop_tokens,
        }
    }

    pub fn print(&mut self, output: Output) -> Result<()> {
        let answer = &mut self.answers[output.request];
        if !self.stop_tokens.contains(&output.token) {
            answer.unprinted += &answer.decoder.push(output.token)?;
        }
        if output.is_last {
            answer.unprinted += &(answer.decoder.flush()? + "\n");
            answer.is_finished = true;
        }
        self.flush().context("cannot print the answer")
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        while let Some(answer) = self.answers.get_mut(self.printed) {
            stdout.write_all(std::mem::take(&mut answer.unprinted).as_bytes())?;
            if !answer.is_finished {
                break;
            }
            self.printed += 1;
        }
        stdout.flush()
    }
}
