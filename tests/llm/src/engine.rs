//! Runs requests side by side. Each step reads one new prompt, or gives every running request its next token.

use std::collections::{HashMap, VecDeque};

use anyhow::{Context, Result, ensure};
use cuda_driver::{CaptureOptions, DeviceBuffer, Graph, Stream};

use crate::Model;
use crate::cache::Cache;
use crate::kernels::Token;

/// A prompt is read in pieces of this many tokens, which bounds the temporaries.
const PIECE: usize = 256;

/// The most slots of an engine.
const MOST_SLOTS: usize = 256;

/// Answers requests with the likeliest token each time.
///
/// With several ranks, each has an engine and makes the same calls. They all pick the same tokens, so nothing else has to keep them in step.
#[derive(Debug)]
pub struct Engine {
    stream: Stream,
    model: Model,
    cache: Cache,
    submitted: usize,
    waiting: VecDeque<Request>,
    running: Vec<Request>,
    /// What the graphs read and write, with a row for each slot.
    tokens: DeviceBuffer<Token>,
    logits: DeviceBuffer<f32>,
    picks: DeviceBuffer<u32>,
    /// By batch size, with the rows that the cache had then.
    graphs: HashMap<usize, (Graph, usize)>,
    capture: CaptureOptions,
    is_out_of_step: bool,
}

#[derive(Debug)]
struct Request {
    number: usize,
    tokens_left: usize,
    /// What the model has yet to see: the prompt, and from then on the latest token.
    unseen: Vec<u32>,
    /// In the cache, once it runs.
    slot: usize,
}

/// The next token of a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Output {
    /// What [`Engine::submit`] returned.
    pub request: usize,
    /// The token, which may be one that ends an answer.
    pub token: u32,
    /// Whether the request is finished.
    pub is_last: bool,
}

impl Engine {
    /// Makes an engine that runs up to `slots` requests at a time, on a stream that may be someone else's.
    ///
    /// # Errors
    /// If `slots` is not from 1 to 256, or the GPU is full.
    pub fn new(stream: Stream, model: Model, slots: usize) -> Result<Self> {
        ensure!(
            (1..=MOST_SLOTS).contains(&slots),
            "an engine has from 1 to {MOST_SLOTS} slots, not {slots}"
        );
        Ok(Self {
            cache: model.create_cache(&stream, slots)?,
            submitted: 0,
            waiting: VecDeque::new(),
            running: Vec::new(),
            tokens: stream.zeros(slots)?,
            logits: stream.zeros(slots * model.config().vocabulary)?,
            picks: stream.zeros(slots)?,
            graphs: HashMap::new(),
            is_out_of_step: false,
            // One graph runs at a time, so they can all have the same temporaries.
            capture: CaptureOptions::new().arena(&stream.context().create_arena()),
            stream,
            model,
        })
    }

    /// Queues a request, also while others run, and gives its number. Those count from zero.
    ///
    /// The answer ends with a stop token, after `most_tokens`, or where the model runs out of positions.
    ///
    /// # Errors
    /// If the prompt is empty, too long, or has a token that the model lacks, or `most_tokens` is zero.
    pub fn submit(&mut self, prompt: Vec<u32>, most_tokens: usize) -> Result<usize> {
        self.model.config().check_prompt(&prompt)?;
        ensure!(most_tokens > 0, "an answer has at least one token");
        let number = self.submitted;
        self.submitted += 1;
        self.waiting.push_back(Request {
            number,
            tokens_left: most_tokens.min(self.model.config().positions - prompt.len()),
            unseen: prompt,
            slot: 0,
        });
        Ok(number)
    }

    /// Gives some requests their next token. The result is empty once all are finished.
    ///
    /// # Errors
    /// If the GPU or another rank fails, or memory runs out. The error names the step's requests, which are given up.
    /// The others can go on, unless there are several ranks.
    pub fn step(&mut self) -> Result<Vec<Output>> {
        ensure!(
            !self.is_out_of_step,
            "a step has failed, so this rank is no longer in step with the others"
        );
        let (batch, queued) = if let Some(slot) = self.cache.free_slot()
            && let Some(request) = self.waiting.pop_front()
        {
            let queued = self.read_prompt(slot, &request.unseen);
            (vec![Request { slot, ..request }], queued)
        } else if self.running.is_empty() {
            return Ok(Vec::new());
        } else {
            let queued = self.decode();
            (std::mem::take(&mut self.running), queued)
        };

        let picks = self.picks.slice(..batch.len());
        let picks = queued.and_then(|()| Ok(self.stream.download(&picks)?));
        let picks = picks.with_context(|| self.give_up(&batch))?;
        let outputs = std::iter::zip(batch, picks);
        Ok(outputs
            .map(|(request, token)| self.advance(request, token))
            .collect())
    }

    /// The logits from which the latest step's output number `index` was picked.
    ///
    /// # Errors
    /// If the engine has no such slot, or the GPU fails.
    pub fn logits(&self, index: usize) -> Result<Vec<f32>> {
        let vocabulary = self.model.config().vocabulary;
        let row = (self.logits).try_slice(index * vocabulary..(index + 1) * vocabulary)?;
        Ok(self.stream.download(&row)?)
    }

    /// The number of tokens that the cache has memory for.
    pub fn cache_rows(&self) -> usize {
        self.cache.row_count()
    }

    /// Parts from the other ranks, which all call this, and reports what dropping would only log.
    ///
    /// # Errors
    /// If another rank has failed.
    pub fn close(self) -> Result<()> {
        // NCCL keeps a communicator until its graphs are gone.
        drop(self.graphs);
        self.model.close()
    }

    fn advance(&mut self, mut request: Request, token: u32) -> Output {
        request.tokens_left -= 1;
        request.unseen = vec![token];
        let output = Output {
            request: request.number,
            token,
            is_last: request.tokens_left == 0 || self.model.config().stop_tokens.contains(&token),
        };
        match output.is_last {
            true => self.cache.release(request.slot),
            false => self.running.push(request),
        }
        output
    }

    /// Gives the words for the error.
    fn give_up(&mut self, batch: &[Request]) -> String {
        self.is_out_of_step = self.model.is_split();
        batch.iter().for_each(|it| self.cache.release(it.slot));
        let numbers = Vec::from_iter(batch.iter().map(|it| it.number));
        format!("gave up the requests {numbers:?}")
    }

    fn read_prompt(&mut self, slot: usize, prompt: &[u32]) -> Result<()> {
        let (model, cache) = (&mut self.model, &mut self.cache);
        let logits = &mut self.logits.slice_mut(..model.config().vocabulary);
        let pick = &mut self.picks.slice_mut(..1);
        // In a batch, someone else's stream costs what our own does.
        self.stream.batch(|stream| {
            prompt.chunks(PIECE).try_for_each(|ids| {
                let tokens = ids.iter().map(|&id| cache.append(stream, slot, id));
                let tokens = stream.upload(&tokens.collect::<Result<Vec<_>>>()?)?;
                // SAFETY: the cache gives each token a row and a position of its own.
                unsafe { model.forward(stream, &tokens.as_view(), cache, logits, pick) }
            })
        })
    }

    fn decode(&mut self) -> Result<()> {
        let (stream, model, cache) = (&self.stream, &mut self.model, &mut self.cache);
        let size = self.running.len();
        let tokens = (self.running.iter()).map(|it| cache.append(stream, it.slot, it.unseen[0]));
        let tokens = tokens.collect::<Result<Vec<_>>>()?;
        stream.copy(&tokens, &mut self.tokens.slice_mut(..size))?;

        // A graph stays valid as the cache grows, but only reaches the rows that it was captured with.
        let rows = cache.row_count();
        self.graphs.retain(|_, (_, reached)| *reached == rows);
        if !self.graphs.contains_key(&size) {
            let tokens = &self.tokens.slice(..size);
            let logits = &mut self.logits.slice_mut(..size * model.config().vocabulary);
            let picks = &mut self.picks.slice_mut(..size);
            let (graph, ()) = stream.capture_with(&self.capture, |stream| {
                // SAFETY: each replay follows a copy of tokens that have just come from the cache.
                unsafe { model.forward(stream, tokens, cache, logits, picks) }
            })?;
            self.graphs.insert(size, (graph, rows));
        }
        Ok(self.graphs[&size].0.launch(stream)?)
    }
}
