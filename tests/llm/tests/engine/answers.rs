//! What one rank computes.

use cuda_driver::sys::{CUresult, CUstream};
use cuda_driver::{Context, Stream};
use cuda_harness::{TestResult, cuda_test, sys};
use serde_json::json;

use crate::common::assert_error;
use crate::common::tiny::{Tiny, variants, write_json};
use crate::rig::{answer, engine, load, own_stream, run};

#[cuda_test]
fn every_kind_of_model_gives_the_references_logits() -> TestResult {
    for model in variants() {
        let mut engine = engine(&model, 1)?;
        // Our own kernel reads the short prompt, and cuBLAS the long one.
        for len in [1, 11] {
            let answer = answer(&mut engine, model.prompt(len), 3)?;
            assert_eq!(answer.tokens.len(), 3);
            answer.check(&model);
        }
    }
    Ok(())
}

/// One that is cheap enough to simulate at length.
fn narrow() -> Tiny {
    Tiny::new(json!({
        "hidden_size": 16, "intermediate_size": 8, "num_attention_heads": 2, "num_key_value_heads": 1,
    }))
}

#[cuda_test]
fn a_long_prompt_is_read_in_pieces() -> TestResult {
    let model = narrow();
    answer(&mut engine(&model, 1)?, model.prompt(270), 2)?.check(&model);
    Ok(())
}

#[cuda_test]
fn requests_that_share_steps_get_what_they_would_alone() -> TestResult {
    let model = narrow();
    let requests = [(3, 6), (9, 2), (1, 4), (5, 3), (2, 1)];
    let requests = requests.map(|(len, most)| (model.prompt(len), most));
    let (together, sizes) = run(&mut engine(&model, 3)?, &requests)?;
    // Three prompts are read. A fourth and a fifth follow as slots come free.
    assert_eq!(sizes, [1, 1, 1, 3, 1, 3, 3, 1, 1, 1]);
    assert_eq!(together, run(&mut engine(&model, 1)?, &requests)?.0);
    together.iter().for_each(|answer| answer.check(&model));
    Ok(())
}

#[cuda_test]
fn a_large_batch_is_captured_with_cublas() -> TestResult {
    let model = narrow();
    let requests = Vec::from_iter((1..=9).map(|len| (model.prompt(len), 3)));
    let (answers, sizes) = run(&mut engine(&model, 9)?, &requests)?;
    assert!(sizes.ends_with(&[9, 9]));
    answers.iter().for_each(|answer| answer.check(&model));
    Ok(())
}

#[cuda_test]
fn the_cache_grows_in_the_middle_of_an_answer_and_its_rows_are_reused() -> TestResult {
    let model = narrow();
    let mut engine = engine(&model, 2)?;
    assert_eq!(engine.cache_rows(), 0);
    for (most, rows) in [(3, 64), (6, 128), (6, 128)] {
        answer(&mut engine, model.prompt(62), most)?.check(&model);
        assert_eq!(engine.cache_rows(), rows);
    }
    Ok(())
}

#[cuda_test(simulator, not_checked)]
fn each_batch_size_is_captured_once_and_then_a_step_is_one_replay() -> TestResult {
    let model = narrow();
    let (mut engine, requests) = (engine(&model, 2)?, [3, 5].map(|most| (vec![1], most)));
    let count = |name| cuda_sim::counts().of(name);
    for round in 1..=2 {
        run(&mut engine, &requests)?;
        assert_eq!(count("cuStreamEndCapture"), 2);
        assert_eq!(count("cuGraphLaunch"), 4 * round);
    }
    Ok(())
}

#[cuda_test]
fn a_hosts_stream_gives_what_our_own_does() -> TestResult {
    let (model, context) = (Tiny::plain(), Context::primary(0)?);
    let (create, mut raw) = (sys().cuStreamCreate()?, CUstream::default());
    // SAFETY: the output is writable, and nobody else has the new stream.
    let hosts = unsafe {
        let status = context.with_current(|| create(&mut raw, 0))?;
        assert_eq!(status, CUresult::CUDA_SUCCESS);
        Stream::from_raw(&context, raw)?
    };
    let requests = [9, 2].map(|len| (model.prompt(len), 3));
    let on_hosts = run(&mut load(hosts, model.save()?.path(), 2, None)?, &requests)?;
    assert_eq!(on_hosts, run(&mut engine(&model, 2)?, &requests)?);
    Ok(())
}

#[cuda_test]
fn an_answer_ends_at_a_stop_token() -> TestResult {
    let mut model = narrow();
    let free = answer(&mut engine(&model, 1)?, vec![7], 4)?.tokens;
    assert!(!free[..2].contains(&free[2]) && free[0] != free[1]);
    model.config["eos_token_id"] = json!([999, free[2]]);
    assert_eq!(
        answer(&mut engine(&model, 1)?, vec![7], 4)?.tokens,
        free[..3]
    );

    let (folder, generation) = (model.save()?, json!({"eos_token_id": free[1]}));
    write_json(folder.path(), "generation_config.json", &generation)?;
    let mut engine = load(own_stream()?, folder.path(), 1, None)?;
    assert_eq!(answer(&mut engine, vec![7], 4)?.tokens, free[..2]);
    Ok(())
}

#[cuda_test]
fn an_answer_ends_where_the_positions_do() -> TestResult {
    let mut model = narrow();
    model.config["max_position_embeddings"] = json!(6);
    let requests = [4, 5].map(|len| (model.prompt(len), usize::MAX));
    let (answers, _) = run(&mut engine(&model, 2)?, &requests)?;
    assert_eq!([answers[0].tokens.len(), answers[1].tokens.len()], [2, 1]);
    Ok(())
}

#[cuda_test]
fn a_bad_request_is_refused_and_harms_no_other() -> TestResult {
    let model = narrow();
    let mut engine = engine(&model, 1)?;
    assert_error(engine.submit(vec![], 1), &["the prompt is empty"]);
    assert_error(engine.submit(vec![0; 512], 1), &["has 512 tokens"]);
    assert_error(engine.submit(vec![0, 131], 1), &["the token 131"]);
    assert_error(engine.submit(vec![0], 0), &["at least one token"]);
    answer(&mut engine, vec![130], 2)?.check(&model);
    Ok(())
}

#[cuda_test(simulator, not_checked)]
fn a_step_that_fails_gives_up_only_its_own_requests() -> TestResult {
    let model = narrow();
    let mut engine = engine(&model, 2)?;
    let fail = |call| {
        cuda_sim::inject(cuda_sim::Failure::new(CUresult::CUDA_ERROR_UNKNOWN).only(&[call]));
    };
    engine.submit(vec![1, 2], 5)?;
    engine.submit(vec![3], 5)?;
    engine.step()?;
    fail("cuLaunchKernel");
    assert_error(engine.step(), &["gave up the requests [1]"]);
    assert_eq!(engine.step()?[0].request, 0);
    fail("cuGraphLaunch");
    assert_error(engine.step(), &["the requests [0]", "cuGraphLaunch"]);

    let requests = [3, 4].map(|len| (model.prompt(len), 2));
    let (answers, sizes) = run(&mut engine, &requests)?;
    assert_eq!(sizes, [1, 1, 2]);
    answers.iter().for_each(|answer| answer.check(&model));
    Ok(())
}

#[cuda_test]
fn a_tied_model_that_has_a_matrix_for_its_logits_uses_it() -> TestResult {
    let (untied, mut marked) = (narrow(), narrow());
    marked.config["tie_word_embeddings"] = json!(true);
    answer(&mut engine(&marked, 1)?, vec![1, 2], 1)?.check(&untied);
    Ok(())
}
