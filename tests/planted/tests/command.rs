//! What check mode says of each planted bug, on the simulator.

use std::process::Command;

const EXPECTED: [(&str, &str); 20] = [
    (
        "saxpy",
        "it writes element 1000 of `y`, past the end of its 1000 elements (grid 4 x 1 x 1, block 256 x 1 x 1)",
    ),
    (
        "shift_left",
        "it writes element -1 of `y`, before the start",
    ),
    ("relu", "it writes element 1000 of `y`"),
    ("transpose", "it writes element 1000 of `y`"),
    (
        "halve",
        "it writes element 0 of `x`, which it may only read",
    ),
    ("fill_by_fours", "it writes element 1001 of `y`"),
    ("histogram", "it writes element 10 of `counts`"),
    ("reverse", "it writes element 1000 of `y`"),
    ("row_offsets", "it writes element 100 of `offsets`"),
    ("to_upper", "it writes element 5 of `upper`"),
    ("scatter", "it writes element -1 of `y`"),
    (
        "square_root",
        "it reads before the start of a slice, or stores to a shared one",
    ),
    ("append_key", "it writes element 1216 of `cache`"),
    ("forward_difference", "it reads past the end of `x`"),
    ("moving_average", "it reads before the start of `x`"),
    ("sum_by_fours", "it reads past the end of `x`"),
    ("row_sums", "it reads past the end of `matrix`"),
    ("embed", "it reads past the end of `table`"),
    ("block_maxima", "it reads past the end of `x`"),
    ("running_sum", "it reads past the end of a slice"),
];

#[test]
fn each_bug_is_caught_and_explained() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cuda-planted"));
    let text = cuda_harness::output(command.env("CUDA_DRIVER_TEST", "sim")).unwrap();
    for (kernel, finding) in EXPECTED {
        let message = format!("cannot launch `{kernel}`: {finding}");
        assert!(
            text.contains(&message),
            "`{message}` is missing from:\n{text}"
        );
    }
    assert!(text.contains("check mode catches 20 of 20"), "{text}");
}
