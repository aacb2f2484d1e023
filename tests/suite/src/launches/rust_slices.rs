//! Kernels that take a slice as rustc passes it.

use cuda_harness::{TestResult, cuda_test};

use super::on_both_streams;

#[cuda_driver::kernels(FromRust, ptx = "kernels/rust_slice.ptx")]
unsafe extern "C" {
    #[launch(grid = 1, block = 1)]
    #[requires(out.len() == 3)]
    safe fn last(x: Option<&[u32]>, out: &mut [u64]);
}

#[cuda_test]
fn a_slice_brings_its_length_and_is_only_null_for_none() -> TestResult {
    on_both_streams(FromRust::load, |stream, kernels| {
        let (x, mut out) = (stream.upload(&[1, 2, 3, 4])?, stream.zeros(3)?);
        kernels.last(stream, Some(&x.slice(1..3)), &mut out)?;
        assert_eq!(stream.download(&out)?, [2, x.as_raw() + 4, 3]);
        kernels.last(stream, Some(&stream.zeros(0)?), &mut out)?;
        assert!(matches!(stream.download(&out)?[..], [0, (4..), 3]));
        kernels.last(stream, None, &mut out)?;
        assert_eq!(stream.download(&out)?, [0, 0, 3]);
        Ok(())
    })
}
