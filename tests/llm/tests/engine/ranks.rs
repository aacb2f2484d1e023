//! A model that is split over two processes. On a GPU they share the device.

use std::time::Duration;

use cuda_driver::nccl::{Id, Nccl};
use cuda_driver::sys::CUresult;
use cuda_harness::{
    TestResult, child, cuda_test, entry, install, meet, on_gpu, stand_ins, start_ranks,
};
use serde_json::json;

use crate::common::tiny::Tiny;
use crate::common::{assert_error, assert_says};
use crate::rig::{load, own_stream, run};

fn join(model: &Tiny) -> TestResult<cuda_llm::Engine> {
    install()?;
    let stream = own_stream()?;
    let nccl = match on_gpu() {
        true => Nccl::load(stream.context())?,
        // SAFETY: the stand-in has NCCL's functions.
        false => unsafe { Nccl::load_from(stream.context(), &stand_ins(stream.context())?) }?,
    };
    let (rank, id) = meet(|| nccl.new_id().map(Id::to_bytes))?;
    let nccl = nccl.timeout(Duration::from_secs(60));
    let communicator = nccl.join(Id::from_bytes(id), rank, 2)?;
    load(stream, model.save()?.path(), 2, Some(communicator))
}

fn run_both(rank: impl Fn() -> TestResult + Copy) -> TestResult {
    let (ranks, _lines) = start_ranks(|| child(rank))?;
    for mut rank in ranks {
        assert!(rank.wait()?.success());
    }
    Ok(())
}

#[entry]
fn answer_with_half() -> TestResult {
    let model = Tiny::plain();
    let mut engine = join(&model)?;
    // The last prompt is read between replays, and then the cache grows, so the graphs are captured again.
    let requests = [(52, 6), (2, 2), (9, 4)].map(|(len, most)| (model.prompt(len), most));
    let (answers, sizes) = run(&mut engine, &requests)?;
    assert_eq!(
        (sizes, engine.cache_rows()),
        (vec![1, 1, 2, 1, 2, 2, 2, 1], 128)
    );
    answers.iter().for_each(|answer| answer.check(&model));
    engine.close()?;
    assert!(on_gpu() || cuda_sim::take_findings().is_empty());
    Ok(())
}

#[cuda_test(not_sanitized, not_checked, timeout(90))]
fn two_ranks_with_uneven_shares_each_give_the_references_logits() -> TestResult {
    run_both(answer_with_half)
}

#[entry]
fn split_one_head() -> TestResult {
    let error = join(&Tiny::new(json!({"num_key_value_heads": 1}))).unwrap_err();
    assert_says(&error.to_string(), &["over 2 ranks", "at most 1"]);
    Ok(())
}

#[cuda_test(not_sanitized, timeout(90))]
fn a_model_with_too_few_heads_is_not_split() -> TestResult {
    run_both(split_one_head)
}

#[entry]
fn fail_a_step() -> TestResult {
    let mut engine = join(&Tiny::plain())?;
    engine.submit(vec![1], 1)?;
    engine.submit(vec![2], 1)?;
    let failure = cuda_sim::Failure::new(CUresult::CUDA_ERROR_UNKNOWN);
    cuda_sim::inject(failure.only(&["cuLaunchKernel"]));
    assert_error(engine.step(), &["gave up the requests [0]"]);
    assert_error(engine.step(), &["no longer in step"]);
    Ok(())
}

#[cuda_test(simulator, not_checked)]
fn a_rank_whose_step_has_failed_takes_no_more() -> TestResult {
    run_both(fail_a_step)
}
