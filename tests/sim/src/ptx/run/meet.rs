//! Barriers, shuffles and votes. Threads that have exited are not waited for.

use super::thread::{State, Thread};
use crate::ptx::code::{Collective, Op, Reduction};
use crate::ptx::{Program, Trap};

/// Lets every thread of a block go on whose partners have all arrived.
pub fn release(program: &Program, threads: &mut [Thread]) -> Result<(), Trap> {
    for warp in threads.chunk_by_mut(|a, b| a.index / 32 == b.index / 32) {
        for leader in 0..warp.len() {
            release_lanes(program, warp, leader);
        }
    }
    let mut tried = None;
    for leader in 0..threads.len() {
        if let State::AtBarrier {
            barrier,
            threads: needed,
            ..
        } = threads[leader].state
            && tried.replace(barrier) != Some(barrier)
        {
            release_barrier(program, threads, barrier, needed as usize);
        }
    }
    if threads
        .iter()
        .any(|thread| matches!(thread.state, State::Ready | State::Yielded))
    {
        return Ok(());
    }
    let (index, line) = (threads[0].index, threads[0].current(program).line);
    Err(Trap::Unsupported(format!(
        "a deadlock: thread {index} waits on line {line} for threads that wait elsewhere"
    )))
}

fn release_barrier(program: &Program, threads: &mut [Thread], id: u32, needed: usize) {
    let vote = |thread: &Thread| match thread.state {
        State::AtBarrier {
            barrier, predicate, ..
        } if barrier == id => Some(predicate),
        _ => None,
    };
    let needed = if needed == 0 {
        threads.len()
    } else {
        needed.min(threads.len())
    };
    if threads.iter().filter_map(vote).count() < needed {
        return;
    }
    let ayes = threads
        .iter()
        .filter_map(vote)
        .take(needed)
        .filter(|&aye| aye)
        .count();
    for thread in threads
        .iter_mut()
        .filter(|thread| vote(thread).is_some())
        .take(needed)
    {
        let instruction = thread.current(program);
        let result = match instruction.op {
            Op::Barrier(Reduction::All) => usize::from(ayes == needed),
            Op::Barrier(Reduction::Any) => usize::from(ayes > 0),
            _ => ayes,
        };
        thread.set(instruction.outputs[0], result as u64);
        thread.state = State::Ready;
    }
}

/// Completes the collective at which `warp[leader]` waits, if all its lanes are there.
fn release_lanes(program: &Program, warp: &mut [Thread], leader: usize) {
    let State::InWarp { kind, mask, .. } = warp[leader].state else {
        return;
    };
    let frame = warp[leader].frame;
    let (mut values, mut present, mut ballot) = ([0; 32], 0u32, 0u32);
    for thread in &*warp {
        let lane = thread.index % 32;
        match thread.state {
            State::InWarp {
                kind: other,
                mask: lanes,
                value,
                ..
            } if (other, lanes) == (kind, mask)
                && (kind != Collective::ActiveMask || thread.frame == frame) =>
            {
                values[lane as usize] = value;
                present |= 1 << lane;
                ballot |= (value & 1) << lane;
            }
            _ if (mask >> lane) & 1 == 1 => return,
            _ => {}
        }
    }
    for thread in warp
        .iter_mut()
        .filter(|thread| (present >> (thread.index % 32)) & 1 == 1)
    {
        let outputs = thread.current(program).outputs;
        let result = match kind {
            Collective::All => u32::from(ballot == present),
            Collective::Any => u32::from(ballot != 0),
            Collective::Uniform => u32::from(ballot == 0 || ballot == present),
            Collective::Ballot => ballot,
            Collective::ActiveMask => present,
            _ => {
                let source = shuffle_source(thread);
                thread.set(outputs[1], source.is_some().into());
                values[source.unwrap_or(thread.index % 32) as usize]
            }
        };
        thread.set(outputs[0], result.into());
        thread.state = State::Ready;
    }
}

/// The lane that a shuffle reads, if it is within the thread's segment of the warp.
fn shuffle_source(thread: &Thread) -> Option<u32> {
    let State::InWarp {
        kind,
        lane: operand,
        bounds,
        ..
    } = thread.state
    else {
        return None;
    };
    let (own, operand, segment) = (thread.index % 32, operand % 32, (bounds >> 8) % 32);
    let limit = (own & segment) | (bounds & 31 & !segment);
    let source = match kind {
        Collective::Up => return own.checked_sub(operand).filter(|&source| source >= limit),
        Collective::Down => own + operand,
        Collective::Butterfly => own ^ operand,
        _ => (own & segment) | (operand & !segment),
    };
    (source <= limit).then_some(source)
}
