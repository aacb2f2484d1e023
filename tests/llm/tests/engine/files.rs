//! Folders that are incomplete, damaged or mixed up.

use std::fs;
use std::path::Path;

use cuda_harness::{TestResult, cuda_test};
use cuda_llm::{Checkpoint, Config};
use safetensors::Dtype;
use serde_json::json;

use crate::common::assert_error;
use crate::common::tiny::{Tiny, write_json};

const INDEX: &str = "model.safetensors.index.json";

#[track_caller]
fn assert_refused(
    model: &Tiny,
    damage: impl FnOnce(&Path) -> TestResult,
    parts: &[&str],
) -> TestResult {
    let folder = model.save()?;
    damage(folder.path())?;
    assert_error(Checkpoint::open(folder.path()), parts);
    Ok(())
}

fn sharded() -> Tiny {
    Tiny {
        files: 2,
        ..Tiny::plain()
    }
}

#[cuda_test(no_driver)]
fn a_missing_file_is_named() -> TestResult {
    for (model, name, problem) in [
        (Tiny::plain(), "config.json", "cannot read"),
        (Tiny::plain(), "model.safetensors", "has neither"),
        (sharded(), "model-00002-of-00002.safetensors", "cannot read"),
    ] {
        let remove = |folder: &Path| Ok(fs::remove_file(folder.join(name))?);
        assert_refused(&model, remove, &[problem, name])?;
    }
    Ok(())
}

#[cuda_test(no_driver)]
fn a_pointer_of_git_lfs_is_recognised() -> TestResult {
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n";
    for name in ["config.json", "model.safetensors"] {
        let replace = |folder: &Path| Ok(fs::write(folder.join(name), pointer)?);
        assert_refused(&Tiny::plain(), replace, &[name, "git lfs pull"])?;
    }
    Ok(())
}

#[cuda_test(no_driver)]
fn a_file_that_is_cut_short_is_named() -> TestResult {
    for (name, why) in [
        ("config.json", "EOF"),
        (INDEX, "EOF"),
        ("model-00001-of-00002.safetensors", "cut short"),
    ] {
        for halves in [0, 1] {
            let cut = |folder: &Path| {
                let bytes = fs::read(folder.join(name))?;
                Ok(fs::write(
                    folder.join(name),
                    &bytes[..bytes.len() * halves / 2],
                )?)
            };
            assert_refused(&sharded(), cut, &[name, why])?;
        }
    }
    Ok(())
}

#[cuda_test(no_driver)]
fn a_configuration_that_does_not_fit_names_the_cause() -> TestResult {
    #[rustfmt::skip]
    let cases = [
        ("num_hidden_layers", json!(1), "no place for `model.layers.1."),
        ("num_hidden_layers", json!(1_000_000), "`model.layers.2.input_layernorm.weight` is missing"),
        ("vocab_size", json!(200), "has the shape [131, 48], where [200, 48] is expected"),
        ("num_key_value_heads", json!(2), "k_proj.weight` has the shape [24, 48], where [16, 48]"),
        ("num_key_value_heads", json!(4), "`num_attention_heads` is 6, but must be a multiple of 4"),
        ("num_key_value_heads", json!(0), "`num_key_value_heads` is 0"),
        ("head_dim", json!(256), "must be from 1 to 128"),
        ("hidden_size", json!(u64::MAX), "`hidden_size` is 18446744073709551615"),
        ("num_attention_heads", json!(60_000), "must be from 1 to 16384"),
        ("rope_theta", json!(0), "`rope_theta` is 0, but must be positive"),
        ("rms_norm_eps", json!(-1), "`rms_norm_eps` is -1"),
        ("model_type", json!("gpt2"), "of type `gpt2`"),
        ("hidden_act", json!("gelu"), "`hidden_act` is `gelu`"),
        ("rope_scaling", json!({"type": "yarn"}), "`rope_type` is `yarn`"),
        ("rope_scaling", json!({"rope_type": "linear"}), "`factor` is missing"),
    ];
    for (key, value, why) in cases {
        let mut model = Tiny::plain();
        model.config[key] = value;
        assert_refused(&model, |_| Ok(()), &["config.json", why])?;
    }
    Ok(())
}

#[cuda_test(no_driver)]
fn weights_that_the_engine_would_get_wrong_are_refused() -> TestResult {
    let (mut biased, mut integers) = (Tiny::plain(), Tiny::plain());
    let bias = "model.layers.0.self_attn.q_proj.bias";
    biased.tensors.insert(bias.into(), (vec![1], vec![1.0]));
    assert_refused(&biased, |_| Ok(()), &["no place for", bias])?;
    integers.element = Dtype::I32;
    assert_refused(&integers, |_| Ok(()), &["holds I32"])
}

#[cuda_test(no_driver)]
fn an_index_only_names_files_of_its_folder() -> TestResult {
    let index = json!({"weight_map": {"lm_head.weight": "../model.safetensors"}});
    let point_away = |folder: &Path| write_json(folder, INDEX, &index);
    assert_refused(&sharded(), point_away, &["not a file of that folder"])
}

#[cuda_test(no_driver)]
fn a_configuration_that_was_saved_on_windows_is_read() -> TestResult {
    let model = Tiny::plain();
    let folder = model.save()?;
    let text = format!("\u{feff}{:#}", model.config).replace('\n', "\r\n");
    let wide = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [text.as_bytes(), &wide] {
        fs::write(folder.path().join("config.json"), bytes)?;
        assert_eq!(Checkpoint::open(folder.path())?.config().width, 48);
    }
    Ok(())
}

#[cuda_test(no_driver)]
fn a_configuration_that_does_not_mention_a_stop_token_has_the_usual_one() -> TestResult {
    let mut model = Tiny::plain();
    assert!(Config::read(model.save()?.path())?.stop_tokens.is_empty());
    model.config.as_object_mut().unwrap().remove("eos_token_id");
    assert_eq!(Config::read(model.save()?.path())?.stop_tokens, [2]);
    Ok(())
}
