//! Runs a launch on the calling thread.
//!
//! Each GPU thread runs until it exits, waits for others, or has had its share of loop iterations.
//! One that exits hands its storage to the next, so a block of short threads uses a single set of
//! registers. A block that does not finish in one turn stays resident while later blocks start,
//! which lets threads and blocks wait for each other through memory, as in a cooperative launch.

mod mbarrier;
mod meet;
mod spaces;
mod step;
mod thread;
mod tile;

use std::cell::Cell;
use std::collections::VecDeque;

use super::special::Place;
use super::{Kernel, Launch, Memory, Program, Trap};
use step::Machine;
use thread::{State, Thread};

/// No block starts while this many threads are unfinished.
const MAX_RESIDENT_THREADS: usize = 1 << 18;
/// The most threads whose storage is kept between launches.
const MAX_SPARE_THREADS: usize = 1024;
/// What shared and local memory hold before they are written, so that a read of them shows.
const UNINITIALISED: u8 = 0xcd;

#[derive(Debug, Default)]
struct Block {
    id: [u32; 3],
    shared: Vec<u8>,
    /// Those that have not exited, in order.
    threads: Vec<Thread>,
}

/// Storage that is reused from launch to launch.
#[derive(Debug, Default)]
struct Spare {
    block: Block,
    threads: Vec<Thread>,
}

thread_local! {
    static SPARE: Cell<Spare> = Cell::default();
}

/// What all the threads of a launch have in common.
struct Grid<'a> {
    program: &'a Program,
    kernel: &'a Kernel,
    launch: &'a Launch<'a>,
    place: Place,
    memory: &'a mut dyn Memory,
}

pub fn launch(
    program: &Program,
    kernel: usize,
    launch: &Launch<'_>,
    memory: &mut dyn Memory,
) -> Result<(), Trap> {
    let refuse = |what| Err(Trap::Unsupported(what));
    let Some(kernel) = program.kernels.get(kernel) else {
        return refuse(format!(
            "kernel {kernel} of a module that has {}",
            program.kernels.len()
        ));
    };
    let (given, needed) = (launch.variables.len(), program.variables.len());
    if given < needed {
        return refuse(format!(
            "a launch with addresses for {given} of {needed} variables"
        ));
    }
    let cluster = kernel
        .cluster
        .unwrap_or(launch.cluster)
        .map(|size| size.max(1));
    let product = |sizes: [u32; 3]| sizes.into_iter().fold(1, u32::saturating_mul);
    if product(launch.block) > 1024 || product(cluster) > 1024 || launch.dynamic_shared > 1 << 24 {
        let Launch {
            block,
            dynamic_shared,
            ..
        } = launch;
        return refuse(format!(
            "blocks of {block:?} in clusters of {cluster:?} with {dynamic_shared} shared bytes"
        ));
    }
    let place = Place {
        grid: launch.grid,
        block: launch.block,
        cluster,
        dynamic_shared: launch.dynamic_shared,
        total_shared: match launch.dynamic_shared {
            0 => kernel.static_shared,
            dynamic => kernel.dynamic_shared_start + dynamic,
        },
        ..Place::default()
    };
    // The storage is gone if a launch runs while the host thread is ending.
    let mut spare = SPARE.try_with(Cell::take).unwrap_or_default();
    let result = Grid {
        program,
        kernel,
        launch,
        place,
        memory,
    }
    .run(&mut spare);
    spare.threads.truncate(MAX_SPARE_THREADS);
    SPARE.try_with(|cell| cell.set(spare)).ok();
    result
}

impl Grid<'_> {
    fn run(&mut self, spare: &mut Spare) -> Result<(), Trap> {
        let [width, height, depth] = self.launch.grid;
        let mut ids = (0..depth)
            .flat_map(|z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])));
        let mut resident = VecDeque::<Block>::new();
        let most = MAX_RESIDENT_THREADS / (self.block_size() as usize).max(32);
        loop {
            // Doubling the resident blocks each round keeps a grid-wide wait linear in their number.
            let room = (most - resident.len()).min(resident.len() + 1);
            for id in ids.by_ref().take(room) {
                let mut block = std::mem::take(&mut spare.block);
                self.start(&mut block, id, &mut spare.threads)?;
                self.take_turn(block, &mut resident, spare)?;
            }
            if resident.is_empty() && ids.clone().next().is_none() {
                return Ok(());
            }
            for _ in 0..resident.len() {
                if let Some(mut block) = resident.pop_front() {
                    self.resume(&mut block, &mut spare.threads)?;
                    self.take_turn(block, &mut resident, spare)?;
                }
            }
        }
    }

    fn block_size(&self) -> u32 {
        self.launch.block.into_iter().fold(1, u32::saturating_mul)
    }

    fn start(
        &mut self,
        block: &mut Block,
        id: [u32; 3],
        spare: &mut Vec<Thread>,
    ) -> Result<(), Trap> {
        block.id = id;
        block.shared.clear();
        block
            .shared
            .resize(self.place.total_shared as usize, UNINITIALISED);
        let mut thread = spare.pop().unwrap_or_default();
        for index in 0..self.block_size() {
            thread.reset(
                index,
                self.kernel.function,
                &self.program.functions[self.kernel.function],
            );
            self.step(id, &mut block.shared, &mut thread)?;
            if thread.state != State::Exited {
                block.threads.push(std::mem::replace(
                    &mut thread,
                    spare.pop().unwrap_or_default(),
                ));
            }
        }
        spare.push(thread);
        Ok(())
    }

    /// Runs each thread that is not waiting.
    fn resume(&mut self, block: &mut Block, spare: &mut Vec<Thread>) -> Result<(), Trap> {
        for thread in &mut block.threads {
            if matches!(thread.state, State::Ready | State::Yielded) {
                self.step(block.id, &mut block.shared, thread)?;
            }
        }
        spare.extend(
            block
                .threads
                .extract_if(.., |thread| thread.state == State::Exited),
        );
        Ok(())
    }

    /// Carries a block through its barriers until it ends, or until a thread yields.
    fn take_turn(
        &mut self,
        mut block: Block,
        resident: &mut VecDeque<Block>,
        spare: &mut Spare,
    ) -> Result<(), Trap> {
        for _ in 0..step::SHARE {
            if block.threads.is_empty() {
                spare.block = block;
                return Ok(());
            }
            meet::release(self.program, &mut block.threads)?;
            if block
                .threads
                .iter()
                .any(|thread| thread.state == State::Yielded)
            {
                break;
            }
            self.resume(&mut block, &mut spare.threads)?;
        }
        resident.push_back(block);
        Ok(())
    }

    fn step(&mut self, id: [u32; 3], shared: &mut [u8], thread: &mut Thread) -> Result<(), Trap> {
        (self.place.block_id, self.place.thread) = (id, thread.index);
        thread.state = Machine {
            grid: self,
            shared,
            thread,
        }
        .run()?;
        Ok(())
    }
}
